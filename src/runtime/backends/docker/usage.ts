/** A container's use of CPU and memory. */
import type { ContainerInspectInfo } from "dockerode";
import { readFileSync } from "node:fs";
import { type CgroupReader, cgroupReaderOf } from "../cgroups/usage.ts";
import type { Use } from "../driver.ts";
import { dial, type Engine } from "./engine.ts";
import { MiB } from "./settings.ts";

interface Stats {
  readonly cpu_stats?: { readonly cpu_usage?: { readonly total_usage?: number } };
  readonly memory_stats?: {
    readonly usage?: number;
    readonly stats?: { readonly total_inactive_file?: number; readonly inactive_file?: number };
  };
}

/** Whether it runs on this machine: a remote Engine's pid is a stranger's here. */
export function isLocal({ Id, State }: ContainerInspectInfo): boolean {
  try {
    return readFileSync(`/proc/${State.Pid}/cgroup`, "utf8").includes(Id);
  } catch {
    return false;
  }
}

export function localReaderOf(container: ContainerInspectInfo): CgroupReader | null {
  try {
    return isLocal(container) ? cgroupReaderOf(container.State.Pid) : null;
  } catch {
    return null;
  }
}

/** Null once the container has stopped. */
export async function useByEngine(engine: Engine, containerId: string): Promise<Use | null> {
  const { cpu_stats: cpu, memory_stats: memory } = await engine.call((abortSignal) =>
    dial<Stats>(engine.api, {
      path: `/containers/${containerId}/stats?`,
      options: { stream: false, "one-shot": true },
      abortSignal,
    }),
  );
  if (memory?.usage === undefined) return null;
  // The first name is cgroup v1's.
  const inactiveBytes = memory.stats?.total_inactive_file ?? memory.stats?.inactive_file ?? 0;
  return {
    cpuMs: (cpu?.cpu_usage?.total_usage ?? 0) / 1e6,
    memoryMiB: Math.max(0, memory.usage - inactiveBytes) / MiB,
  };
}
