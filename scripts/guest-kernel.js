// Debian's kernel for the tests' QEMU guest. It is unpacked into build/, and never installed.
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findOnPath } from "./find-chromium.js";

export const kernelFolder = fileURLToPath(new URL("../build/kernel", import.meta.url));
/** Marked executable, so that a suite can name it among the programs that it needs. */
export const kernelPath = join(kernelFolder, "vmlinuz");

/** It holds no files, and depends on the current kernel. */
const metaPackage = "linux-image-cloud-amd64";
const tools = ["apt-get", "apt-cache", "dpkg-deb"];

function download(folder, run) {
  const { stdout } = spawnSync("apt-cache", ["depends", metaPackage], { encoding: "utf8" });
  const name = /Depends: (linux-image-\S+)/.exec(stdout ?? "")?.[1];
  if (name === undefined) throw new Error(`apt does not know ${metaPackage}.`);
  run("apt-get", ["download", name], {}, folder);
}

function unpack(work, run) {
  try {
    download(work, run);
  } catch {
    // The lists are missing, or name a version that the mirror has dropped.
    run("apt-get", ["update"]);
    download(work, run);
  }
  const files = join(work, "files");
  run("dpkg-deb", ["--extract", join(work, readdirSync(work)[0]), files]);
  const image = readdirSync(join(files, "boot")).find((name) => name.startsWith("vmlinuz"));
  renameSync(join(files, "boot", image), join(files, "vmlinuz"));
  chmodSync(join(files, "vmlinuz"), 0o755);
  rmSync(kernelFolder, { recursive: true, force: true });
  renameSync(files, kernelFolder);
}

/** As with a package, a failure is a warning: the other tests still run. */
export function ensureGuestKernel({ run, say }) {
  // Without root the tests are skipped anyway.
  if (existsSync(kernelPath) || process.getuid?.() !== 0) return;
  const work = `${kernelFolder}.${process.pid}`;
  try {
    if (process.arch !== "x64" || !tools.every(findOnPath)) {
      throw new Error("Their kernel needs Debian on x86-64.");
    }
    say(`Unpacking ${metaPackage} into build/kernel...`);
    mkdirSync(work, { recursive: true });
    unpack(work, run);
  } catch (error) {
    say(`The cgroup v2 tests will be skipped. ${error.message}`);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}
