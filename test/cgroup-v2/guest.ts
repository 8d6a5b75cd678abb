/** An emulated machine with cgroup v2 by default, and no network. One serial port carries the tests' calls. */
import { spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { kernelPath } from "../../scripts/guest-kernel.js";
import { makeDisks } from "./disk.ts";

// Told that `rep movsb` is fast, a guest copies with it, which emulation does a byte at a time.
const cpu = "max,la57=off,erms=off,fsrm=off";
const copiedPrograms = ["crun", "runc", "mkfs.ext4", "nbdfuse"];
export const guestNeeds = [...copiedPrograms, "qemu-system-x86_64", "cpio", kernelPath];

/** Another kernel, with all its drivers built in. Debian's has no core scheduling and no zswap. */
export const ownKernel = process.env.DSEC_CGROUP_KERNEL || null;

function processorsOf(isFrugal) {
  // Intel's, since QEMU tells an AMD guest of no sibling threads.
  if (ownKernel) return [`${cpu},vendor=GenuineIntel`, "2,threads=2"];
  // Under emulation, wide vectors and a second processor cost more than they give.
  return isFrugal ? ["Nehalem", "1"] : [cpu, "2"];
}

function qemuArguments({ initramfs, disks }, consolePath, { isFrugal = false } = {}) {
  const [model, cpus] = processorsOf(isFrugal);
  const kernelLine = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests";
  return [
    ...["-M", "q35", "-accel", "tcg", "-cpu", model, "-smp", cpus, "-m", "2G", "-no-reboot"],
    ...["-nodefaults", "-display", "none", "-nic", "none"],
    ...["-serial", `file:${consolePath}`, "-chardev", "stdio,id=calls,signal=off"],
    ...["-serial", "chardev:calls", "-kernel", ownKernel ?? kernelPath, "-initrd", initramfs],
    // QEMU translates a library again for each address that it is loaded at.
    ...["-append", isFrugal ? `${kernelLine} norandmaps` : kernelLine],
    ...disks.flatMap((it) => ["-drive", `file=${it},format=raw,if=virtio,cache=unsafe`]),
  ];
}

export class Guest {
  #folder;
  #waiters = new Map();
  #lastTag = 0;
  #qemu;
  #ended;

  /** As for `makeDisks`. With `isFrugal` it is less like a real machine, and far cheaper to emulate. */
  async boot(options) {
    this.#folder = mkdtempSync(join(tmpdir(), "dsec-guest-"));
    const consolePath = join(this.#folder, "console");
    writeFileSync(consolePath, "");
    const args = qemuArguments(
      makeDisks(this.#folder, copiedPrograms, options),
      consolePath,
      options,
    );
    // QEMU must not outlive a test run that is killed.
    this.#qemu = spawn("setpriv", ["--pdeathsig", "KILL", "qemu-system-x86_64", ...args]);
    let complaint = "";
    this.#qemu.stderr.on("data", (text) => (complaint += text));
    this.#qemu.stdin.on("error", () => {});
    this.#ended = new Promise((resolve) => this.#qemu.on("close", resolve)).then(() => ({
      error: `the guest ended: ${complaint}${readFileSync(consolePath, "utf8").slice(-4000)}`,
    }));
    createInterface(this.#qemu.stdout).on("line", (line) => {
      const reply = JSON.parse(line);
      this.#waiters.get(reply.tag)(reply);
    });
    await this.#replyTo(0);
  }

  /**
   * Calls `body` in the guest, with the `tools` of inside.js and then `args`. It travels as text, so
   * it can use nothing from around it, and its arguments and result must be JSON.
   */
  run(body, ...args) {
    const tag = ++this.#lastTag;
    this.#qemu.stdin.write(`${JSON.stringify({ tag, source: String(body), args })}\n`);
    return this.#replyTo(tag);
  }

  async stop() {
    this.#qemu?.kill("SIGKILL");
    await this.#ended;
    rmSync(this.#folder, { recursive: true, force: true });
  }

  async #replyTo(tag) {
    const reply = new Promise((resolve) => this.#waiters.set(tag, resolve));
    const { value, error } = await Promise.race([reply, this.#ended]);
    if (error !== undefined) throw new Error(error);
    return value;
  }
}
