/** Each model on a case small enough to work out by hand. */
import { describe, expect, it } from "vitest";
import { expectWithin, replay, times } from "./run.ts";

const packed = { overcommit: { name: "static", ratio: 100 } };
const ideal = (costs) => ({ costs: { name: "ideal", ...costs } });
/** Steps of [seconds, cores, MiB, idle]. */
const curve = (...steps) =>
  steps.map(([at, cpu, memory, idle = false]) => ({ at, cpu, memory, idle }));

describe("time", () => {
  it("lets a departure go before an arrival at the same time", async () => {
    const rows = [
      { arrival: 0.1, duration: 0.2 },
      { arrival: 0.3, duration: 1 },
    ];
    const result = await replay(rows, { cluster: { nodes: 1, cpu: 1 } }, "policy.queueTimeout=0s");
    expect(result.sandboxes.completed).toBe(2);
    expect(result.peakConcurrent).toBe(1);
  });

  it("counts a duration from ready, after the wait", async () => {
    const result = await replay(times(3), { cluster: { nodes: 1, cpu: 1 } });
    expect(result.simulatedSeconds).toBe(300);
    expect(result.lifetimeSeconds.max).toBe(100);
    expect(result.startLatencySeconds.mean).toBe(100);
  });

  it("crosses months of silence in few events", async () => {
    const result = await replay([{}, { arrival: 1e7 }], {
      costs: "default",
      cluster: { nodes: 50 },
    });
    expect(result.sandboxes.completed).toBe(2);
    expect(result.events).toBeLessThan(50_000);
  });

  it("charges each backend's start cost and the messages before it", async () => {
    const costs = ideal({ messageDelay: "10ms", storeDelay: "100ms", vm: { start: "20s" } });
    const { startLatencySeconds } = await replay([{ backend: "vm" }], costs);
    // Create, offer, admit and commit, and the bind both ways.
    expect(startLatencySeconds.max).toBeCloseTo(20.24, 6);
  });

  it("starts no more at once than the cap", async () => {
    const costs = ideal({ container: { start: "1s" } });
    const result = await replay(times(12), costs, "policy.maxConcurrentStarts=4");
    expect(result.peakCreatesPerSecond).toBe(4);
    expect(result.startLatencySeconds.max).toBe(3);
  });
});

describe("CPU contention", () => {
  const cluster = { nodes: 1, cpu: 2 };

  it("lengthens busy sandboxes", async () => {
    const result = await replay(times(6), { cluster, policy: packed });
    expect(result.lifetimeSeconds.mean).toBeCloseTo(300, 3);
    expect(result.slowdown.p50).toBeCloseTo(3, 2);
  });

  it("does not lengthen think time", async () => {
    const use = curve([0, 1, 100], [100, 0, 100, true]);
    const result = await replay(times(4, { duration: 200, use }), { cluster, policy: packed });
    expect(result.lifetimeSeconds.mean).toBeCloseTo(300, 3);
  });

  it("serves latency-sensitive sandboxes first", async () => {
    const rows = [{}, ...times(2, { qos: "best-effort" })];
    const { lifetimeSeconds } = await replay(rows, { cluster, policy: packed });
    // The two share one core for 100 s, and then have one each for the other half of their work.
    expect(lifetimeSeconds.max).toBeCloseTo(150, 3);
    expect(lifetimeSeconds.mean).toBeCloseTo(400 / 3, 3);
  });
});

describe("memory", () => {
  const cluster = { nodes: 1, memory: 1000 };
  const grower = (idle) => ({
    memory: 1000,
    duration: 300,
    use: curve([0, 0, 100], [61, 0, 470, idle], [200, 0, 100]),
  });

  it("kills a sandbox at its own limit, which is not the platform's fault", async () => {
    const { losses } = await replay([{ memory: 100, use: curve([0, 1, 50], [70, 1, 200]) }]);
    expect(losses["own-oom"]).toBe(1);
  });

  it("lets the kernel kill when use jumps between samples", async () => {
    const { losses, resources } = await replay(times(3, grower(false)), {
      cluster,
      policy: packed,
    });
    expect(losses).toMatchObject({ "kernel-oom": 1, evicted: 0 });
    expect(resources.peakMemoryUsedGiB * 1024).toBeLessThanOrEqual(1000);
  });

  it("reclaims cold memory before it pauses", async () => {
    const costs = ideal({ container: { coldShare: 0.3 } });
    const { pressure } = await replay(times(2, grower(true)), {
      cluster,
      policy: { ...packed, pressure: { reclaimAt: 0.88 } },
      ...costs,
    });
    expect(pressure).toMatchObject({ reclaims: 1, pauses: 0 });
    expect(pressure.reclaimedGiB * 1024).toBe(141);
  });

  it("pauses an idle sandbox, and resumes it on its next call", async () => {
    const { pressure, sandboxes } = await replay(times(2, grower(true)), {
      cluster,
      policy: packed,
    });
    expect(pressure).toMatchObject({ pauses: 1, resumes: 1 });
    expect(sandboxes.completed).toBe(2);
  });

  it("evicts the lowest priority when nothing is idle", async () => {
    const rows = [{ project: "high", priority: 1 }, { project: "low" }].map((row) => ({
      ...grower(false),
      ...row,
    }));
    const { losses, projects } = await replay(
      rows,
      { cluster: { nodes: 1, memory: 970 }, policy: packed },
      "cluster.memory=1000",
      "policy.pressure.evictAt=0.93",
    );
    expect(losses.evicted).toBe(1);
    expect(projects.find(({ project }) => project === "low").completed).toBe(0);
  });

  it.each([
    { sharesLayers: true, usedMiB: 4 * 100 + 500 },
    { sharesLayers: false, usedMiB: 4 * 600 + 500 },
  ])("holds $usedMiB MiB with sharesLayers: $sharesLayers", async ({ sharesLayers, usedMiB }) => {
    const row = { backend: "microvm", image: "a", image_size: 1000, use: curve([0, 0, 100]) };
    const costs = ideal({
      microvm: { sharesLayers },
      layers: { readShare: 0.5, residentShare: 1 },
    });
    const { resources } = await replay(times(4, row), costs);
    expect(resources.peakMemoryUsedGiB * 1024).toBe(usedMiB);
  });

  it.each([
    { returnsFreePages: true, meanMiB: 300 },
    { returnsFreePages: false, meanMiB: 500 },
  ])(
    "holds a mean of $meanMiB MiB with returnsFreePages: $returnsFreePages",
    async ({ returnsFreePages, meanMiB }) => {
      const row = { backend: "microvm", duration: 200, use: curve([0, 0, 500], [100, 0, 100]) };
      const { resources } = await replay([row], ideal({ microvm: { returnsFreePages } }));
      expect(resources.meanMemoryUsedGiB * 1024).toBeCloseTo(meanMiB, 6);
    },
  );
});

