/** Makes single system calls inside a sandbox. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";

export function buildProbe(target) {
  execFileSync("musl-gcc", ["-static", "-o", target, join(import.meta.dirname, "probe.c")]);
}

/** The numbers that the system's headers define. */
export function macros() {
  const input = "#include <sys/syscall.h>\n#include <linux/capability.h>\n";
  const text = execFileSync("cc", ["-dM", "-E", "-"], { input, encoding: "utf8" });
  const defined = [...text.matchAll(/^#define (?:__NR(?:3264)?_)?(\w+) (\d+)$/gm)];
  return Object.fromEntries(defined.map(([, name, value]) => [name, Number(value)]));
}

/** With the sizes that the kernel's headers give them. */
export const ioctls = {
  XFS_IOC_SWAPEXT: 0xc0c0586d,
  XFS_IOC_EXCHANGE_RANGE: 0x40285881,
  XFS_IOC_COMMIT_RANGE: 0x40585883,
  EXT4_IOC_MOVE_EXT: 0xc028660f,
  EXT4_IOC_SWAP_BOOT: 0x6611,
};
