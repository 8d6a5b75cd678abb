/** What this machine can run, what it lacks, and what bounds the number of sandboxes on it. */
import { existsSync, readFileSync, statfsSync } from "node:fs";
import { totalmem } from "node:os";
import { dirname } from "node:path";
import { DriverName } from "../sdk/api/sandboxes.ts";
import { checkDriver, type Place } from "./backends/checks.ts";
import type { Finding } from "./backends/driver.ts";
import { checkDevices } from "./layers/devices/check.ts";
import { checkNetwork } from "./network/check.ts";

export interface BackendHealth {
  readonly name: DriverName | "fncall" | "on-demand layers" | "network rules";
  readonly ok: boolean;
  readonly findings: readonly Finding[];
}

/** Null where this system does not say. */
export interface MachineLimits {
  readonly openFiles: number | null;
  readonly pidMax: number | null;
  readonly cgroupVersion: 1 | 2 | null;
  readonly memoryMiB: number;
  readonly freeDiskMiB: number | null;
  /** Where the free disk was measured: the data folder, or where it will be made. */
  readonly folder: string;
}

export interface Diagnosis {
  /** Whether any backend works. */
  readonly ok: boolean;
  readonly backends: readonly BackendHealth[];
  /** Without them, containers unpack their images whole, and there are no VMs. */
  readonly layers: BackendHealth;
  /** Without them, sandboxes have only their loopback. */
  readonly network: BackendHealth;
  readonly machine: MachineLimits;
}

const MiB = 2 ** 20;

function orNull<A>(read: () => A): A | null {
  try {
    return read();
  } catch {
    return null;
  }
}

function numberIn(path: string, pattern: RegExp): number | null {
  const digits = orNull(() => pattern.exec(readFileSync(path, "utf8"))?.[1]);
  return digits ? Number(digits) : null;
}

function cgroupVersion(): 1 | 2 | null {
  if (existsSync("/sys/fs/cgroup/cgroup.controllers")) return 2;
  return existsSync("/sys/fs/cgroup/memory") ? 1 : null;
}

function machineLimits(folder: string): MachineLimits {
  while (!existsSync(folder) && folder !== dirname(folder)) folder = dirname(folder);
  const disk = orNull(() => statfsSync(folder));
  return {
    // Node has raised its soft limit as far as it may, as the daemon's will.
    openFiles: numberIn("/proc/self/limits", /^Max open files +(\d+)/m),
    pidMax: numberIn("/proc/sys/kernel/pid_max", /(\d+)/),
    cgroupVersion: cgroupVersion(),
    memoryMiB: Math.floor(totalmem() / MiB),
    freeDiskMiB: disk && Math.floor((disk.bavail * disk.bsize) / MiB),
    folder,
  };
}

function healthOf(name: BackendHealth["name"], findings: readonly Finding[]): BackendHealth {
  return { name, ok: findings.every(({ ok }) => ok), findings };
}

function callsFinding(oci: BackendHealth, docker: BackendHealth): Finding {
  const subject = "driver";
  if (oci.ok) return { subject, ok: true, detail: "oci, from a warm pool" };
  if (docker.ok) {
    return { subject, ok: true, detail: "docker, with a fresh container for each call: slow" };
  }
  return { subject, ok: false, detail: "needs oci or docker" };
}

export async function diagnose(place: Place): Promise<Diagnosis> {
  const layers = healthOf("on-demand layers", await checkDevices());
  const readsOnDemand = layers.ok && place.config.layers.onDemand !== false;
  const drivers = await Promise.all(
    DriverName.literals.map(async (it) =>
      healthOf(it, await checkDriver(it, place, readsOnDemand)),
    ),
  );
  const [oci, docker, ...others] = drivers as [BackendHealth, BackendHealth, ...BackendHealth[]];
  return {
    ok: drivers.some(({ ok }) => ok),
    backends: [oci, docker, healthOf("fncall", [callsFinding(oci, docker)]), ...others],
    layers,
    network: healthOf("network rules", await checkNetwork(place.config.network)),
    machine: machineLimits(place.folder),
  };
}

function backendLines({ name, ok, findings }: BackendHealth): string[] {
  const lines = findings.flatMap(({ subject, ok, detail, remedy }) => [
    `  ${ok ? "ok     " : "missing"}  ${subject}: ${detail}`,
    ...(remedy === undefined ? [] : [`           ${ok ? "tip" : "fix"}: ${remedy}`]),
  ]);
  return [`${name}: ${ok ? "works" : "does not work"}`, ...lines, ""];
}

export function formatDiagnosis({ backends, layers, network, machine }: Diagnosis): string {
  const count = (value: number | null): string => value?.toLocaleString("en-US") ?? "unknown";
  const size = (mib: number | null): string =>
    mib === null ? "unknown" : `${(mib / 1024).toFixed(1)} GiB`;
  return [
    ...[layers, ...backends, network].flatMap(backendLines),
    "What bounds the number of sandboxes:",
    `  open files  ${count(machine.openFiles)} (ulimit -Hn)`,
    `  pid_max     ${count(machine.pidMax)} (sysctl kernel.pid_max)`,
    `  cgroups     ${machine.cgroupVersion === null ? "none" : `v${machine.cgroupVersion}`}`,
    `  memory      ${size(machine.memoryMiB)}`,
    `  free disk   ${size(machine.freeDiskMiB)} in ${machine.folder}`,
  ].join("\n");
}
