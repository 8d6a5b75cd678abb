// Debian's kernel for the guests of tests and benchmarks. It is kept in build/, and never installed.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const kernelFolder = fileURLToPath(new URL("../build/kernel", import.meta.url));
/** Marked executable, so that a suite can name it among the programs that it needs. */
export const kernelPath = join(kernelFolder, "vmlinuz");

/** It needs the build. As with a package, a failure is a warning: the other tests still run. */
export async function ensureGuestKernel({ say }) {
  // Without root the tests are skipped anyway.
  if (existsSync(join(kernelFolder, "kernel.json")) || process.getuid?.() !== 0) return;
  try {
    if (process.arch !== "x64") throw new Error("Their kernel needs Debian on x86-64.");
    const { prepareKernel } = await import("../dist/runtime/backends/vm/prepare.js");
    rmSync(kernelFolder, { recursive: true, force: true });
    await prepareKernel({ folder: kernelFolder, keepsAllModules: true, say });
  } catch (error) {
    say(`The tests that boot a guest will be skipped. ${error.message}`);
  }
}
