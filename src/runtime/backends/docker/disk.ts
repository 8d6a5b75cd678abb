/** Disk limits: a quota where the Engine's storage has one, and elsewhere a watch. */
import { setTimeout as sleep } from "node:timers/promises";
import { dial, type Engine, type EngineInfo, messageOf, statusOf } from "./engine.ts";

/** The Engine walks every file to give a size, so it gets this many times as long to rest. */
const restPerWork = 4;
const longestRestMs = 10_000;

/** Go's words for a file that it could not look at, and not for a fault of the Engine. */
const walkFailure = /\b(lstat|open|readdirent) \//;

/** The default since Engine 29. Its sizes count blocks, where the older stores count holes too. */
export function hasContainerdStore({ DriverStatus }: EngineInfo): boolean {
  return new Map(DriverStatus ?? []).has("driver-type");
}

/**
 * Goes by the name, because containerd's snapshotters accept a size and ignore it. Only a create
 * shows whether an XFS has project quotas.
 */
export function quotaSupportOf(info: EngineInfo): "yes" | "maybe" | "no" {
  if (hasContainerdStore(info)) return "no";
  const { Driver } = info;
  const status = new Map(info.DriverStatus ?? []);
  if (Driver === "btrfs" || Driver === "zfs") return "yes";
  return Driver === "overlay2" && status.get("Backing Filesystem") === "xfs" ? "maybe" : "no";
}

/**
 * What a container has written: its own layer, and the volumes that its image asks for. Null if the
 * Engine cannot walk the files, as when a path is longer than Linux allows.
 */
export async function writtenBytes(
  engine: Engine,
  containerId: string,
  volumes: readonly string[],
): Promise<number | null> {
  const { SizeRw = 0 } = await engine.call((abortSignal) =>
    dial<{ SizeRw?: number }>(engine.api, {
      path: `/containers/${containerId}/json?`,
      options: { size: true },
      abortSignal,
    }).catch((error: unknown) => {
      // The containerd store fails the call, where the older ones answer with -1.
      if (statusOf(error) !== undefined && walkFailure.test(messageOf(error)))
        return { SizeRw: -1 };
      throw error;
    }),
  );
  if (SizeRw < 0) return null;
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
  const sizes = own.map(({ UsageData }) => UsageData?.Size ?? 0);
  return sizes.some((size) => size < 0) ? null : sizes.reduce((sum, size) => sum + size, SizeRw);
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
