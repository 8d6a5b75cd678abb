import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { defaultHeadroomMiB, growthUntilSampleMiB } from "../../src/core/sampling.ts";
import { MemoryWatch } from "../../src/runtime/edge/memory-watch.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** The levels at which it asks for a sample, as memory goes through these. */
async function samplesAlong(levelsMiB, stopsAtMiB = Infinity) {
  const samples = [];
  let usedMiB = 0;
  const watch = new MemoryWatch({
    stepFromMiB: (usedMiB) =>
      growthUntilSampleMiB({ refuseAt: 0.8, reclaimAt: 0.7 }, 1000, usedMiB),
    readMiB: () => usedMiB,
    async sample() {
      samples.push(usedMiB);
      if (usedMiB >= stopsAtMiB) watch.stop();
      watch.noteSample(usedMiB, usedMiB);
    },
    onError: expect.unreachable,
  });
  watch.noteSample(0, 0);
  for (usedMiB of levelsMiB) await vi.advanceTimersByTimeAsync(2000);
  watch.stop();
  return samples;
}

it("asks for a sample at the lowest threshold, and then for each 1% of growth", async () => {
  expect(await samplesAlong([300, 699, 700, 705, 710, 900])).toEqual([700, 710, 900]);
});

it("counts growth from the lowest level since the last sample", async () => {
  expect(await samplesAlong([950, 800, 805, 815])).toEqual([950, 815]);
});

it("stays stopped, though a sample was under way", async () => {
  expect(await samplesAlong([800, 900], 800)).toEqual([800]);
});

it.each([
  [4096, 65_536, 512],
  [40_960, 65_536, 2048],
  [1536, 2048, 256],
  [4096, 2048, 0],
])("gives a node of %i MiB on a machine of %i a headroom of %i", (nodeMiB, totalMiB, expected) => {
  expect(defaultHeadroomMiB(nodeMiB, totalMiB)).toBe(expected);
});
