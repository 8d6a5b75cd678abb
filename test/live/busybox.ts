/** The image that tests and benchmarks share. */
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";

function pathOf(program: string): string {
  return execFileSync("sh", ["-c", 'command -v "$0"', program], { encoding: "utf8" }).trim();
}

/** Fills `folder` with a root file system: busybox, bash, and the user `worker` (1000). */
export function makeBusyboxRoot(folder: string, { bash = true } = {}): string {
  for (const name of ["bin", "etc", "tmp", "root", "home/worker", "proc", "sys", "dev"]) {
    mkdirSync(join(folder, name), { recursive: true });
  }
  chmodSync(folder, 0o755);
  chmodSync(join(folder, "tmp"), 0o1777);
  chownSync(join(folder, "home/worker"), 1000, 1000);
  const busybox = pathOf("busybox");
  copyFileSync(busybox, join(folder, "bin/busybox"));
  for (const name of execFileSync(busybox, ["--list"], { encoding: "utf8" }).trim().split("\n")) {
    if (name !== "busybox") symlinkSync("busybox", join(folder, "bin", name));
  }
  if (bash) copyFileSync(pathOf("bash-static"), join(folder, "bin/bash"));
  writeFileSync(
    join(folder, "etc/passwd"),
    "root:x:0:0::/root:/bin/sh\nworker:x:1000:1000::/home/worker:/bin/sh\n",
  );
  writeFileSync(join(folder, "etc/group"), "root:x:0:\nworker:x:1000:\nstaff:x:50:worker\n");
  return folder;
}
