/** The models that are off by default, each on a case worked out in advance. */
import { describe, expect, it } from "vitest";
import { expectWithin, replay, run, times } from "./run.ts";

const policy = { placement: "power-of-k", overcommit: { name: "static", ratio: 100 } };
const ideal = (costs) => ({ name: "ideal", ...costs });
const steady = { setup: 0, test: 0, burstyShare: 0 };

/** Jobs of one burst each, on one node. */
function burst(jobs, { cluster = {}, workload = {}, ...value }) {
  const base = { count: 1, inFlight: 1, lifetime: 100, phases: steady, images: { bases: 0 } };
  const generator = { period: "10ms", jobs: jobs.map((job) => ({ ...base, ...job })) };
  return run({
    cluster: { nodes: 1, ...cluster },
    workload: { generator, ...workload },
    policy,
    ...value,
  });
}

describe("a sandbox's own writes", () => {
  const costs = ideal({ diskBandwidth: "10MiB/s", layers: { loading: "full-pull" } });
  const writing = (writes) => ({ policy, costs, workload: { files: { writes } } });

  it.each([
    { writes: 500, seconds: 100 },
    { writes: 2000, seconds: 200 },
  ])("take $seconds s for $writes MiB at 10 MiB/s", async ({ writes, seconds }) => {
    const { finishSeconds, resources, layers } = await replay([{ arrival: 7 }], writing(writes));
    expect(finishSeconds).toBeCloseTo(seconds, 3);
    expect(resources.diskWrittenGiB * 1024).toBeCloseTo(writes, 6);
    expect(layers.diskWrittenGiB).toBe(0);
  });

  it("share the disk with a pull", async () => {
    const rows = [{}, { arrival: 5, image: "a", image_size: 500 }];
    const result = await replay(rows, writing(1000));
    // The pull waits 5 s for the first slice of writes, and the disk is then never idle.
    expect(result.startLatencySeconds.max).toBeCloseTo(55, 3);
    expect(result.finishSeconds).toBeCloseTo(250, 3);
  });

  it("fall in tool calls, not in idle time", async () => {
    const use = [0, 100].map((at) => ({ at, cpu: 0, memory: 1, idle: at > 0 }));
    const { finishSeconds } = await replay([{ duration: 200, use }], writing(2000));
    expect(finishSeconds).toBeCloseTo(300, 3);
  });

  it.each(["phases", "calls"])("follow a job class's own figure in %s", async (detail) => {
    const jobs = [{ size: 2, files: { writes: 30 } }, { size: 1 }];
    const { resources } = await burst(jobs, { ...writing(7), detail });
    expect(resources.diskWrittenGiB * 1024).toBeCloseTo(67, 6);
  });
});

describe("unpacking at 100 MiB/s", () => {
  const unpacking = (layers, costs = {}) =>
    ideal({ ...costs, layers: { unpackSpeed: "100MiB/s", ...layers } });

  it("pulls two layers at once, and each only once", async () => {
    const rows = [..."abca"].map((image) => ({ image, image_size: 1000, cpu: 0.001 }));
    const costs = unpacking({ loading: "full-pull", pullsAtOnce: 2 });
    const { startLatencySeconds, layers, resources } = await replay(rows, { policy, costs });
    expect(startLatencySeconds.mean).toBeCloseTo((10 + 10 + 20 + 10) / 4, 3);
    expect(layers.fetchedGiB * 1024).toBeCloseTo(3000, 6);
    expect(resources.peakCpuDemandCores).toBeCloseTo(2, 2);
  });

  // The archive is pulled in 64 s. Then four sandboxes unpack 6,400 MiB each.
  it.each([
    { limit: "one thread each", cpu: 8, diskBandwidth: "1TiB/s", seconds: 64 + 64 },
    { limit: "the node's CPU", cpu: 2, diskBandwidth: "1TiB/s", seconds: 64 + 128 },
    { limit: "the disk", cpu: 8, diskBandwidth: "160MiB/s", seconds: 64 + 160 },
  ])("is limited by $limit under tar", async ({ cpu, diskBandwidth, seconds }) => {
    const images = { bases: 1, baseSize: 1, workspaces: 1, workspaceSize: 6400, workspaceShare: 1 };
    const costs = unpacking({ loading: "tar" }, { diskBandwidth });
    const result = await burst([{ size: 4, cpu: 1, images }], { cluster: { cpu }, costs });
    expectWithin(result.startLatencySeconds.max, seconds, 0.01);
    expect(result.layers.diskWrittenGiB * 1024).toBeCloseTo(1 + 5 * 6400, 6);
  });

  it("stops when its node fails", async () => {
    const { sandboxes, layers } = await replay(
      [{ image: "a", image_size: 6400 }, { arrival: 1000 }],
      {
        policy,
        costs: unpacking({ loading: "full-pull" }),
        failures: { planned: [{ at: 6, nodes: 1 }], nodeRepair: 60 },
      },
    );
    expect(sandboxes).toMatchObject({ lost: 1, completed: 1 });
    expect(layers.fetchedGiB * 1024).toBe(640);
  });
});

