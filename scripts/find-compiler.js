import { spawnSync } from "node:child_process";

// musl comes without the kernel's headers, so the system's are searched last.
const triplet = `${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu`;
const candidates = {
  "musl-gcc": ["-idirafter", "/usr/include", "-idirafter", `/usr/include/${triplet}`],
  cc: [],
};

/** The C compiler for the guest programs, or null. A build is stale once this changes. */
export function findCompiler() {
  for (const [name, flags] of Object.entries(candidates)) {
    const { status, stdout } = spawnSync(name, ["--version"], { encoding: "utf8" });
    if (status === 0) return { name, flags, version: stdout.split("\n")[0] };
  }
  return null;
}
