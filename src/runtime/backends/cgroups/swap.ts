/** The machine's swap, and what it costs: zram and zswap keep their pages in RAM. */
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { nowMs } from "../../time.ts";

export interface Swap {
  readonly totalMiB: number;
  readonly freeMiB: number;
  readonly hasZram: boolean;
  /** Whether most of what is swapped out has to be read from a disk. */
  readonly isOnDisk: boolean;
  /** The RAM that swap takes and no cgroup is charged for, for each MiB that it holds. */
  readonly ramPerMiB: number;
}

const keptForMs = 1000;

function readIfThere(path: string): string {
  try {
    return readFileSync(path, "latin1");
  } catch {
    return "";
  }
}

function readSwap(version: 1 | 2): Swap {
  const devices = [...readIfThere("/proc/swaps").matchAll(/^(\S+)\s+\w+\s+(\d+)\s+(\d+)/gm)].map(
    ([, path = "", size, used]) => ({
      zram: /^zram\d+$/.test(basename(path)) ? basename(path) : null,
      sizeMiB: Number(size) / 1024,
      usedMiB: Number(used) / 1024,
    }),
  );
  const sum = (of: (device: (typeof devices)[number]) => number): number =>
    devices.reduce((total, it) => total + of(it), 0);
  const [totalMiB, usedMiB] = [sum((it) => it.sizeMiB), sum((it) => it.usedMiB)];
  // The third figure is all that the device has allocated, with its fragmentation.
  const zramMiB = sum(({ zram }) => {
    const figures = zram === null ? [] : readIfThere(`/sys/block/${zram}/mm_stat`).match(/\d+/g);
    return Number(figures?.[2] ?? 0) / 2 ** 20;
  });
  const meminfo = usedMiB > 0 ? readIfThere("/proc/meminfo") : "";
  const [zswapMiB = 0, zswappedMiB = 0] = [/^Zswap:\s*(\d+)/m, /^Zswapped:\s*(\d+)/m].map(
    (it) => Number(it.exec(meminfo)?.[1] ?? 0) / 1024,
  );
  // v2 charges each cgroup for its part of zswap.
  const ramMiB = zramMiB + (version === 1 ? zswapMiB : 0);
  return {
    totalMiB,
    freeMiB: totalMiB - usedMiB,
    hasZram: devices.some((it) => it.zram !== null),
    isOnDisk: sum((it) => (it.zram === null ? it.usedMiB : 0)) - zswappedMiB > usedMiB / 2,
    ramPerMiB: usedMiB === 0 ? 0 : ramMiB / usedMiB,
  };
}

let latest: { readonly swap: Swap; readonly atMs: number } | null = null;

export function currentSwap(version: 1 | 2, maxAgeMs = keptForMs): Swap {
  if (latest === null || nowMs() - latest.atMs >= maxAgeMs) {
    latest = { swap: readSwap(version), atMs: nowMs() };
  }
  return latest.swap;
}
