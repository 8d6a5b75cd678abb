/** Disk limits: a quota where the Engine's storage has one, and elsewhere a watch. */
import { setTimeout as sleep } from "node:timers/promises";
import { dial, type Engine, type EngineInfo } from "./engine.ts";

/** The Engine walks every file to give a size, so it gets this many times as long to rest. */
const restPerWork = 4;
const longestRestMs = 10_000;

/**
 * Goes by the name, because containerd's snapshotters accept a size and ignore it. Only a create
 * shows whether an XFS has project quotas.
 */
export function quotaSupportOf({ Driver, DriverStatus }: EngineInfo): "yes" | "maybe" | "no" {
  const status = new Map(DriverStatus ?? []);
  if (status.has("driver-type")) return "no";
  if (Driver === "btrfs" || Driver === "zfs") return "yes";
  return Driver === "overlay2" && status.get("Backing Filesystem") === "xfs" ? "maybe" : "no";
}

/** What a container has written: its own layer, and the volumes that its image asks for. */
export async function writtenBytes(
  engine: Engine,
  containerId: string,
  volumes: readonly string[],
): Promise<number> {
  const { SizeRw = 0 } = await engine.call((abortSignal) =>
    dial<{ SizeRw?: number }>(engine.api, {
      path: `/containers/${containerId}/json?`,
      options: { size: true },
      abortSignal,
    }),
  );
  if (volumes.length === 0) return SizeRw;
  // The only call that gives a volume's size.
  const { Volumes } = await engine.call((abortSignal) =>
    dial<{ Volumes: { Name: string; UsageData?: { Size: number } }[] | null }>(engine.api, {
      path: "/system/df?",
      options: { type: "volume" },
      abortSignal,
    }),
  );
  const own = (Volumes ?? []).filter(({ Name }) => volumes.includes(Name));
  return own.reduce((sum, { UsageData }) => sum + Math.max(0, UsageData?.Size ?? 0), SizeRw);
}

/** Runs checks of size one at a time and in turn, for about a fifth of the time at most. */
export class DiskWatch {
  readonly #due = new Set<() => Promise<void>>();
  #isRunning = false;

  /** A check that is due already keeps its place. It must not reject. */
  request(check: () => Promise<void>): void {
    this.#due.add(check);
    if (!this.#isRunning) void this.#run();
  }

  cancel(check: () => Promise<void>): void {
    this.#due.delete(check);
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    // A set's iterator also visits what is added meanwhile.
    for (const check of this.#due) {
      this.#due.delete(check);
      const startMs = performance.now();
      await check();
      const restMs = Math.min(longestRestMs, restPerWork * (performance.now() - startMs));
      await sleep(restMs, undefined, { ref: false });
    }
    this.#isRunning = false;
  }
}
