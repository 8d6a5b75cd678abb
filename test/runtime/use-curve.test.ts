import fc from "fast-check";
import { expect, it } from "vitest";
import { HistoryRows } from "../../src/cli/history-rows.ts";
import { extend, maxSteps, stepsOf } from "../../src/runtime/edge/use-curve.ts";
import { UseLog } from "../../src/runtime/edge/use-log.ts";

const seeded = { seed: 1, numRuns: 100 };
const upTo = (max, min = 0) => fc.integer({ min, max });
const samplesOf = (ms, memoryMiB) =>
  fc.array(fc.record({ ms, cpuMs: upTo(10_000), memoryMiB, isIdle: fc.boolean() }), {
    ...{ minLength: 1, maxLength: 700, size: "max" },
  });
const sum = (items, of) => items.reduce((total, it) => total + of(it), 0);

function curveOf(samples) {
  const spans = [];
  for (const { ms, cpuMs, memoryMiB, isIdle } of samples) {
    extend(spans, [ms, cpuMs, memoryMiB * ms, isIdle]);
  }
  return spans;
}

it("stays bounded, loses no time, CPU or memory, and calls no busy time idle", () => {
  const property = fc.property(samplesOf(upTo(10_000, 1), upTo(4096)), (samples) => {
    const spans = curveOf(samples);
    expect(spans.length).toBeLessThanOrEqual(maxSteps);
    expect([0, 1, 2].map((field) => sum(spans, (it) => it[field]))).toEqual(
      [(it) => it.ms, (it) => it.cpuMs, (it) => it.ms * it.memoryMiB].map((of) => sum(samples, of)),
    );
    const steps = stepsOf(spans);
    let atMs = 0;
    for (const { ms, isIdle } of samples) {
      if (!isIdle && steps.findLast(([fromMs]) => fromMs <= atMs)[3]) return false;
      atMs += ms;
    }
    return true;
  });
  fc.assert(property, seeded);
});

it("keeps bursts of one sample where they were, however the CPU swings", () => {
  const places = fc.uniqueArray(upTo(230), { minLength: 1, maxLength: 8 });
  const quiet = samplesOf(fc.constant(5000), upTo(260, 200));
  const property = fc.property(quiet, places, (samples, places) => {
    const bursts = places.map((it, at) => [(3 * it) % samples.length, 1000 + 150 * at]);
    for (const [at, memoryMiB] of bursts) samples[at] = { ...samples[at], memoryMiB };
    const steps = stepsOf(curveOf(samples));
    for (const [at] of bursts) {
      const [, , memoryMiB] = steps.findLast(([fromMs]) => fromMs <= 5000 * at);
      expect(memoryMiB).toBeGreaterThan(0.95 * samples[at].memoryMiB);
    }
  });
  fc.assert(property, seeded);
});

it("keeps the peak even if it is brief, and takes one step for steady use", () => {
  const steady = (at) => ({
    ms: 5000,
    cpuMs: 500 + (at % 9),
    memoryMiB: 100 + (at % 3),
    isIdle: true,
  });
  expect(stepsOf(curveOf(Array.from({ length: 999 }, (_, at) => steady(at))))).toEqual([
    [0, 101, 101, true],
  ]);
  const wild = Array.from({ length: 999 }, (_, at) => ({
    ...steady(at),
    memoryMiB: 900 * (at % 2),
  }));
  wild[10] = { ...wild[10], ms: 1, memoryMiB: 1000 };
  expect(stepsOf(curveOf(wild)).map((it) => it[2])).toContain(1000);
});

/** Readings are of the running time, the counter and memory. */
function stepsFrom(from, ...readings) {
  const log = new UseLog(from);
  for (const [atMs, cpuMs, memoryMiB = 10] of readings) log.note(atMs, { cpuMs, memoryMiB }, false);
  return stepsOf(log.kept.spans).map((it) => it.slice(0, 3));
}

it.each([
  ["a known start", 500, [[1000, 1500]], [[0, 1000, 10]]],
  [
    "an unknown start",
    null,
    [
      [1000, 9000, 50],
      [2000, 9500],
    ],
    [
      [0, 500, 50],
      [1000, 500, 10],
    ],
  ],
  [
    "a dip",
    0,
    [
      [1000, 1000],
      [2000, 0],
      [3000, 2000],
    ],
    [
      [0, 1000, 10],
      [1000, 0, 10],
      [2000, 1000, 10],
    ],
  ],
  [
    "no time between two",
    0,
    [
      [1000, 500],
      [1000, 700],
      [2000, 1000],
    ],
    [[0, 500, 10]],
  ],
])("reads a counter with %s", (_, from, readings, steps) => {
  expect(stepsFrom(from, ...readings)).toEqual(steps);
});

it("goes on after a restart, with a counter that ran on or one that began anew", () => {
  const kept = () => ({ spans: [[1000, 900, 10_000, false]], untilMs: 1000, counterMs: 900 });
  expect(stepsFrom(kept(), [3000, 1100])[1]).toEqual([1000, 100, 10]);
  expect(stepsFrom(kept(), [3000, 50], [4000, 350]).slice(1)).toEqual([[1000, 300, 10]]);
});

it("leaves out what a counter gained while it was skipped", () => {
  const log = new UseLog(0);
  log.note(1000, { cpuMs: 500, memoryMiB: 10 }, false);
  log.skipTo(9000);
  log.note(2000, { cpuMs: 9500, memoryMiB: 10 }, false);
  expect(stepsOf(log.kept.spans)).toEqual([[0, 500, 10, false]]);
});

it("counts what an exported trace lacks", async () => {
  const entry = { cpu: 1, image: "a", layers: ["b"], requestedAtMs: 5000, job: "", use: null };
  const history = new HistoryRows();
  const rows = history.take([
    { ...entry, outcome: null, durationMs: null },
    { ...entry, outcome: "failed", platformFault: true, durationMs: null },
    {
      ...entry,
      outcome: "evicted",
      imageMiB: 7,
      platformFault: true,
      durationMs: 9,
      use: [[0, 1, 2, true]],
    },
    ...[1, 2].map((durationMs) => ({ ...entry, outcome: "stopped", durationMs })),
  ]);
  expect(rows.map(({ image, job }) => [image, job])).toEqual(Array(3).fill(["a b", undefined]));
  const { value: sized } = await history.withImageSizes([rows]).next();
  expect(sized.map(({ imageMiB }) => imageMiB)).toEqual([7, 7, 7]);
  expect(history.notes().map((it) => it.split(" ", 2).join(" "))).toEqual([
    ...["1 still", "1 never", "1 cut", "2 without", "creates that"],
  ]);
});
