/** What the guest boots from: this machine's own programs, and the built product. */
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { existsSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import typescript from "typescript";
import { findOnPath } from "../../scripts/find-chromium.js";
import { makeBusyboxRoot } from "../live/busybox.ts";
import { copyLibraries, copyModules, copyProgram } from "../live/guest-root.ts";

const modulePattern =
  /\/(virtio(_ring|_pci\w*|_blk)?|loop|overlay|fuse|erofs|libcrc32c|crc32c\w*|zram|zsmalloc|lz[o4][\w-]*|zstd\w*)\.ko/;

/** An OCI runtime cannot pivot away from an initramfs, so the real root is a disk. */
const firstInit = `#!/bin/sh
set -e
if [ -d /lib/modules/$(uname -r) ]; then
  depmod
  modprobe -a virtio_pci virtio_blk loop overlay fuse erofs lzo-rle zstd zram
fi
mount -t devtmpfs dev /dev
mount -t ext4 -o noatime,noinit_itable /dev/vda /root
exec switch_root /root /init
`;

/** As systemd leaves them, with ourselves in a service's leaf. */
const cgroupMounts = {
  1: `mount -t tmpfs cgroup /sys/fs/cgroup
for it in memory cpu cpuacct pids freezer devices cpuset; do
  mkdir /sys/fs/cgroup/$it
  mount -t cgroup -o $it cgroup /sys/fs/cgroup/$it
done`,
  2: `mount -t cgroup2 -o nosuid,nodev,noexec,nsdelegate,memory_recursiveprot cgroup2 /sys/fs/cgroup
cd /sys/fs/cgroup
mkdir -p system.slice/dsec.service
echo +memory +pids | tee cgroup.subtree_control > system.slice/cgroup.subtree_control
echo 0 > system.slice/dsec.service/cgroup.procs`,
};

// Node 26 dies of this flag, once it has compiled an expression.
const regexpFlag = process.versions.node.startsWith("20.") ? "--regexp-interpret-all" : "";
/** What V8 compiles, QEMU must compile again. NODE_OPTIONS does not take these flags themselves. */
const interpretOnly = `require("v8").setFlagsFromString("--no-opt --no-sparkplug ${regexpFlag}")`;

const initOf = (cgroupVersion, isFrugal) => `#!/bin/sh
set -e
export PATH=/usr/bin:/bin HOME=/root
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
${cgroupMounts[cgroupVersion]}
mount --make-rshared /
ip link set lo up
mkswap /dev/vdb
swapon /dev/vdb
ulimit -n 524288
${isFrugal ? `echo '${interpretOnly}' > /flags.cjs; export NODE_OPTIONS=--require=/flags.cjs` : ""}
cd /dsec
exec 3<>/dev/ttyS1
stty raw -echo <&3
node test/cgroup-v2/inside.js <&3 >&3
`;

function copyProduct(root) {
  const home = join(root, "dsec");
  const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
  const needed = Object.keys(packages).filter((it) => existsSync(it) && !packages[it].dev);
  mkdirSync(home);
  const paths = ["package.json", "dist", "test/cgroup-v2/inside.js", ...needed];
  // Types, sources and maps are most of the files.
  const copy = `tar -ch --exclude='*.ts' --exclude='*.map' --exclude='*.md' "$@" | tar -xC "$0"`;
  execFileSync("sh", ["-c", copy, home, ...paths]);
  const addons = readdirSync(home, { recursive: true }).filter((it) => it.endsWith(".node"));
  for (const addon of addons) copyLibraries(root, addon);
  // The tests' own daemon, whose import of the SDK then finds the built one.
  symlinkSync("dist", join(home, "src"));
  const { outputText } = typescript.transpileModule(readFileSync("test/live/daemon.ts", "utf8"), {
    compilerOptions: { target: "ES2022", rewriteRelativeImportExtensions: true },
  });
  writeFileSync(join(home, "test/cgroup-v2/daemon.js"), outputText);
}

function makeInitramfs(folder) {
  const root = makeBusyboxRoot(join(folder, "initramfs"), { bash: false });
  copyModules(root, modulePattern);
  writeFileSync(join(root, "init"), firstInit, { mode: 0o755 });
  const input = readdirSync(root, { recursive: true }).sort().join("\n");
  const path = join(folder, "initramfs.cpio");
  execFileSync("cpio", ["--quiet", "-o", "-H", "newc", "-O", path], { cwd: root, input });
  return path;
}

/** `furnish` may add to the guest's root. */
export function makeDisks(folder, programs, { furnish, cgroupVersion = 2, isFrugal = false } = {}) {
  const root = makeBusyboxRoot(join(folder, "root"), { bash: false });
  makeBusyboxRoot(join(root, "image"), { bash: false });
  writeFileSync(join(root, "init"), initOf(cgroupVersion, isFrugal), { mode: 0o755 });
  copyProgram(root, process.execPath, "node");
  for (const name of programs) copyProgram(root, findOnPath(name), name);
  copyProduct(root);
  furnish?.(root);
  const [disk, swap] = ["root.ext4", "swap"].map((name) => join(folder, name));
  execFileSync("mkfs.ext4", ["-q", "-O", "^has_journal", "-d", root, disk, "16G"]);
  execFileSync("truncate", ["--size=1G", swap]);
  rmSync(root, { recursive: true });
  return { initramfs: makeInitramfs(folder), disks: [disk, swap] };
}
