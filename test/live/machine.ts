/** What the tests of real sandboxes need from the machine, and the image that they share. */
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "vitest";
import { findOnPath } from "../../scripts/find-chromium.js";

function lackOf(programs) {
  if (process.platform !== "linux" || process.getuid() !== 0) return "needs root on Linux";
  const missing = programs.filter((name) => !findOnPath(name));
  return missing.length === 0 ? null : `needs ${missing.join(", ")}`;
}

/** A suite that needs root and these programs. Without them it is a named skip, but fails in CI. */
export function describeLive(name, programs, body) {
  const lack = lackOf(["busybox", "bash-static", ...programs]);
  if (lack === null) return describe(name, body);
  if (!process.env.CI) return describe.skip(`${name} (${lack})`, () => it("runs", () => {}));
  return it(name, () => {
    throw new Error(`CI may not skip this suite, which ${lack}`);
  });
}

/** Fills `folder` with a root file system: busybox, bash, and the user `worker` (1000). */
export function makeBusyboxRoot(folder, { bash = true } = {}) {
  for (const name of ["bin", "etc", "tmp", "root", "home/worker", "proc", "sys", "dev"]) {
    mkdirSync(join(folder, name), { recursive: true });
  }
  chmodSync(folder, 0o755);
  chmodSync(join(folder, "tmp"), 0o1777);
  chownSync(join(folder, "home/worker"), 1000, 1000);
  const busybox = findOnPath("busybox");
  copyFileSync(busybox, join(folder, "bin/busybox"));
  for (const name of execFileSync(busybox, ["--list"], { encoding: "utf8" }).trim().split("\n")) {
    if (name !== "busybox") symlinkSync("busybox", join(folder, "bin", name));
  }
  if (bash) copyFileSync(findOnPath("bash-static"), join(folder, "bin/bash"));
  writeFileSync(
    join(folder, "etc/passwd"),
    "root:x:0:0::/root:/bin/sh\nworker:x:1000:1000::/home/worker:/bin/sh\n",
  );
  writeFileSync(join(folder, "etc/group"), "root:x:0:\nworker:x:1000:\nstaff:x:50:worker\n");
  return folder;
}
