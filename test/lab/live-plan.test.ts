/** What a live load would play, and how it is compared. None of it needs a cluster. */
import { describe, expect, it } from "vitest";
import { compareRuns } from "../../src/lab/live/comparison.ts";
import { renderComparison } from "../../src/lab/live/html.ts";
import { inputOf } from "../../src/lab/live/player.ts";
import { totalMs, turnsOf } from "../../src/lab/live/turns.ts";
import { readScenario } from "../../src/sim/scenario/load.ts";
import { generatedJobs } from "../../src/sim/workload/generator.ts";
import { durationOf, emptyScript } from "../../src/sim/workload/rollout.ts";
import { run } from "../sim/run.ts";
import { makeResult } from "./results.ts";

const oneRollout = (seed, more = {}) => ({
  ...{ seed, detail: "calls", cluster: { nodes: 1 } },
  workload: { generator: { jobs: [{ count: 1, size: 1, lifetime: "10m" }] } },
  ...more,
});

async function planOf(value) {
  const scenario = await readScenario({ value });
  const rollout = emptyScript();
  generatedJobs(scenario)[0].plan(0).fill(rollout, 0);
  return { rollout, turns: [...turnsOf(rollout, scenario)] };
}

describe("a rollout's turns", () => {
  it.each([1, 2, 3, 4])(
    "are the simulator's own thinks and tool calls, with seed %i",
    async (seed) => {
      const value = oneRollout(seed, { costs: { name: "ideal", container: { exec: "1000s" } } });
      const { rollout, turns } = await planOf(value);
      const playedMs = totalMs(turns.flatMap(({ busy, idle }) => [...busy, ...idle]));
      expect(playedMs).toBeCloseTo(durationOf(rollout), 3);
      // The simulator charges for every command but the first, so its time tells their number.
      const charged = ((await run(value)).lifetimeSeconds.max - 600) / 1000;
      expect([turns.length > 30, turns.length - 1]).toEqual([true, expect.closeTo(charged, 3)]);
    },
  );

  it("are one command in phases, unless a trainer must be able to stop between two", async () => {
    expect((await planOf(oneRollout(1, { detail: "phases" }))).turns).toHaveLength(1);
    const trainers = { preemptEvery: "1h", onPreempt: "keep" };
    const { turns } = await planOf(oneRollout(1, { detail: "phases", trainers }));
    expect(Math.max(...turns.map(({ busy }) => totalMs(busy)))).toBeLessThan(2000);
    expect(totalMs(turns.flatMap(({ busy }) => busy))).toBeCloseTo(600_000, 3);
  });

  it("become slices that work in the tool calls' share, and one sleep when idle", () => {
    const step = { durationMs: 1000, cpuMilli: 100, memoryMiB: 64, toolShare: 0.25 };
    expect(inputOf([step], [{ ...step, cpuMilli: 0, toolShare: 0 }])).toBe(
      "64 10000 25000 75000 10\n-\n64 0 1000000 0 1\n",
    );
  });
});

describe("a comparison", () => {
  const simulated = { ...makeResult(), finishSeconds: 108 };
  const live = (finishSeconds, more = {}) => ({ ...simulated, finishSeconds, ...more });

  it("measures the error against the live median, and shows the spread", () => {
    const agreementOf = (...runs) => compareRuns(simulated, runs).measures.finishSeconds;
    expect(agreementOf(live(90), live(300), live(100))).toEqual({
      ...{ simulated: 108, live: { median: 100, min: 90, max: 300 } },
      ...{ error: expect.closeTo(0.08), tolerance: 0.1, isWithin: true },
    });
    expect(agreementOf(live(125))).toMatchObject({
      error: expect.closeTo(-0.136),
      isWithin: false,
    });
    expect(agreementOf(live(0))).toMatchObject({ error: null, isWithin: false });
  });

  it("keeps a scenario's name and notes as text in its page", () => {
    const named = { ...simulated, scenario: { ...simulated.scenario, name: "<b>name" } };
    const page = renderComparison(compareRuns(named, [live(100, { notes: ["<b>note"] })]));
    expect([page.includes("<b>n"), page.includes("&#60;b&#62;note")]).toEqual([false, true]);
  });
});