describe("layers", () => {
  const image = (name, arrival = 0) => ({ arrival, duration: 10, image: name, image_size: 1000 });
  const loading = (mode, costs = {}, layers = {}) =>
    ideal({
      networkBandwidth: "100MiB/s",
      ...costs,
      layers: { loading: mode, metadataShare: 0.01, readShare: 0.1, ...layers },
    });

  it.each([
    { mode: "cached", startSeconds: 0, endSeconds: 10, fetchedMiB: 0 },
    { mode: "on-demand", startSeconds: 0.1, endSeconds: 11.1, fetchedMiB: 110 },
    { mode: "full-pull", startSeconds: 10, endSeconds: 20, fetchedMiB: 1000 },
  ])(
    "$mode: two sandboxes share one fetch",
    async ({ mode, startSeconds, endSeconds, fetchedMiB }) => {
      const result = await replay(times(2, image("a")), loading(mode));
      expect(result.startLatencySeconds.mean).toBeCloseTo(startSeconds, 5);
      expect(result.simulatedSeconds).toBeCloseTo(endSeconds, 5);
      expect(result.layers.fetchedGiB * 1024).toBeCloseTo(fetchedMiB, 5);
    },
  );

  it.each([
    { costs: {}, seconds: 10 },
    { costs: { diskBandwidth: "50MiB/s" }, seconds: 20 },
    { costs: { storageBandwidth: "50MiB/s" }, seconds: 40 },
  ])("two nodes wait $seconds s with $costs", async ({ costs, seconds }) => {
    const result = await replay([image("a"), image("b")], {
      ...loading("full-pull", costs),
      cluster: { nodes: 2 },
    });
    expect(result.startLatencySeconds.max).toBeCloseTo(seconds, 5);
  });

  it("evicts the layer used longest ago from a full cache", async () => {
    const rows = [..."abacab"].map((name, at) => image(name, 100 * at));
    const { layers } = await replay(rows, loading("full-pull", {}, { cache: 2000 }));
    expect(layers.fetchedGiB * 1024).toBeCloseTo(4000, 5);
    expect(layers.cacheHitShare).toBeCloseTo(2 / 6, 9);
  });
});

it("starts calls warm once the core has sized their pool", async () => {
  const rows = Array.from({ length: 100 }, (_, at) => ({
    arrival: at,
    duration: 0.5,
    backend: "fncall",
  }));
  const { fncall, startLatencySeconds } = await replay(rows, ideal({ fncall: { start: "300ms" } }));
  expect(fncall).toEqual({ coldStarts: 5, warmStarts: 95 });
  expect(startLatencySeconds.p50).toBe(0);
});

it("admits a trace's group whole or not at all", async () => {
  const rows = [{}, ...times(4, { arrival: 1, group: "g" }), { arrival: 2 }];
  const { sandboxes } = await replay(
    rows,
    { cluster: { nodes: 2, cpu: 2 } },
    "policy.queueTimeout=0s",
  );
  expect(sandboxes).toMatchObject({ completed: 2, rejected: 4 });
});

it("ends sandboxes by their TTLs", async () => {
  const rows = [{ duration: 1000 }, { duration: 400, use: curve([0, 1, 9], [100, 0, 9, true]) }];
  const { losses, lifetimeSeconds } = await replay(rows, { workload: { ttl: 500, idleTtl: 60 } });
  expect(losses.expired).toBe(2);
  expect(lifetimeSeconds.mean).toBe((500 + 160) / 2);
});

describe("failures", () => {
  it("loses a node's sandboxes, works round it, and uses it again after repair", async () => {
    const rows = [0, 200, 1000].flatMap((arrival) => times(4, { arrival }));
    const failures = { nodeRepair: 500, planned: [{ at: 50, nodes: 1 }] };
    const result = await replay(
      rows,
      { cluster: { nodes: 2, cpu: 2 }, failures },
      "policy.queueTimeout=0s",
    );
    expect(result.sandboxes).toMatchObject({ lost: 2, rejected: 2, completed: 8 });
  });

  it("starts each waiting sandbox once when its placer dies", async () => {
    const failures = { planned: [{ at: 50, placers: 2 }] };
    const result = await replay(times(6), { cluster: { nodes: 1, cpu: 2, placers: 2 }, failures });
    expect(result.failures.placers).toBe(2);
    expect(result.sandboxes).toMatchObject({ started: 6, completed: 6 });
  });

  it("fails the given share of starts", async () => {
    const { losses } = await replay(
      times(2000, { cpu: 0.01, memory: 1 }),
      ideal({ container: { startFailureShare: 0.25 } }),
    );
    expectWithin(losses.failed, 500, 0.15);
  });
});
