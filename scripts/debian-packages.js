// The Debian packages that the tests and the live runtime need. Imports no npm package.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { findChromium, findOnPath } from "./find-chromium.js";
import { findPostgres } from "./find-postgres.js";

const tests = ["tests"];
const bench = [...tests, "bench"];
const runtime = [...bench, "runtime"];

/**
 * `program` shows that the package is there, `uses` are the flags that ask for it, and `without`
 * names the tests that are then skipped. apt would only recommend what `alongside` names.
 */
const packages = [
  { name: "chromium", isPresent: findChromium, uses: tests, without: "browser" },
  { name: "runc", program: "runc", uses: bench, without: "oci" },
  { name: "crun", program: "crun", uses: runtime, without: "oci" },
  { name: "docker.io", program: "dockerd", uses: bench, without: "docker" },
  { name: "docker-registry", program: "docker-registry", uses: bench, without: "registry" },
  { name: "apache2-utils", program: "htpasswd", uses: tests, without: "registry" },
  { name: "busybox-static", isPresent: hasStaticBusybox, uses: runtime, without: "sandbox" },
  { name: "bash-static", program: "bash-static", uses: bench, without: "sandbox" },
  {
    name: "musl-tools",
    program: "musl-gcc",
    alongside: ["linux-libc-dev"],
    uses: runtime,
    without: "sandbox",
  },
  { name: "gcc", program: "gcc", alongside: ["libc6-dev"], uses: tests, without: "sandbox" },
  { name: "e2fsprogs", program: "mkfs.ext4", uses: runtime, without: "oci" },
  { name: "libnbd-bin", program: "nbdfuse", uses: runtime, without: "layer" },
  { name: "erofs-utils", program: "fsck.erofs", uses: tests, without: "EROFS" },
  { name: "lz4", program: "lz4", uses: tests, without: "Firecracker" },
  { name: "zstd", program: "zstd", uses: tests, without: "image" },
  { name: "xz-utils", program: "xz", uses: tests, without: "image" },
  { name: "bzip2", program: "bzip2", uses: tests, without: "image" },
  { name: "python3", program: "python3", uses: tests, without: "CLI" },
  { name: "python3-venv", isPresent: hasVenv, uses: tests, without: "Python" },
  { name: "git", program: "git", uses: tests, without: "Python" },
  { name: "iproute2", program: "ip", uses: runtime, without: "network" },
  { name: "nftables", program: "nft", uses: runtime, without: "network" },
  { name: "iptables", program: "iptables", uses: tests, without: "network" },
  { name: "postgresql", isPresent: findPostgres, uses: bench, without: "cluster" },
  { name: "openssl", program: "openssl", uses: tests, without: "TLS" },
  { name: "qemu-system-x86", program: "qemu-system-x86_64", uses: bench, without: "VM" },
  { name: "qemu-utils", program: "qemu-img", uses: tests, without: "full VM" },
  {
    name: "syslinux",
    program: "syslinux",
    alongside: ["syslinux-common"],
    uses: tests,
    without: "full VM",
  },
  { name: "ovmf", isPresent: hasFirmwareIfNeeded, uses: tests, without: "UEFI" },
  { name: "mtools", program: "mcopy", uses: tests, without: "full VM" },
  { name: "fdisk", program: "sfdisk", uses: tests, without: "full VM" },
  { name: "debootstrap", program: "debootstrap", uses: ["bench"] },
  // Docker, the baseline, unpacks faster with it.
  { name: "pigz", program: "unpigz", uses: ["bench"] },
  { name: "cpio", program: "cpio", uses: tests, without: "cgroup v2" },
];

/** What Debian starts and enables as it installs. The tests start their own. */
const services = [
  { name: "docker", from: "docker.io", program: "dockerd", units: ["socket", "service"] },
  { name: "containerd", from: "docker.io", program: "containerd", units: ["service"] },
  {
    name: "docker-registry",
    from: "docker-registry",
    program: "docker-registry",
    units: ["service"],
  },
  { name: "postgresql", from: "postgresql", program: "pg_ctlcluster", units: ["service"] },
];

