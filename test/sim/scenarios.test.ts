import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { expectWithin, run, runFile, runWith } from "./run.ts";

const small = (job = {}) => ({
  cluster: { nodes: 4, cpu: 16, memory: "64GiB", placers: 2 },
  workload: {
    generator: {
      period: "10m",
      jobs: [
        {
          count: 4,
          size: 400,
          cpu: 1,
          memory: "1GiB",
          lifetime: { median: "5m", sigma: 0.5 },
          ...job,
        },
      ],
    },
  },
  policy: { queueTimeout: "1d" },
});

describe("determinism", () => {
  it("gives the same result for the same seed, and another for another", async () => {
    const measured = { wallSeconds: 0, peakRssMiB: 0 };
    const [first, again, other] = await Promise.all(
      [1, 1, 2].map((seed) => runFile("mixed", `seed=${seed}`)),
    );
    expect({ ...again, ...measured }).toEqual({ ...first, ...measured });
    expect(other.decisionDigest).not.toBe(first.decisionDigest);
  });

  it("shows two policies the same workload", async () => {
    const roomy = ["costs=ideal", "cluster.cpu=1000"];
    const a = await run(small(), ...roomy, "policy.placement=random");
    const b = await run(small(), ...roomy, "policy.placement=best-fit", "policy.overcommit=none");
    expect(a.decisionDigest).not.toBe(b.decisionDigest);
    expect(a.lifetimeSeconds.p99).toBe(b.lifetimeSeconds.p99);
    expect(a.lifetimeSeconds.mean).toBeCloseTo(b.lifetimeSeconds.mean, 6);
  });
});

describe("phases against calls", () => {
  const contended = { use: { cpuMean: "15%", cpuPeak: "100%" } };
  it.each([
    { name: "with CPU to spare", job: {}, set: [], leastSlowdown: 1 },
    {
      name: "under contention",
      job: contended,
      set: ["policy.overcommit={name: static, ratio: 50}"],
      leastSlowdown: 1.3,
    },
  ])("agree within 5% $name", async ({ job, set, leastSlowdown }) => {
    const phases = await run(small(job), ...set);
    const calls = await run(small(job), ...set, "detail=calls");
    expect(calls.events).toBeGreaterThan(3 * phases.events);
    expect(calls.slowdown.mean).toBeGreaterThanOrEqual(leastSlowdown);
    expectWithin(phases.resources.peakMemoryUsedGiB, calls.resources.peakMemoryUsedGiB, 0.05);
    expectWithin(phases.jobCompletionSeconds.mean, calls.jobCompletionSeconds.mean, 0.05);
    expectWithin(phases.lifetimeSeconds.mean, calls.lifetimeSeconds.mean, 0.05);
  });
});

describe("the generator", () => {
  const roomy = [
    "costs=ideal",
    "cluster.cpu=10000",
    "cluster.memory=10TiB",
    "policy.overcommit=none",
  ];

  it("keeps a job's first burst in flight until the job runs out", async () => {
    const result = await run(
      small({ count: 1, size: 800, inFlight: "25%", lifetime: 100 }),
      ...roomy,
    );
    expect(result.peakConcurrent).toBe(200);
    expect(result.jobCompletionSeconds.max).toBeCloseTo(400, 1);
  });

  it("gives each rollout the mean use that was drawn", async () => {
    const use = { cpuMean: "10%", cpuPeak: "50%", memoryMean: "20%", memoryPeak: "40%" };
    const { resources, meanConcurrent } = await run(small({ use }), ...roomy);
    expectWithin(resources.meanMemoryUsedGiB / meanConcurrent, 0.2, 0.01);
  });

  it("gives the paper's lifetimes on a hundredth of the day", async () => {
    const jobs = "workload.generator.jobs";
    const set = [
      `${jobs}.0.count=9`,
      `${jobs}.1.count=4`,
      "cluster.nodes=10",
      "trainers.preemptEvery=null",
    ];
    const { lifetimeSeconds } = await runFile("dsec-day", ...set);
    expectWithin(lifetimeSeconds.p50 / 60, 17.4, 0.1);
    expectWithin(lifetimeSeconds.p99 / 60, 231.5, 0.1);
  });
});

