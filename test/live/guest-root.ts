/** Copies this machine's own files into the root folder of an emulated guest. */
import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { nodeFiles } from "../../examples/trainer/images.js";
import { kernelFolder } from "../../scripts/guest-kernel.js";

export function copyInto(root, path, as = path) {
  mkdirSync(dirname(join(root, as)), { recursive: true });
  copyFileSync(path, join(root, as));
}

/** `ldd` fails for a static program, and for an addon of another C library. */
export function copyLibraries(root, path, as = path) {
  const { stdout } = spawnSync("ldd", [path], { encoding: "utf8" });
  for (const library of stdout.match(/\/\S+(?= \(0x)/g) ?? []) {
    // Conda's programs look for theirs beside themselves.
    copyInto(root, library, library.replace(`${dirname(path)}/../`, `${dirname(as)}/../`));
  }
}

export function copyProgram(root, path, name) {
  copyInto(root, path, `/usr/bin/${name}`);
  copyLibraries(root, path, `/usr/bin/${name}`);
  if (path === process.execPath) for (const file of nodeFiles) copyInto(root, file);
}

/** With the list of those that are built in, without which modprobe fails for them. */
export function copyModules(root, pattern) {
  for (const file of readdirSync(kernelFolder, { recursive: true })) {
    if (pattern.test(file) || file.endsWith("/modules.builtin")) {
      copyInto(root, join(kernelFolder, file), file);
    }
  }
}
