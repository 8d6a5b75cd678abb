/** When use is news. Every driver's sampler asks this, so policies see the same. */
import type { PolicySettings } from "./settings.ts";

const cpuThreshold = { share: 0.1, leastMilli: 10 };
const memoryThreshold = { share: 0.05, leastMiB: 4 };
const earlyStepShareOfNode = 0.01;
// What a few cores can take while the ladder acts, and the room that the agents keep.
const headroom = { share: 0.05, leastMiB: 512 };

/** An edge reports every change, and hundreds of them tell each gateway. Only the newest matters. */
export const reportGapMs = 200;

export function hasUseMoved(
  sentCpuMilli: number,
  sentMiB: number,
  cpuMilli: number,
  memoryMiB: number,
): boolean {
  return (
    Math.abs(memoryMiB - sentMiB) >
      Math.max(memoryThreshold.leastMiB, memoryThreshold.share * sentMiB) ||
    Math.abs(cpuMilli - sentCpuMilli) >
      Math.max(cpuThreshold.leastMilli, cpuThreshold.share * sentCpuMilli)
  );
}

/** How far a node's memory may grow from a sample before the next is due at once. */
export function growthUntilSampleMiB(
  { refuseAt, reclaimAt }: PolicySettings["pressure"],
  nodeMiB: number,
  usedMiB: number,
): number {
  return Math.max(
    earlyStepShareOfNode * nodeMiB,
    Math.min(refuseAt, reclaimAt) * nodeMiB - usedMiB,
  );
}

/** From a node's memory to the kernel's limit: at most half of what it leaves to its machine. */
export function defaultHeadroomMiB(nodeMiB: number, totalMiB: number): number {
  const wantedMiB = Math.max(headroom.leastMiB, headroom.share * nodeMiB);
  return Math.floor(Math.max(0, Math.min(wantedMiB, (totalMiB - nodeMiB) / 2)));
}
