/** What this machine offers to sandboxes, where the config does not say. */
import { readFile } from "node:fs/promises";
import { availableParallelism, totalmem } from "node:os";
import type { NodeSpec } from "../../core/model.ts";
import { defaultHeadroomMiB } from "../../core/sampling.ts";
import type { Driver, DriverContext } from "../backends/driver.ts";
import type { NodeSettings } from "../config.ts";
import { driverLabel } from "../link/messages.ts";
import { freeDiskMiB } from "./disk.ts";

const systemMemory = { share: 0.1, leastMiB: 512 };
// Disks are sparse files, and most stay nearly empty.
const diskPromisedPerFree = 100;
// A disk that is full at the start may be cleared later.
const leastFreeMiB = 1024;
// An agent's socket, its cgroup's counters, and a client's connection.
const descriptorsPerSandbox = 5;
const descriptorsForTheRest = 256;
const systemShareOfPids = 0.25;

export interface Capacity extends Pick<
  NodeSpec,
  "cpuMilli" | "memoryMiB" | "diskMiB" | "maxSandboxes"
> {
  readonly pids: number;
  /** How far past `memoryMiB` the kernel's limit lies. */
  readonly headroomMiB: number;
}

async function readNumber(file: string, pattern: RegExp, fallback: number): Promise<number> {
  return Number(pattern.exec(await readFile(file, "utf8").catch(() => ""))?.[1] ?? fallback);
}

export async function measureCapacity(settings: NodeSettings, folder: string): Promise<Capacity> {
  const totalMiB = totalmem() / 2 ** 20;
  const keptMiB = Math.min(
    totalMiB / 2,
    Math.max(systemMemory.leastMiB, systemMemory.share * totalMiB),
  );
  const descriptors = await readNumber("/proc/self/limits", /^Max open files\s+(\d+)/m, 10_240);
  const pidMax = await readNumber("/proc/sys/kernel/pid_max", /(\d+)/, 32_768);
  const threadsMax = await readNumber("/proc/sys/kernel/threads-max", /(\d+)/, pidMax);
  const byDescriptors = Math.floor((descriptors - descriptorsForTheRest) / descriptorsPerSandbox);
  const memoryMiB = settings.memory ?? Math.floor(totalMiB - keptMiB);
  return {
    cpuMilli: settings.cpu ?? availableParallelism() * 1000,
    memoryMiB,
    headroomMiB: settings.headroom ?? defaultHeadroomMiB(memoryMiB, totalMiB),
    diskMiB: settings.disk ?? diskPromisedPerFree * Math.max(leastFreeMiB, freeDiskMiB(folder)),
    maxSandboxes: settings.maxSandboxes ?? Math.max(1, byDescriptors),
    pids: Math.floor(Math.min(pidMax, threadsMax) * (1 - systemShareOfPids)),
  };
}

export function kernelLimitsOf({
  memoryMiB,
  headroomMiB,
  pids,
}: Capacity): DriverContext["limits"] {
  return { memoryMiB: memoryMiB + headroomMiB, pids };
}

export function nodeSpecOf(
  capacity: Capacity,
  settings: NodeSettings,
  drivers: readonly Driver[],
): NodeSpec {
  const { cpuMilli, memoryMiB, diskMiB, maxSandboxes } = capacity;
  // The first driver that serves a backend speaks for it.
  const served = drivers.flatMap(({ backends }) => Object.entries(backends)).reverse();
  const abilities = served.map(
    ([name, it]) => [name, { pause: false, reclaim: false, ...it }] as const,
  );
  const labels = Object.fromEntries(drivers.map(({ name }) => [driverLabel(name), "yes"]));
  return {
    ...{ cpuMilli, memoryMiB, diskMiB, maxSandboxes, gpuMilli: 0, cloud: settings.cloud },
    labels: { ...settings.labels, ...labels },
    backends: Object.fromEntries(abilities),
  };
}
