/** The whole simulator and core against closed forms. Mean service time is one second. */
import { describe, expect, it } from "vitest";
import { slow } from "../tiers.ts";
import { expectWithin, run } from "./run.ts";

function poisson({ perSecond, count, lifetime = { mean: "1s" } }) {
  const job = {
    ...{ count, lifetime, size: 1, cpu: 1, memory: 1, images: { bases: 0 } },
    use: { cpuMean: 1, cpuPeak: 1 },
    phases: { setup: 0, test: 0, burstyShare: 0, toolShare: 1 },
  };
  const generator = { period: count / perSecond, sampling: "poisson", jobs: [job] };
  return { costs: "ideal", workload: { generator } };
}

function erlangB(slots, load) {
  let blocking = 1;
  for (let k = 1; k <= slots; k++) blocking = (load * blocking) / (k + load * blocking);
  return blocking;
}

function erlangCWait(slots, load) {
  const blocking = erlangB(slots, load);
  return blocking / (1 - (load / slots) * (1 - blocking)) / (slots - load);
}

function supermarketTime(load, choices) {
  let time = 0;
  for (let i = 1; i < 400; i++) {
    time += load ** (choices === 1 ? i - 1 : (choices ** i - choices) / (choices - 1));
  }
  return time;
}

it("has formulas that give the textbook figures", () => {
  expect(erlangB(10, 7)).toBeCloseTo(0.078741, 6);
  expect(erlangB(100, 90)).toBeCloseTo(0.026957, 6);
  expect(erlangCWait(10, 7)).toBeCloseTo(0.07391, 5);
  expect(supermarketTime(0.9, 2)).toBeCloseTo(2.6141, 4);
  expect(supermarketTime(0.7, 3)).toBeCloseTo(1.3568, 4);
});

const noOvercommit = "policy.overcommit=none";
const heavyTail = { median: `${Math.exp(-0.5)}s`, sigma: 1 };

describe("Erlang B", () => {
  it.each([
    { nodes: 1, cpu: 10, load: 7, lifetime: { mean: "1s" }, tolerance: 0.04 },
    { nodes: 5, cpu: 2, load: 7, lifetime: heavyTail, tolerance: 0.04 },
    { nodes: 10, cpu: 10, load: 90, lifetime: { mean: "1s" }, tolerance: 0.1 },
  ])(
    "$nodes nodes of $cpu slots under load $load",
    async ({ nodes, cpu, load, lifetime, tolerance }) => {
      const scenario = {
        ...poisson({ perSecond: load, count: 150_000, lifetime }),
        cluster: { nodes, cpu },
      };
      const { sandboxes } = await run(scenario, noOvercommit, "policy.queueTimeout=0s");
      expectWithin(sandboxes.rejected / sandboxes.requested, erlangB(nodes * cpu, load), tolerance);
    },
  );

  it("holds for a quota as it does for slots", async () => {
    const scenario = { ...poisson({ perSecond: 7, count: 100_000 }), cluster: { nodes: 3 } };
    const quota = "policy.projects={default: {sandboxes: 10}}";
    const { losses, peakConcurrent } = await run(
      scenario,
      noOvercommit,
      quota,
      "policy.queueTimeout=0s",
    );
    expect(peakConcurrent).toBe(10);
    expectWithin(losses.quota / 100_000, erlangB(10, 7), 0.05);
  });
});

it("Erlang C: the mean wait for ten slots under load 7", async () => {
  const scenario = { ...poisson({ perSecond: 7, count: 300_000 }), cluster: { nodes: 2, cpu: 5 } };
  const { sandboxes, startLatencySeconds } = await run(scenario, noOvercommit);
  expect(sandboxes.rejected).toBe(0);
  expectWithin(startLatencySeconds.mean, erlangCWait(10, 7), 0.07);
});

describe("M/G/inf", () => {
  it("the mean count is the rate times the mean lifetime, for a heavy tail too", async () => {
    const lifetime = { median: `${100 * Math.exp(-0.5)}s`, sigma: 1 };
    const scenario = poisson({ perSecond: 5, count: 100_000, lifetime });
    const { timeline } = await run({ ...scenario, cluster: { nodes: 1, cpu: 1e4 } }, noOvercommit);
    // With one node, its count at an instant is the cluster's. Poisson: variance equals mean.
    const [from, to] = [1000, 20_000].map((seconds) => Math.floor(seconds / timeline.stepSeconds));
    const counts = timeline.nodeSandboxesMax.slice(from, to);
    const mean = counts.reduce((a, b) => a + b) / counts.length;
    expectWithin(mean, 500, 0.02);
    expectWithin(counts.reduce((sum, it) => sum + (it - mean) ** 2, 0) / counts.length, 500, 0.3);
  });

  it("fills from empty as 1 - exp(-t)", async () => {
    const scenario = poisson({ perSecond: 200, count: 60_000, lifetime: { mean: "100s" } });
    const { timeline } = await run({ ...scenario, cluster: { nodes: 4, cpu: 1e4 } }, noOvercommit);
    for (const step of [25, 50, 100].map((it) => Math.round(it / timeline.stepSeconds))) {
      const seconds = (step + 1) * timeline.stepSeconds;
      expectWithin(timeline.concurrent[step], 20_000 * (1 - Math.exp(-seconds / 100)), 0.04);
    }
  });
});

// Sharing a core gives exponential jobs the same mean time as a queue for it, so this checks the
// contention model too. The limit is for many nodes; a hundred come within 2% at load 0.9.
describe("the supermarket model", () => {
  for (const { load, k, tolerance, test = it } of [
    { load: 0.7, k: 1, tolerance: 0.05 },
    { load: 0.7, k: 2, tolerance: 0.03, test: slow },
    { load: 0.7, k: 3, tolerance: 0.03 },
    { load: 0.9, k: 2, tolerance: 0.06 },
    { load: 0.9, k: 3, tolerance: 0.06, test: slow },
  ]) {
    test(`load ${load} with ${k} choices`, async () => {
      const scenario = {
        ...poisson({ perSecond: 100 * load, count: 150_000 }),
        cluster: { nodes: 100, cpu: 1 },
      };
      const policy = { placement: { k }, overcommit: { name: "static", ratio: 1000 } };
      const { lifetimeSeconds } = await run({ ...scenario, policy });
      expectWithin(lifetimeSeconds.mean, supermarketTime(load, k), tolerance);
    });
  }
});
