/** What this machine's kernel does for pauses and for QoS. A driver works without any of it. */
import { existsSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import type { Finding } from "../driver.ts";
import { hierarchyOf } from "./hierarchy.ts";
import { coreSchedulingLack } from "./qos.ts";
import { currentSwap } from "./swap.ts";

const addZram =
  "Add zram: modprobe zram && z=$(zramctl --find --algorithm zstd --size 16G) && " +
  "mkswap $z && swapon --priority 100 $z";

export function isKernelOlderThan(major: number, minor: number): boolean {
  const [ours = 0, ourMinor = 0] = release()
    .split(".", 2)
    .map((it) => parseInt(it));
  return ours * 1000 + ourMinor < major * 1000 + minor;
}

export function swapFinding(): Finding {
  const found = { subject: "pauses", ok: true };
  const { version = 2, mountPoint = "" } = hierarchyOf("memory") ?? {};
  if (
    version === 2 &&
    !existsSync(join(mountPoint, "memory.reclaim")) &&
    isKernelOlderThan(5, 19)
  ) {
    const detail = "a paused container keeps its memory, as this kernel has no memory.reclaim";
    return { ...found, detail, remedy: "Use Linux 5.19 or newer." };
  }
  const { totalMiB, freeMiB, hasZram } = currentSwap(version);
  if (totalMiB === 0) {
    const detail = "there is no swap, so a paused container gives back only its page cache";
    return { ...found, detail, remedy: addZram };
  }
  const [free, total] = [freeMiB, totalMiB].map((it) => (it / 1024).toFixed(1));
  const room = `${free} of ${total} GiB free`;
  return { ...found, detail: `memory goes to swap ${hasZram ? "with zram" : "on disk"}, ${room}` };
}

export async function qosFinding(): Promise<Finding> {
  const idle = isKernelOlderThan(5, 15) ? "the least CPU weight" : "idle priority";
  const lack = await coreSchedulingLack();
  const cores = lack === null ? "core scheduling" : `no core scheduling, as ${lack}`;
  const detail = `best-effort sandboxes get ${idle}; latency-sensitive ones get ${cores}`;
  return { subject: "QoS", ok: true, detail };
}
