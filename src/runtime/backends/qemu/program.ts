/** Finds QEMU, and whether it can use KVM. */
import { closeSync, openSync, readFileSync, realpathSync } from "node:fs";
import { refuse } from "../../../archive/errors.ts";
import { messageOf } from "../../problem.ts";
import { findTool, runTool } from "../oci/tools.ts";
import type { VmSettings } from "../vm/settings.ts";

export type Accel = "kvm" | "tcg";

export interface Qemu {
  readonly path: string;
  /** The first line of `--version`. */
  readonly version: string;
  /** 702 for QEMU 7.2. */
  readonly release: number;
  /** Such as pc-q35-7.2. Later releases restore its snapshots, but not those of plain `q35`. */
  readonly q35: string;
  readonly accel: Accel;
}

/** Null if KVM can be used. Some hosts have a /dev/kvm that runs only kernels made for it. */
export function lackOfKvm(): string | null {
  if (!/^flags\s*:.* (vmx|svm)( |$)/m.test(readFileSync("/proc/cpuinfo", "utf8"))) {
    return "the CPU has neither vmx nor svm";
  }
  try {
    closeSync(openSync("/dev/kvm", "r+"));
    return null;
  } catch (error) {
    return `/dev/kvm does not open (${messageOf(error)})`;
  }
}

export async function findQemu(settings: VmSettings): Promise<Qemu> {
  if (process.arch !== "x64") refuse("VMs need an x86-64 host");
  const path = realpathSync(findTool(settings.qemu) ?? refuse(`${settings.qemu} is not installed`));
  const ask = (...args: string[]): Promise<string> =>
    runTool(path, args, { timeout: 60_000 }).then(
      ({ stdout }) => stdout,
      (error: Error) => refuse(`${path} does not run: ${error.message.trim()}`),
    );
  const [about, machines] = await Promise.all([ask("--version"), ask("-machine", "help")]);
  const [version = ""] = about.split("\n");
  const [, major, minor] = /version (\d+)\.(\d+)/.exec(version) ?? [];
  const release = Number(major) * 100 + Number(minor);
  if (!(release >= 702)) refuse(`${version} is older than 7.2`);
  const q35 = /^q35 .*alias of ([\w.-]+)/m.exec(machines)?.[1] ?? refuse(`${path} has no q35`);
  const lack = settings.accel === "tcg" ? "" : lackOfKvm();
  if (settings.accel === "kvm" && lack !== null) refuse(`vm.accel is kvm, but ${lack}`);
  return { path, version, release, q35, accel: lack === null ? "kvm" : "tcg" };
}