describe("a guest's page cache", () => {
  // It uses 100 MiB, reads 500 of which 100 stay hot, and writes 10 in each of its ten slices. The
  // host holds another 100 of the layer.
  const row = {
    backend: "microvm",
    image: "a",
    image_size: 1000,
    use: [{ at: 0, cpu: 0, memory: 100 }],
  };
  const cached = (microvm, files = { writes: 100 }) => ({
    policy,
    workload: { files },
    costs: ideal({
      layers: { readShare: 0.5, residentShare: 0.2 },
      microvm: { pageCache: true, sharesLayers: false, returnsFreePages: false, ...microvm },
    }),
  });

  it.each([
    { microvm: {}, peakMiB: 800, meanMiB: 755 },
    { microvm: { sharesLayers: true, layerMapShare: 0.02 }, peakMiB: 320, meanMiB: 275 },
    // 710, 720 and 730 MiB, and then 330 for seven slices.
    { microvm: { coldAfter: 30, returnsFreePages: true }, peakMiB: 730, meanMiB: 447 },
    // The host never hears of the pages that were dropped, but the guest uses them again.
    { microvm: { coldAfter: 30 }, peakMiB: 730, meanMiB: 727 },
  ])("peaks at $peakMiB MiB with $microvm", async ({ microvm, peakMiB, meanMiB }) => {
    const { resources } = await replay([row], cached(microvm));
    expect(resources.peakMemoryUsedGiB * 1024).toBe(peakMiB);
    expect(resources.memoryUsedGiBHours * 1024 * 3600).toBeCloseTo(100 * meanMiB, 3);
  });

  it("grows as the guest reads", async () => {
    const { resources } = await replay([row], cached({}, { readsOver: 50 }));
    expect(resources.meanMemoryUsedGiB * 1024).toBeCloseTo(200 + (1000 + 6 * 500) / 10, 6);
  });

  it("gives way at the sandbox's limit", async () => {
    const { resources, sandboxes } = await replay([{ ...row, memory: 300 }], cached({}));
    expect(resources.peakMemoryUsedGiB * 1024).toBe(300 + 100);
    expect(sandboxes.completed).toBe(1);
  });

  it.each([{ coldAfter: 30 }, { layerMapShare: 0.1 }])("is needed for %o", async (microvm) => {
    await expect(replay([row], { costs: ideal({ microvm }) })).rejects.toThrow(
      `${Object.keys(microvm)[0]}: needs pageCache: true`,
    );
  });
});

describe("hardware threads", () => {
  const onHundred = (rows, cpu) =>
    replay(rows, { cluster: { nodes: 1, cpu: 100 }, policy, costs: ideal({ cpu }) });
  const smt = { threadsPerCore: 2, siblingSlowdown: 0.4 };
  const shared = { sharedSlowdown: 0.3, sharedAbove: 0.25 };

  it.each([
    { cpu: {}, slowdown: 1 },
    { cpu: smt, slowdown: 1 + 0.4 * 0.5 },
    { cpu: { ...smt, qos: "core-scheduling" }, slowdown: 1 + 0.4 * 0.1 },
    { cpu: shared, slowdown: 1.1 },
    { cpu: { wakeSlowdown: 0.5, qos: "none" }, slowdown: 1 + 0.5 * 0.5 },
    { cpu: { wakeSlowdown: 0.5 }, slowdown: 1 },
    { cpu: { ...shared, sharedAbove: 0.6 }, slowdown: 1 },
    { cpu: { ...smt, ...shared, qos: "core-scheduling" }, slowdown: 1.04 * 1.1 },
  ])("slow 10 beside 40 best-effort ones by $slowdown with $cpu", async ({ cpu, slowdown }) => {
    const rows = [{ cpu: 10 }, { cpu: 40, qos: "best-effort", duration: 1000 }];
    const { slowdownByQos } = await onHundred(rows, cpu);
    expect(slowdownByQos.latencySensitive.mean).toBeCloseTo(slowdown, 4);
  });

  it("leave best-effort work only whole idle cores under core scheduling", async () => {
    const rows = [
      { cpu: 50, duration: 1000 },
      { cpu: 50, qos: "best-effort" },
    ];
    const { slowdownByQos } = await onHundred(rows, { ...smt, qos: "core-scheduling" });
    // A quarter of the cores has neither thread taken, and there both threads are busy.
    expect(slowdownByQos.bestEffort.mean).toBeCloseTo(2 * 1.4, 4);
  });

  it("are kept busy for longer by the work that they slow", async () => {
    const job = { size: 1, cpu: 100, use: { cpuMean: 0.5 }, phases: { ...steady, toolShare: 0.5 } };
    const costs = ideal({ cpu: { threadsPerCore: 2, siblingSlowdown: 1 } });
    const { slowdown } = await burst([job], { cluster: { cpu: 100 }, costs });
    // Tool calls take f = 1 + f / (1 + f) times as long, which is the golden ratio.
    expect(slowdown.mean).toBeCloseTo(0.5 + (1 + Math.sqrt(5)) / 4, 4);
  });

  it.each([
    { qos: "none", slowdown: 1.5 },
    { qos: "sched-idle", slowdown: 1 },
  ])("are shared past capacity at $slowdown under qos: $qos", async ({ qos, slowdown }) => {
    const rows = [{ cpu: 50 }, ...times(2, { cpu: 50, qos: "best-effort" })];
    const { slowdownByQos } = await onHundred(rows, { qos });
    expect(slowdownByQos.latencySensitive.mean).toBeCloseTo(slowdown, 4);
    expect(slowdownByQos.bestEffort.mean).toBeCloseTo(1.5, 4);
  });
});

it("says when the most sandboxes ran", async () => {
  const rows = [{ arrival: 10 }, { arrival: 40 }, { arrival: 500 }];
  expect((await replay(rows, { policy })).peakConcurrentAtSeconds).toBe(30);
});