describe("the small scenarios show what their comments promise", () => {
  it("burst: loading on demand beats a full pull, and tar writes the most", async () => {
    const modes = ["cached", "on-demand", "full-pull", "tar"];
    const [cached, lazy, full, tar] = await Promise.all(
      modes.map((it) => runFile("burst", `costs.layers.loading=${it}`)),
    );
    expect(cached.layers.fetchedGiB).toBe(0);
    expect(lazy.startLatencySeconds.mean).toBeLessThan(full.startLatencySeconds.mean);
    expect(lazy.layers.diskWrittenGiB).toBeLessThan(full.layers.diskWrittenGiB / 5);
    expect(tar.layers.diskWrittenGiB).toBeGreaterThan(tar.layers.fetchedGiB);
  });

  it("burst: layer locality fetches less", async () => {
    const [plain, local] = await Promise.all(
      ["power-of-k", "layer-locality"].map((it) => runFile("burst", `policy.placement=${it}`)),
    );
    expect(local.layers.fetchedGiB).toBeLessThan(0.8 * plain.layers.fetchedGiB);
  });

  it("overcommit: the predictor packs within a fifth of a well-chosen ratio", async () => {
    const learned = await runFile("overcommit");
    const none = await runFile("overcommit", "policy.overcommit=none");
    const chosen = await runFile("overcommit", "policy.overcommit={name: static, ratio: 40}");
    expect(learned.slo.map(({ met }) => met)).toEqual([true, true]);
    expect(learned.peakConcurrent).toBeGreaterThan(4 * none.peakConcurrent);
    expect(learned.peakConcurrent).toBeGreaterThan(0.8 * chosen.peakConcurrent);
  });

  it("preemption: a pause saves the work that a restart or an idle TTL throws away", async () => {
    const [pause, restart, keep] = await Promise.all(
      ["pause", "restart", "keep"].map((it) => runFile("preemption", `trainers.onPreempt=${it}`)),
    );
    expect(pause.sandboxes).toMatchObject({ completed: 24_000, killed: 0 });
    expect(pause.pressure.resumes).toBe(pause.pressure.pauses);
    expect(pause.trainers.idleGpuHours.resume).toBeGreaterThan(0);
    expect(restart.sandboxes.completed).toBe(24_000);
    expect(restart.losses.preempted).toBeGreaterThan(1000);
    expect(restart.trainers.idleGpuHours.redo).toBeGreaterThan(
      10 * pause.trainers.idleGpuHours.resume,
    );
    expect(keep.losses.expired).toBeGreaterThan(1000);
  });

  it("mixed: every backend runs, the quota holds and the cloud takes overflow", async () => {
    const result = await runFile("mixed");
    expect(result.sandboxes.rejected).toBe(0);
    expect(result.projects.filter(({ completed }) => completed > 0)).toHaveLength(5);
    expect(
      result.projects.find(({ project }) => project === "eval").peakConcurrent,
    ).toBeLessThanOrEqual(1000);
    expect(result.placement.cloudStarts).toBeGreaterThan(0);
    expect(result.fncall.warmStarts).toBeGreaterThan(result.fncall.coldStarts);
    expect(result.failures).toEqual({ nodes: 1, placers: 1 });
  });
});

it("runs a user's own policy in place of the scenario's", async () => {
  const placement = { name: "first", sampleSize: Infinity, score: (node) => node.id };
  const value = { ...small({ count: 1, size: 8 }), costs: "ideal" };
  const result = await runWith({ value, policies: { placement } });
  expect(result.scenario.placement).toBe("first");
  expect(result.nodes.map(({ started }) => started)).toEqual([8, 0, 0, 0]);
});

it("ends every sandbox however the models combine", async () => {
  // A run itself fails if it ends with any resource still counted.
  const oneOf = (path, ...values) => fc.constantFrom(...values.map((value) => `${path}=${value}`));
  const job = "workload.generator.jobs.0";
  const settings = fc.tuple(
    fc.nat(1000).map((seed) => `seed=${seed}`),
    oneOf("detail", "phases", "calls"),
    oneOf(
      "costs",
      "ideal",
      "default",
      "{reportDelay: 50s}",
      "{messageDelay: 400ms, storeDelay: 400ms}",
      "{faultBandwidth: 20MiB/s, pageReuse: 2s, freshReports: true, reportGap: 200ms}",
    ),
    oneOf("costs.layers.loading", "on-demand", "full-pull", "tar"),
    oneOf("costs.layers.unpackSpeed", null, "200MiB/s"),
    oneOf("costs.microvm", "{}", "{pageCache: true, sharesLayers: false, coldAfter: 20s}"),
    oneOf("costs.cpu", "{}", "{qos: none}", "{threadsPerCore: 2, qos: core-scheduling}"),
    oneOf("workload.files.writes", 0, "2GiB"),
    oneOf(`${job}.bestEffortShare`, 0, 0.5),
    oneOf(`${job}.backend`, "container", "microvm", "fncall", "vm"),
    oneOf(`${job}.wholeGroups`, true, false),
    oneOf("policy.overcommit", "none", "max", "{name: static, ratio: 30}"),
    oneOf("policy.placement", "power-of-k", "best-fit", "layer-locality"),
    oneOf("policy.queueTimeout", "0s", "1m", "1h"),
    oneOf("policy.projects", "{}", "{default: {sandboxes: 40}}"),
    oneOf("policy.pauseLimit", "30s", "1h"),
    oneOf("workload.idleTtl", "0s", "20s"),
    oneOf(
      "failures",
      "{}",
      "{nodeEvery: 10m, nodeRepair: 20s, placerEvery: 1m}",
      "{nodeEvery: 20m, nodeRepair: 5m}",
    ),
    oneOf(
      "trainers",
      "{}",
      ...["pause", "keep", "restart"].map(
        (it) => `{preemptEvery: 5m, awayFor: 1m, onPreempt: ${it}}`,
      ),
    ),
  );
  const value = small({
    count: 3,
    size: 80,
    lifetime: { mean: "2m" },
    use: { memoryMean: "30%", memoryPeak: "90%" },
  });
  const property = fc.asyncProperty(settings, async (set) => {
    const result = await run(value, "cluster.memory=8GiB", "workload.generator.period=2m", ...set);
    expect(result.sandboxes.requested - result.losses.preempted).toBe(240);
    expect(result.jobs).toBe(3);
  });
  await fc.assert(property, {
    seed: Number(process.env.DSEC_SEED ?? 1),
    numRuns: Number(process.env.DSEC_RUNS ?? 150),
  });
});
