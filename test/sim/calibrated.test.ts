/** The parts of the model that a calibration sets, and those that follow the live runtime. */
import { describe, expect, it } from "vitest";
import { CpuMeter } from "../../src/sim/host/cpu-meter.ts";
import { expectWithin, replay, times } from "./run.ts";

const costing = (container) => ({ costs: { name: "ideal", container } });

describe("calibrated costs", () => {
  it("draws each start's time from a distribution", async () => {
    const start = { quantiles: { p0: "10ms", p50: "20ms", p99: "80ms", p100: "100ms" } };
    const rows = Array.from({ length: 4000 }, (_, arrival) => ({ arrival, duration: 0.5 }));
    const { p50, p99, max } = (await replay(rows, costing({ start }))).startLatencySeconds;
    expectWithin(p50, 0.02, 0.05);
    expectWithin(p99, 0.08, 0.05);
    expect(max).toBeLessThanOrEqual(0.1);
  });

  it("makes a lone start wait for no turn, and the third of three for two", async () => {
    const costs = costing({ start: "300ms", startsPerSecond: 1 });
    const { p50, max } = (await replay(times(3), costs)).startLatencySeconds;
    expect((await replay(times(1), costs)).startLatencySeconds.max).toBeCloseTo(0.3);
    expect([p50, max]).toEqual([expect.closeTo(1.3, 2), expect.closeTo(2.3)]);
  });

  it("lets a stop take a start's turn, if stops have a rate", async () => {
    const rows = [{ duration: 10 }, { arrival: 10.5 }];
    const waitWith = async (container) =>
      (await replay(rows, costing(container))).startLatencySeconds.max;
    expect([await waitWith({}), await waitWith({ stopsPerSecond: 0.5 })]).toEqual([0, 1.5]);
  });

  describe("slows starts", () => {
    const meanWith = async (neighbours, cpu, more = {}) => {
      const lone = Array.from({ length: 2000 }, (_, at) => ({ arrival: 20 + at, duration: 0.1 }));
      const rows = [...neighbours, ...lone.map((it) => ({ ...it, cpu: 0.01, memory: 0 }))];
      const costs = { name: "ideal", container: { start: "100ms" }, ...more };
      const policy = { overcommit: { name: "static", ratio: 10 } };
      const result = await replay(rows, { costs, policy, cluster: { nodes: 1, cpu } });
      return result.startLatencySeconds.mean;
    };
    const using = (cpu, memory) => ({ duration: 3000, memory, use: [{ at: 0, cpu, memory }] });

    it("by the share of the cores that are giving out new pages", async () => {
      const costs = { faultBandwidth: "0.1MiB/s" };
      expectWithin(await meanWith([using(0, 1000)], 2, costs), 0.15, 0.03);
      expectWithin(await meanWith([using(0, 1000)], 4, costs), 0.125, 0.03);
      expectWithin(await meanWith([using(0, 1)], 2, costs), 0.1, 0.001);
    });

    it("by the chance that tool calls hold every core", async () => {
      // Erlang C at half load is 1/3 for two cores, and next to nothing for 64.
      expectWithin(await meanWith([using(1, 1)], 2), 0.1333, 0.05);
      expectWithin(await meanWith(times(32, using(1, 1)), 64), 0.1, 0.002);
      expectWithin(await meanWith(times(3, using(1, 1)), 2), 0.2, 0.05);
    });
  });

  it("grows memory at the fault bandwidth, under the CPU limit, unless pages are reused", async () => {
    const run = (rows, more = {}) => {
      const costs = { name: "ideal", faultBandwidth: "100MiB/s", ...more };
      return replay(rows, { costs, cluster: { nodes: 1, memory: 2000 } });
    };
    const longestOf = async (...given) => (await run(...given)).lifetimeSeconds.max;
    const brief = { duration: 5, memory: 1000 };
    const { timeline, lifetimeSeconds } = await run([brief]);
    expectWithin(1024 * timeline.memoryUsedGiB[4], 500, 0.03);
    expect(lifetimeSeconds.max).toBeCloseTo(10);
    expect(await longestOf([{ ...brief, cpu: 0.5 }])).toBeCloseTo(20);
    const rows = [
      { duration: 4, memory: 300 },
      { ...brief, arrival: 5 },
    ];
    expect(await longestOf(rows, { pageReuse: "2s" })).toBeCloseTo(7);
    expect(await longestOf(rows, { pageReuse: "0.5s" })).toBeCloseTo(10);
  });

  it("holds back a node's news until the gap after its last report is over", async () => {
    const rows = [{ duration: 1 }, { arrival: 0.5 }];
    const waitWith = async (reportGap) => {
      const value = { costs: { name: "ideal", reportGap }, cluster: { nodes: 1, maxSandboxes: 1 } };
      const policy = { queueTimeout: "1m" };
      return (await replay(rows, { ...value, policy })).startLatencySeconds.max;
    };
    expect([await waitWith("0s"), await waitWith("2s")]).toEqual([0.5, 3.5]);
  });

  it("adds the cost of a command to each tool call that follows a think", async () => {
    const use = [0, 10, 20, 30, 40].map((at, turn) => ({
      at,
      cpu: 0,
      memory: 1,
      idle: turn % 2 === 1,
    }));
    const value = { detail: "calls", ...costing({ exec: "2s" }) };
    expect((await replay([{ duration: 50, use }], value)).lifetimeSeconds.max).toBe(54);
  });

  it("refuses a costs file of a later release", async () => {
    const later = replay([{}], { costs: { name: "default", version: 2 } });
    await expect(later).rejects.toThrow("this release reads version 1, not 2");
  });
});

