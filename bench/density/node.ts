/** A real daemon whose sandboxes the kernel holds to a size, and the kernel's account of them. */
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { hierarchyOf } from "../../src/runtime/backends/cgroups/hierarchy.ts";
import { openCgroupReader } from "../../src/runtime/backends/cgroups/usage.ts";
import type { Use } from "../../src/runtime/backends/driver.ts";
import type { Dsec } from "../../src/sdk/index.ts";
import { startDaemon } from "../../test/live/daemon.ts";

export const image = "player";
const lastCore = availableParallelism() - 1;

export interface NodeShape {
  /** As for `--set`. */
  readonly set: readonly string[];
  /** A quota holds all sandboxes together to one core, and their players have the last to themselves. */
  readonly isOneCore: boolean;
}

export interface BoundedNode {
  readonly dsec: Dsec;
  /** What to pin players to. */
  readonly core: number | null;
  /** The CPU of all sandboxes, and the memory of those and their agents. */
  read(): Use;
}

/** Of the whole machine, since v1 forgets a kill with its victim's cgroup. */
export function countOomKills(): number {
  return Number(/^oom_kill (\d+)/m.exec(readFileSync("/proc/vmstat", "utf8"))![1]);
}

async function findTopCgroup(dsec: Dsec): Promise<string> {
  const { mountPoint } = hierarchyOf("memory")!;
  const probe = await dsec.create({ image, cpu: 0.1 });
  const name = readdirSync(mountPoint).find((it) =>
    existsSync(join(mountPoint, it, "sandboxes", probe.id)),
  );
  await probe.remove();
  return name!;
}

export async function withNode<A>(
  root: string,
  { set, isOneCore }: NodeShape,
  use: (node: BoundedNode) => Promise<A>,
): Promise<A> {
  // The daemon and all that it starts inherit this.
  if (isOneCore) execFileSync("taskset", ["-acp", `0-${lastCore - 1}`, String(process.pid)]);
  const daemon = await startDaemon({ set });
  try {
    const dsec = daemon.client;
    await dsec.images.import(image, root);
    const top = await findTopCgroup(dsec);
    const { version } = hierarchyOf("memory")!;
    const folder = (controller: string, below = ""): string =>
      join(hierarchyOf(controller)!.mountPoint, top, below);
    if (isOneCore) {
      const file = version === 1 ? "cpu.cfs_quota_us" : "cpu.max";
      writeFileSync(join(folder("cpu", "sandboxes"), file), "100000");
    }
    const reader = openCgroupReader(version, folder("cpuacct", "sandboxes"), folder("memory"));
    const core = isOneCore ? lastCore : null;
    return await use({ dsec, core, read: () => reader.read() }).finally(() => reader.close());
  } finally {
    await daemon.stop();
  }
}
