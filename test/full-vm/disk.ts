/** Small bootable disks, made without mounting anything, and kept in build/ between runs. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readdirSync } from "node:fs";
import { readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { kernelFolder, kernelPath } from "../../scripts/guest-kernel.js";
import { makeBusyboxRoot } from "../live/busybox.ts";
import { copyModules } from "../live/guest-root.ts";

export const diskPrograms = [
  ...["qemu-system-x86_64", "qemu-img", "syslinux", "mformat", "mcopy", "sfdisk", "mkfs.ext4"],
  ...["cpio", kernelPath],
];

const modulePattern =
  /\/(virtio(_ring|_pci\w*|_blk|_console|_balloon|_input|_net)?|(net_)?failover|evdev|fat|vfat|nls_(ascii|cp437))\.ko/;
const kernelLine = "console=ttyS0 quiet mitigations=off cryptomgr.notests no_timer_check";
const [bootAtMiB, rootAtMiB, diskMiB] = [1, 41, 512];

const firstInit = `#!/bin/sh
set -e
depmod
modprobe -a virtio_pci virtio_blk
mount -t devtmpfs dev /dev
mount -t ext4 -o noatime,noinit_itable /dev/vda2 /root
exec switch_root /root /bin/init
`;

/** A guest with no cloud-init, which has the line that the docs give. `httpd` is its own service. */
const bootScript = `#!/bin/sh
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tmpfs run /run
ip link set lo up
sysctl -qw vm.dirty_background_bytes=4000000 vm.overcommit_memory=1
depmod
modprobe -a evdev vfat nls_ascii nls_cp437
mkdir /run/www
echo "from the guest's own service" > /run/www/index.html
httpd -p 127.0.0.1:81 -h /run/www
mount -r LABEL=CIDATA /mnt && sh /mnt/start
`;

const run = (program, args, options = {}) =>
  execFileSync(program, args.map(String), { stdio: "pipe", ...options });

function makeRoot(folder, options) {
  const root = makeBusyboxRoot(folder, options);
  copyModules(root, modulePattern);
  return root;
}

function makeBootFiles(work) {
  const root = makeRoot(join(work, "initramfs"), { bash: false });
  writeFileSync(join(root, "init"), firstInit, { mode: 0o755 });
  const input = readdirSync(root, { recursive: true }).sort().join("\n");
  run("cpio", ["--quiet", "-o", "-H", "newc", "-O", join(work, "initrd")], { cwd: root, input });
  copyFileSync(kernelPath, join(work, "linux.efi"));
  const entry = `LABEL linux\nLINUX linux.efi\nAPPEND initrd=initrd ${kernelLine}\n`;
  writeFileSync(join(work, "syslinux.cfg"), `DEFAULT linux\n${entry}`);
  // OVMF falls back on its shell, which runs this.
  writeFileSync(join(work, "startup.nsh"), `fs0:\\linux.efi initrd=initrd ${kernelLine}\r\n`);
  return ["initrd", "linux.efi", "syslinux.cfg", "startup.nsh"].map((it) => join(work, it));
}

function build(disk, work, firmware, bash) {
  const bootMiB = rootAtMiB - bootAtMiB;
  const [label, bootType] = firmware === "uefi" ? ["gpt", "uefi"] : ["dos", "e,*"];
  writeFileSync(disk, firmware === "uefi" ? "" : readFileSync("/usr/lib/syslinux/mbr/mbr.bin"));
  truncateSync(disk, diskMiB * 2 ** 20);
  const input = `label: ${label}\n${bootAtMiB}M,${bootMiB}M,${bootType}\n${rootAtMiB}M,,linux\n`;
  run("sfdisk", ["--no-reread", "--no-tell-kernel", disk], { input });
  const boot = `${disk}@@${bootAtMiB}M`;
  run("mformat", ["-i", boot, "-T", bootMiB * 2048, "-h", 64, "-s", 32, "-H", bootAtMiB * 2048]);
  run("mcopy", ["-i", boot, ...makeBootFiles(work), "::"]);
  if (firmware === "bios") run("syslinux", ["--offset", bootAtMiB * 2 ** 20, "--install", disk]);

  const root = makeRoot(join(work, "root"), { bash });
  for (const name of ["mnt", "run", "etc/init.d"]) mkdirSync(join(root, name));
  writeFileSync(join(root, "etc/inittab"), "::sysinit:/etc/init.d/boot\n");
  writeFileSync(join(root, "etc/init.d/boot"), bootScript, { mode: 0o755 });
  const options = ["-O", "^has_journal", "-E", `nodiscard,offset=${rootAtMiB * 2 ** 20}`];
  run("mkfs.ext4", [
    "-qF",
    "-b",
    4096,
    ...options,
    "-d",
    root,
    disk,
    `${diskMiB - rootAtMiB - 1}M`,
  ]);
}

/** The path of a raw disk of 512 MiB: busybox, bash and the user `worker`, on Debian's kernel. */
export function bootableDisk({ firmware = "bios", bash = true } = {}) {
  const hash = createHash("sha256");
  for (const path of [fileURLToPath(import.meta.url), kernelPath]) hash.update(readFileSync(path));
  hash.update(`${makeBusyboxRoot} ${copyModules} ${bash}`);
  const folder = join(dirname(kernelFolder), "disks");
  const disk = join(folder, `${firmware}-${hash.digest("hex").slice(0, 12)}.raw`);
  if (existsSync(disk)) return disk;
  mkdirSync(folder, { recursive: true });
  const work = mkdtempSync(join(folder, "work-"));
  try {
    build(join(work, "disk"), work, firmware, bash);
    renameSync(join(work, "disk"), disk);
    return disk;
  } finally {
    rmSync(work, { recursive: true });
  }
}
