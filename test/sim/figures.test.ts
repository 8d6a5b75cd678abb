/** Figures of the result, on examples small enough to work out. */
import { describe, expect, it } from "vitest";
import { expectWithin, replay, times } from "./run.ts";

describe("cloud hours", () => {
  // The first row fills the one own node throughout.
  const rows = [
    { cpu: 4, duration: 36_000 },
    { arrival: 3600, duration: 3600 },
    { arrival: 5400, duration: 3600 },
    { arrival: 18_000, duration: 1800 },
  ];
  const withCloud = (nodes) => ({
    cluster: { cpu: 4, pools: [{ nodes: 1 }, { nodes, cloud: true }] },
    policy: { overcommit: "none", placement: "least-allocated" },
  });

  it("count a node once while sandboxes overlap on it, and not while it is empty", async () => {
    const { placement } = await replay(rows, withCloud(1));
    expect(placement).toMatchObject({ cloudNodeHours: 2, cloudSandboxHours: 2.5 });
  });

  it("count each node that the sandboxes are spread over", async () => {
    const { placement } = await replay(rows, withCloud(2));
    expect(placement).toMatchObject({ cloudNodeHours: 2.5, cloudSandboxHours: 2.5 });
  });
});

describe("imbalance", () => {
  const imbalanceOf = async (rows, placement) =>
    (await replay(rows, { cluster: { nodes: 4 }, policy: { overcommit: "none", placement } }))
      .placement.imbalance;

  it("is 1 for an even spread, and the node count when one holds all", async () => {
    expect(await imbalanceOf(times(8), "round-robin")).toBe(1);
    expect(await imbalanceOf(times(8), "best-fit")).toBe(4);
  });

  it("weighs time alike before and after the timeline's steps grow", async () => {
    // One sandbox on each node for 4,000 s, then one alone for 12,000 s: 16,000 / 7,000.
    const rows = [...times(3, { duration: 4000 }), { duration: 16_000 }];
    expectWithin(await imbalanceOf(rows, "round-robin"), 16 / 7, 0.002);
  });
});

describe("the wait for a resume", () => {
  const paused = (preemptEvery, diskBandwidth) =>
    replay(times(4, { job: "j", duration: 36_000 }), {
      costs: { name: "ideal", diskBandwidth, container: { pausedShare: 0 } },
      trainers: { preemptEvery, awayFor: "1h" },
    });

  it("is each sandbox's turn at the disk", async () => {
    // Four of 1 GiB at 1 GiB/s run again after 1, 2, 3 and 4 s.
    const { trainers } = await paused("3h", "1GiB/s");
    expect(trainers.preemptions).toBeGreaterThan(0);
    expect(trainers.resumeSeconds.mean).toBeCloseTo(2.5);
    expect(trainers.resumeSeconds.max).toBeCloseTo(4);
    expect(trainers.idleGpuHours.resume).toBeCloseTo((10 * trainers.preemptions) / 3600 / 32, 6);
  });

  it("counts when the next preemption cuts it short", async () => {
    // One sandbox takes 256 s to read back, which is often longer than its trainer stays.
    const { trainers } = await replay([{ job: "j", duration: 3600 }], {
      costs: { name: "ideal", diskBandwidth: "4MiB/s", container: { pausedShare: 0 } },
      trainers: { preemptEvery: "256s", awayFor: "1h" },
    });
    expect(trainers.resumeSeconds.max).toBeCloseTo(256);
    // The mean of an exponential time that is capped at its own mean.
    expectWithin(trainers.resumeSeconds.mean, 256 * (1 - 1 / Math.E), 0.2);
  });
});

it("counts as platform kills those of a full node, and not those of a TTL", async () => {
  const rows = [...times(3), { arrival: 200, duration: 1000 }];
  const { losses, platformKillShare } = await replay(rows, {
    cluster: { nodes: 1, memory: "2GiB" },
    policy: { overcommit: { name: "static", ratio: 2 }, pressure: "none" },
    workload: { ttl: 500 },
  });
  expect(losses).toMatchObject({ "kernel-oom": 1, expired: 1 });
  expect(platformKillShare).toBe(0.25);
});