describe("a sample in `calls`", () => {
  it("has the mean CPU of its period, and none for a counter's first reading", () => {
    const meter = new CpuMeter();
    const readAt = (nowMs) => (meter.read(nowMs, 1000), [meter.meanMilli, meter.isSteady]);
    meter.note(800, 500);
    expect([readAt(1000), readAt(2000)]).toEqual([
      [0, false],
      [800, true],
    ]);
    meter.note(0, 7250);
    meter.note(400, 7500);
    expect([readAt(8000), readAt(9000)]).toEqual([
      [400, true],
      [400, true],
    ]);
    meter.note(0, 9100);
    expect([readAt(10_000), readAt(11_000)]).toEqual([
      [40, false],
      [0, true],
    ]);
  });
});

describe("memory that grows between samples", () => {
  const growing = (memory) => ({
    memory: 1000,
    use: [
      { at: 0, cpu: 0, memory: 100, idle: true },
      { at: 11, cpu: 0, memory, idle: true },
    ],
  });
  const outcomeOf = async (memory, headroom, container = {}) => {
    const { losses, pressure } = await replay(times(2, growing(memory)), {
      detail: "calls",
      cluster: { nodes: 1, memory: 1000, headroom },
      policy: { overcommit: { name: "static", ratio: 2 }, protocol: { samplePeriod: "1h" } },
      ...costing({ pausedShare: 1, ...container }),
    });
    return [losses.evicted, losses["kernel-oom"], pressure.pauses > 0];
  };

  it("is the ladder's to deal with inside the headroom, and the kernel's beyond it", async () => {
    expect(await outcomeOf(550, 200)).toEqual([1, 0, false]);
    expect(await outcomeOf(550, 50)).toEqual([0, 1, false]);
  });

  it("pauses containers only where that frees something", async () => {
    expect(await outcomeOf(470, 200)).toEqual([0, 0, false]);
    expect(await outcomeOf(470, 200, { pausedShare: 0 })).toEqual([0, 0, true]);
  });
});

describe("a node that dies", () => {
  const lifetimeWith = async (nodes, dying, more = {}) => {
    const { sandboxes, lifetimeSeconds } = await replay(times(nodes, { duration: 1000 }), {
      cluster: { nodes, cpu: 1, ...more },
      failures: { planned: [{ at: 10, nodes: dying }], nodeRepair: 300 },
    });
    expect(sandboxes.lost).toBe(dying);
    return Math.round((lifetimeSeconds.mean * nodes - 1000 * (nodes - dying)) / dying);
  };

  it("keeps its clients waiting until it is declared lost, or is back", async () => {
    expect(await lifetimeWith(3, 1)).toBe(30);
    expect(await lifetimeWith(3, 1, { lostAfter: "1m" })).toBe(70);
    expect(await lifetimeWith(3, 1, { lostAfter: "1h" })).toBe(310);
  });

  it("is not declared lost if most die with it", async () => {
    expect(await lifetimeWith(3, 2)).toBe(310);
  });
});
