import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";

// Like tsc, the build leaves output behind even when it fails.
const fakeNpm = `#!${process.execPath}
const fs = require("node:fs");
const command = process.argv[2] === "run" ? "build" : "install";
fs.appendFileSync("calls", command + " ");
console.log("npm's own output");
if (command === "install") {
  const { packages } = JSON.parse(fs.readFileSync("package-lock.json", "utf8"));
  fs.mkdirSync("node_modules/a", { recursive: true });
  fs.writeFileSync("node_modules/a/package.json", JSON.stringify(packages["node_modules/a"]));
  fs.writeFileSync("node_modules/.package-lock.json", "{}");
} else {
  fs.cpSync("src", "dist", { recursive: true });
  process.exitCode = fs.readFileSync("src/main.ts", "utf8") === "broken" ? 2 : 0;
}`;

let root: string;

function write(path: string, text: string): void {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), text, { mode: 0o755 });
}

function lock(version: string): void {
  const packages = { "node_modules/a": { version }, "node_modules/other-os": { optional: true } };
  write("package-lock.json", JSON.stringify({ packages }));
}

/** Runs the script with nothing on PATH but the project's own `bin`. */
function setUp(args: string[] = [], env = {}): { calls: string; status: number; stderr: string } {
  write("calls", "");
  const script = join(root, "scripts/set-up.js");
  const { status, stdout, stderr } = spawnSync(process.execPath, [script, ...args], {
    env: { PATH: join(root, "bin"), ...env },
    encoding: "utf8",
  });
  expect(stdout).toBe("");
  return { calls: readFileSync(join(root, "calls"), "utf8").trim(), status, stderr };
}

beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), "dsec-set-up-"));
  cpSync(new URL("../../scripts", import.meta.url), join(root, "scripts"), { recursive: true });
  write("scripts/package.json", '{ "type": "module" }');
  write("bin/npm", fakeNpm);
  write("src/main.ts", "first");
  lock("1.0.0");
  expect(setUp()).toMatchObject({ calls: "install build", status: 0 });
});
afterEach(() => rmSync(root, { recursive: true }));

test("only what is stale is done again", () => {
  expect(setUp()).toEqual({ calls: "", status: 0, stderr: "" });
  write("src/main.ts", "second");
  expect(setUp().calls).toBe("build");
  rmSync(join(root, "dist/main.ts"));
  expect(setUp().calls).toBe("build");
  lock("10.0.0");
  expect(setUp().calls).toBe("install build");
});

test("a failed build shows its output, and is not taken for current", () => {
  write("src/main.ts", "broken");
  const failure = { calls: "build", status: 1, stderr: expect.stringContaining("own output") };
  expect([setUp(), setUp()]).toEqual([failure, failure]);
});

test("a missing browser is a warning, but a wrong setting is an error", () => {
  const saying = (text: string): unknown => expect.stringContaining(text);
  expect(setUp(["--browser"])).toMatchObject({ status: 0, stderr: saying("will be skipped") });
  write("bin/chromium", "");
  expect(setUp(["--browser"])).toMatchObject({ status: 0, stderr: "" });
  const wrong = setUp(["--browser"], { DSEC_CHROMIUM: "absent" });
  expect(wrong).toMatchObject({ status: 1, stderr: saying('DSEC_CHROMIUM is "absent"') });
});