/** apt would remove these to make room for docker.io. */
const otherDockers = [
  ...["docker-ce", "docker-ce-cli", "containerd.io"],
  ...["moby-engine", "moby-cli", "moby-containerd", "podman-docker"],
];

/** Debian's default busybox has the same name, and cannot run alone in an image. */
function hasStaticBusybox() {
  const path = findOnPath("busybox");
  return path !== undefined && !readFileSync(path).subarray(0, 4096).includes("/ld-");
}

/** Debian's python3 has the module `venv`, but not the pip that it would install. */
function hasVenv() {
  return spawnSync("python3", ["-c", "import ensurepip"], { stdio: "ignore" }).status === 0;
}

function hasFirmwareIfNeeded() {
  return !process.env.DSEC_SLOW || existsSync("/usr/share/ovmf/OVMF.fd");
}

function missingFor(use) {
  return packages.filter(
    ({ uses, program, isPresent }) =>
      uses.includes(use) && !(isPresent ? isPresent() : findOnPath(program)),
  );
}

function namesOf(entries) {
  return entries.flatMap(({ name, alongside = [] }) => [name, ...alongside]);
}

function hasOtherDocker() {
  const args = ["--show", "--showformat=${db:Status-Status}\n", ...otherDockers];
  return /^installed$/m.test(spawnSync("dpkg-query", args, { encoding: "utf8" }).stdout ?? "");
}

/** Even a moment's run of Docker would leave a bridge and firewall rules behind. */
function withoutServices(names, install) {
  const added = services.filter(
    ({ from, program }) => names.includes(from) && !findOnPath(program),
  );
  const units = added.flatMap(({ name, units }) => units.map((kind) => `${name}.${kind}`));
  // These fail where no init system runs, and there nothing starts.
  const attempt = (command, ...args) => spawnSync(command, args, { stdio: "ignore" });
  const hasSystemd = findOnPath("systemctl") !== undefined;
  if (hasSystemd && units.length > 0) attempt("systemctl", "mask", "--runtime", ...units);
  try {
    install();
  } finally {
    for (const unit of hasSystemd ? units : []) {
      attempt("systemctl", "unmask", "--runtime", unit);
      attempt("systemctl", "disable", unit);
      attempt("systemctl", "stop", unit);
    }
    for (const { name } of hasSystemd ? [] : added) {
      attempt("update-rc.d", name, "disable");
      attempt("invoke-rc.d", name, "stop");
    }
  }
}

function install(names, run) {
  const env = { DEBIAN_FRONTEND: "noninteractive" };
  // busybox-static takes the place of busybox. Nothing else may be removed.
  const replacesBusybox = names.includes("busybox-static") && findOnPath("busybox");
  const flags = ["--yes", "--no-install-recommends", ...(replacesBusybox ? [] : ["--no-remove"])];
  run("apt-get", ["update"], env);
  withoutServices(names, () => run("apt-get", ["install", ...flags, ...names], env));
}

/** `use` is tests, bench or runtime. What cannot be installed is a warning: the rest still runs. */
export function ensurePackages(use, { run, say }) {
  const isRoot = process.getuid?.() === 0;
  if (isRoot && findOnPath("apt-get")) {
    const wanted = missingFor(use).filter(({ name }) => name !== "docker.io" || !hasOtherDocker());
    const names = namesOf(wanted);
    try {
      if (names.length > 0) {
        say(`Installing ${names.join(", ")}...`);
        install(names, run);
      }
    } catch (error) {
      say(error.message);
    }
  }
  if (use === "tests" && !isRoot) {
    say("The tests of real sandboxes will be skipped: they need root on Linux.");
  }
  const missing = missingFor(use);
  if (missing.length === 0) return;
  const skipped = [...new Set(missing.map(({ without }) => without))].join(", ");
  say(use === "tests" ? `These tests will be skipped: ${skipped}.` : "Packages are missing.");
  say(`On Debian, as root: apt-get install ${namesOf(missing).join(" ")}`);
  if (missing.some(({ name }) => name === "chromium")) say("DSEC_CHROMIUM can name the browser.");
}
