/**
 * A machine whose CPU is emulated with AMD's virtualization, so that it has a working /dev/kvm on any
 * host. It holds this checkout and a release of Firecracker, has no network, and runs one command.
 */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { findOnPath } from "../../scripts/find-chromium.js";
import { kernelFolder, kernelPath } from "../../scripts/guest-kernel.js";
import { makeBusyboxRoot } from "../live/busybox.ts";
import { copyLibraries, copyModules, copyProgram } from "../live/guest-root.ts";

const copiedPrograms = [
  ...["sh", "bash-static", "nbdfuse", "mkfs.ext4", "lz4", "fallocate", "find", "cp", "tar", "crun"],
];
export const hostNeeds = [...copiedPrograms, "qemu-system-x86_64", "cpio", kernelPath];
const checkout = ["package.json", "vitest.config.js", "dist", "src", "scripts", "examples", "test"];

const firstInit = `#!/bin/sh
set -e
depmod
modprobe -a virtio_pci virtio_blk loop fuse erofs overlay tun kvm-amd
mount -t devtmpfs dev /dev
mount -t ext4 -o noatime,noinit_itable /dev/vda /root
exec switch_root /root /init
`;

const init = `#!/bin/sh
export PATH=/usr/bin:/bin HOME=/root NO_COLOR=1
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
ip link set lo up
ulimit -n 65536
cd /dsec
bash-static /command </dev/null 2>&1 | cat
reboot -f
`;

function makeInitramfs(folder) {
  const root = makeBusyboxRoot(join(folder, "initramfs"), { bash: false });
  const wanted =
    /\/(virtio\w*|loop|fuse|erofs|libcrc32c|crc32c\S*|overlay|tun|kvm\S*|irqbypass|ccp)\.ko/;
  copyModules(root, wanted);
  writeFileSync(join(root, "init"), firstInit, { mode: 0o755 });
  const input = readdirSync(root, { recursive: true }).sort().join("\n");
  const path = join(folder, "initramfs.cpio");
  execFileSync("cpio", ["--quiet", "-o", "-H", "newc", "-O", path], { cwd: root, input });
  return path;
}

function makeDisk(folder, { firecracker, jailer }, command) {
  const root = makeBusyboxRoot(join(folder, "root"), { bash: false });
  writeFileSync(join(root, "init"), init, { mode: 0o755 });
  writeFileSync(join(root, "command"), `${command}\necho "exit status $?"\n`);
  const programs = Object.fromEntries(copiedPrograms.map((name) => [name, findOnPath(name)]));
  const all = { ...programs, node: process.execPath, firecracker, jailer };
  for (const [name, path] of Object.entries(all)) copyProgram(root, path, name);
  const home = join(root, "dsec");
  mkdirSync(join(home, "build"), { recursive: true });
  execFileSync("cp", ["-al", ...checkout, "node_modules", home]);
  execFileSync("cp", ["-aL", kernelFolder, join(home, "build")]);
  const addons = readdirSync("node_modules", { recursive: true }).filter((it) =>
    /\.node$/.test(it),
  );
  for (const addon of addons) copyLibraries(root, join("node_modules", addon));
  const disk = join(folder, "root.ext4");
  execFileSync("mkfs.ext4", ["-q", "-O", "^has_journal", "-d", root, disk, "64G"]);
  rmSync(root, { recursive: true });
  return disk;
}

/** Gives the command's exit status, or null if the machine ended without one. */
export async function runInEmulatedHost(release, command, onOutput) {
  // Beside the checkout, whose files it links to.
  const folder = mkdtempSync(resolve("build/emulated-"));
  try {
    const args = [
      ...["-M", "q35", "-accel", "tcg", "-cpu", "max", "-smp", "1", "-m", "4G", "-no-reboot"],
      ...["-nodefaults", "-display", "none", "-nic", "none", "-serial", "stdio"],
      ...["-kernel", kernelPath, "-initrd", makeInitramfs(folder)],
      ...["-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"],
      ...["-drive", `file=${makeDisk(folder, release, command)},format=raw,if=virtio,cache=unsafe`],
    ];
    // QEMU must not outlive a test run that is killed.
    const qemu = spawn("setpriv", ["--pdeathsig", "KILL", "qemu-system-x86_64", ...args]);
    let output = "";
    for (const stream of [qemu.stdout, qemu.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        output += text;
        onOutput(text);
      });
    }
    await once(qemu, "close");
    const status = [...output.matchAll(/^exit status (\d+)/gm)].at(-1)?.[1];
    return status === undefined ? null : Number(status);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
