/** The file system of the data folder, which holds the journal and the sandboxes' sparse disks. */
import { statfsSync } from "node:fs";

// For the journal, and for what sandboxes write between two samples.
const reserve = { share: 0.1, mostMiB: 1024 };
const fullBelowMiB = 4;

function measureMiB(folder: string): { free: number; total: number } {
  const { bavail, blocks, bsize } = statfsSync(folder);
  return { free: (bavail * bsize) / 2 ** 20, total: (blocks * bsize) / 2 ** 20 };
}

/** Below zero once the reserve is broken into. */
export function freeDiskMiB(folder: string): number {
  const { free, total } = measureMiB(folder);
  return Math.floor(free - Math.min(reserve.mostMiB, reserve.share * total));
}

export function isDiskFull(folder: string): boolean {
  return measureMiB(folder).free < fullBelowMiB;
}
