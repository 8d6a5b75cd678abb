import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { findPostgres } from "../../scripts/find-postgres.js";

// Like tsc, the build leaves output behind even when it fails.
const fakeNpm = `#!${process.execPath}
const fs = require("node:fs");
const command = process.argv[2] === "run" ? process.argv[3].replace("build:", "") : "install";
fs.appendFileSync("calls", command + " ");
console.log("npm's own output");
if (command === "install") {
  const { packages } = JSON.parse(fs.readFileSync("package-lock.json", "utf8"));
  fs.mkdirSync("node_modules/a", { recursive: true });
  fs.writeFileSync("node_modules/a/package.json", JSON.stringify(packages["node_modules/a"]));
  fs.writeFileSync("node_modules/.package-lock.json", "{}");
} else if (command === "guest") {
  fs.mkdirSync("dist/guest", { recursive: true });
  fs.writeFileSync("dist/guest/agent", "");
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
    cwd: root,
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
  mkdirSync(join(root, "test/python-environments"), { recursive: true });
  write("src/main.ts", "first");
  lock("1.0.0");
  expect(setUp()).toMatchObject({ calls: "install js guest", status: 0 });
});
afterEach(() => rmSync(root, { recursive: true }));

test("only what is stale is done again", () => {
  expect(setUp()).toEqual({ calls: "", status: 0, stderr: "" });
  write("src/main.ts", "second");
  expect(setUp().calls).toBe("js");
  rmSync(join(root, "dist/main.ts"));
  expect(setUp().calls).toBe("js");
  write("guest/agent/main.c", "");
  expect(setUp().calls).toBe("guest");
  rmSync(join(root, "dist/guest/agent"));
  expect(setUp().calls).toBe("guest");
  write("bin/musl-gcc", "");
  expect(setUp().calls).toBe("guest");
  lock("10.0.0");
  expect(setUp().calls).toBe("install js");
});

test("a failed build shows its output, and is not taken for current", () => {
  write("src/main.ts", "broken");
  const failure = { calls: "js", status: 1, stderr: expect.stringContaining("own output") };
  expect([setUp(), setUp()]).toEqual([failure, failure]);
});

const saying = (text: string): unknown => expect.stringContaining(text);

/** Takes the script for root, or for another user, whoever runs the tests. */
function asUser(uid: number): object {
  return { NODE_OPTIONS: `--import=data:text/javascript,process.getuid=()=>${uid}` };
}

/** A program that notes how it was called. */
function fake(name: string, body = ""): void {
  write(`bin/${name}`, `#!/bin/sh\necho "${name} $*" >> "${root}/calls"\n${body}\n`);
}

test("a missing package is a warning, but a wrong setting is an error", () => {
  const { status, stderr } = setUp(["--tests"]);
  expect(status).toBe(0);
  expect(stderr).toMatch(
    /will be skipped: browser, oci, docker.*\n.*apt-get install chromium runc/,
  );
  write("bin/chromium", "");
  expect(setUp(["--tests"]).stderr).not.toMatch(/browser|chromium/);
  const wrong = setUp(["--tests"], { DSEC_CHROMIUM: "absent" });
  expect(wrong).toMatchObject({ status: 1, stderr: saying('DSEC_CHROMIUM is "absent"') });
});

test("the tests get Helm alone, and the control plane only with the slow ones", () => {
  fake("micromamba");
  const callsWith = (env) => setUp(["--tests", "--only=downloads"], env).calls;
  expect(callsWith({})).toMatch(/conda-forge kubernetes-helm$/);
  expect(callsWith({ DSEC_SLOW: "1" })).toMatch(/kubernetes-server.* kubernetes-helm etcd$/);
});

describe("with apt", () => {
  const flags = "--yes --no-install-recommends --no-remove";
  beforeEach(() => fake("apt-get"));

  test("what is missing is installed in one run, before the build, and only once", () => {
    write("bin/mkfs.ext4", "");
    const installs =
      "for p in crun busybox musl-gcc nbdfuse ip nft; do /bin/cp bin/mkfs.ext4 bin/$p; done";
    fake("apt-get", installs);
    expect(setUp(["--runtime"], asUser(0)).calls.split("\n")).toEqual([
      "apt-get update",
      `apt-get install ${flags} crun busybox-static musl-tools linux-libc-dev libnbd-bin iproute2 nftables`,
      "guest",
    ]);
    expect(setUp(["--runtime"], asUser(0))).toEqual({ calls: "", status: 0, stderr: "" });
  });

  test("another user is told what to install", () => {
    const told = { calls: "", status: 0, stderr: saying("they need root") };
    expect(setUp(["--tests"], asUser(1000))).toEqual(told);
  });

  test("a busybox that needs libraries does not count", () => {
    write("bin/busybox", "/lib64/ld-linux-x86-64.so.2");
    expect(setUp(["--runtime"], asUser(0)).calls).toMatch(/recommends crun busybox-static/);
  });

  test("another Docker is left alone", () => {
    write("bin/docker-registry", "");
    fake("systemctl");
    fake("dpkg-query", "echo installed");
    expect(setUp(["--bench"], asUser(0)).calls).not.toMatch(/docker\.io|systemctl/);
    fake("dpkg-query", "echo not-installed");
    expect(setUp(["--bench"], asUser(0)).calls).toMatch(/apt-get install .*docker\.io/);
    write("bin/dockerd", "");
    expect(setUp(["--bench"], asUser(0)).calls).not.toMatch(/docker\.io|systemctl/);
  });

  test("only new services are held back and disabled, even if the install fails", () => {
    fake("systemctl");
    fake("apt-get", '[ "$1" = update ]');
    write("bin/containerd", "");
    const { calls, status, stderr } = setUp(["--tests"], asUser(0));
    expect({ status, stderr }).toEqual({ status: 0, stderr: saying("will be skipped") });
    const units = ["docker.socket", "docker.service", "docker-registry.service"];
    if (!findPostgres()) units.push("postgresql.service");
    expect(calls.split("\n")).toEqual([
      "apt-get update",
      `systemctl mask --runtime ${units.join(" ")}`,
      saying(`apt-get install ${flags} chromium runc crun docker.io`),
      ...units.flatMap((unit) =>
        ["unmask --runtime", "disable", "stop"].map((verb) => `systemctl ${verb} ${unit}`),
      ),
    ]);
  });
});
