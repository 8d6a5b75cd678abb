/** When a sandbox's use is news. Every driver's sampler asks this, so policies see the same. */
const cpuThreshold = { share: 0.1, leastMilli: 10 };
const memoryThreshold = { share: 0.05, leastMiB: 4 };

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
