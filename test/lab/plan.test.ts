import * as Effect from "effect/Effect";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { plan } from "../../src/index.ts";
import { findEdge } from "../../src/lab/plan/search.ts";
import { formatPlan } from "../../src/lab/plan/text.ts";
import { dsec, folderWith } from "../cli/bin.ts";
import { replay, run, tempFile, times } from "../sim/run.ts";

const strict = { overcommit: "none", queueTimeout: "0s" };

/** Rows default to one core and 1 GiB for 100 s from time zero, on nodes of 4 cores and 16 GiB. */
function scenarioOf(rows, value = {}) {
  const filled = rows.map((row) => ({ arrival: 0, duration: 100, cpu: 1, memory: 1024, ...row }));
  const trace = tempFile("trace.jsonl", filled.map((row) => JSON.stringify(row)).join("\n"));
  return {
    ...{ costs: "ideal", slo: { rejected: 0 }, ...value },
    cluster: { cpu: 4, memory: "16GiB", ...value.cluster },
    policy: { ...strict, ...value.policy },
    workload: { trace, ...value.workload },
  };
}

const planWith = (options) => Effect.runPromise(plan(options));
const planRows = (rows, value, options) => planWith({ value: scenarioOf(rows, value), ...options });
const largestRun = ({ runs }) => Math.max(...runs.map((it) => it.nodes));

it("ends on a position that met, above one that missed, however uneven the SLO", async () => {
  const answers = fc.array(fc.boolean(), { minLength: 1, maxLength: 60 });
  await fc.assert(
    fc.asyncProperty(answers, fc.nat(70), async (meets, guess) => {
      const tried = new Set();
      const edge = await findEdge({
        ...{ least: 0, most: meets.length - 1, guess, firstStep: 1, maxStep: () => 9 },
        meets: async (at) => tried.add(at) && meets[at],
      });
      const below = (edge ?? meets.length) - 1;
      expect(edge === null || (tried.has(edge) && meets[edge])).toBe(true);
      expect(below < 0 || (tried.has(below) && !meets[below])).toBe(true);
    }),
  );
});

describe("the clairvoyant bound", () => {
  const slo = { rejected: 0, killed: 0, startLatencyP99: "30s" };
  const roomy = { cluster: { cpu: 1000, memory: "1TiB", maxSandboxes: 50 }, slo };
  const patient = { policy: { queueTimeout: "1h" } };

  it("excuses the largest hundredth, and lies at or under the answer", async () => {
    const rows = [...times(198, { disk: 100 }), ...times(2, { disk: 1000 })];
    const value = { ...roomy, ...patient, cluster: { ...roomy.cluster, disk: 2000 } };
    const answer = await planRows(rows, value);
    expect(answer.bound).toEqual({ nodes: (198 * 100) / 2000, resource: "disk" });
    expect(answer.nodes).toBeGreaterThanOrEqual(10);
    expect(formatPlan(answer)).toContain("needs at least 10 nodes, for disk");
  });

  it("leaves out those that could still be waiting for their start", async () => {
    const rows = [...times(100), ...times(300, { arrival: 50, duration: 10 })];
    const { bound } = await planRows(rows, { ...roomy, ...patient });
    expect(bound).toEqual({ nodes: (100 - 4) / 50, resource: "slots" });
  });

  it("gives each job's CPU time the span that the SLO allows", async () => {
    const rows = [...times(40, { job: "a" }), ...times(40, { job: "b", arrival: 50 })];
    const { bound } = await planRows(rows, {
      cluster: { memory: "1TiB" },
      policy: { overcommit: { name: "static", ratio: 100 } },
      slo: { ...slo, jobCompletionP99Ratio: 1.5 },
    });
    // 8,000 core-seconds between 0 s and 50 + 150 s, on nodes of 4 cores.
    expect(bound).toEqual({ nodes: expect.closeTo(8000 / 200 / 4, 1), resource: "cpu" });
  });

  it("counts no burst of memory that a later start would move", async () => {
    const rows = times(100, { memory: 4096, use: "0 0.1 100|50 0.1 4000|51 0.1 100" });
    const { bound } = await planRows(rows, { cluster: { cpu: 1000 }, slo, ...patient });
    expect(bound.nodes).toBeLessThanOrEqual((99 * 100) / 16_384);
  });

  it("is absent if the SLO lets requests wait without end", async () => {
    expect((await planRows(times(10))).bound).toBeNull();
  });
});

describe("the fewest nodes", () => {
  it.each([
    [times(41), {}, 11, ["cpu"]],
    [times(10, { memory: 6144 }), {}, 5, ["memory"]],
    [times(10, { cpu: 3 }), {}, 10, ["cpu"]],
    [times(10), { maxSandboxes: 3 }, 4, ["slots"]],
    [times(5, { gpus: 1 }), { gpus: 2 }, 3, ["gpus"]],
    [times(6, { disk: 600 }), { disk: 1000 }, 6, ["disk"]],
    [times(9, { memory: 4096 }), {}, 3, ["cpu", "memory"]],
    [[...times(8), ...times(8, { arrival: 100 })], {}, 2, ["cpu"]],
    [times(40, { cpu: 3, group: "all" }), {}, 40, ["cpu"]],
  ])("is worked out by hand: case %#", async (rows, cluster, nodes, resources) => {
    expect(await planRows(rows, { cluster })).toMatchObject({
      ...{ met: true, nodes, exact: true, binding: { resources } },
      missed: { nodes: nodes - 1, met: false },
      margin: { holdsWithOneFewer: false, nodes: nodes + 1 },
    });
  });

  it.each([1, 2, 3, 4])(
    "equals a scan of every size, with uneven requests: seed %i",
    async (seed) => {
      const rows = times(60).map((_, at) => ({ arrival: 3 * at, cpu: 1 + ((at * at + seed) % 4) }));
      const value = scenarioOf(rows, { seed, policy: { placement: "random" } });
      let least = 1;
      while ((await run(value, `cluster.nodes=${least}`)).sandboxes.rejected > 0) least++;
      expect((await planWith({ value })).nodes).toBe(least);
    },
  );

  it("agrees with Erlang B", async () => {
    // Under a load of 7, ten slots turn away 7.9% and eleven 4.8%.
    const job = { count: 5000, size: 1, lifetime: { mean: "1s" }, cpu: 1, images: { bases: 0 } };
    const generator = { period: 5000 / 7, sampling: "poisson", jobs: [job] };
    const value = { costs: "ideal", cluster: { cpu: 1 }, policy: strict, workload: { generator } };
    const result = await planWith({ value, set: ["slo.rejected=315"] });
    expect(result).toMatchObject({ nodes: 11, exact: false, binding: { resource: "cpu" } });
  });

  it("needs every seed to meet the SLO", async () => {
    const workload = { resample: { sandboxes: 300, over: "50m" } };
    const { nodes, seeds } = await planRows([{}], { cluster: { cpu: 1 }, workload }, { seeds: 4 });
    const peaks = [];
    for (const seed of [1, 2, 3, 4]) {
      peaks.push((await run(scenarioOf([{}], { workload, seed }))).peakConcurrent);
    }
    expect(new Set(peaks).size).toBeGreaterThan(1);
    expect(seeds.map((it) => it.nodes)).toEqual(peaks);
    expect(nodes).toBe(Math.max(...peaks));
  });

  it("scales pools, and prices each", async () => {
    const pools = [{ nodes: 3 }, { name: "gpu", nodes: 1, gpus: 1, pricePerHour: 10 }];
    const rows = times(3, { gpus: 1, duration: 7200 });
    const { nodes, cost, binding } = await planRows(rows, { cluster: { pools, pricePerHour: 2 } });
    // Of 10 nodes, 7.5 rounds to 8 without a GPU.
    expect(nodes).toBe(11);
    expect(binding.resource).toBe("gpus");
    expect(cost).toMatchObject({ hours: 2, nodeHours: 22, money: 2 * (8 * 2 + 3 * 10) });
  });

  it("names the start rate", async () => {
    const costs = { name: "ideal", container: { startsPerSecond: 1 } };
    const result = await planRows(times(40, { cpu: 0.01, memory: 1 }), {
      ...{ costs, policy: { placement: "round-robin" } },
      slo: { rejected: 0, startLatencyP99: "10.5s" },
    });
    expect(result).toMatchObject({ nodes: 4, binding: { resources: ["start-rate"] } });
  });

  it("names the layers' bandwidth", async () => {
    const costs = { name: "ideal", networkBandwidth: "1GiB/s", layers: { loading: "full-pull" } };
    const rows = times(12).map((_, at) => ({ cpu: 0.1, image: `image-${at}` }));
    const result = await planRows(rows, {
      ...{ costs, policy: { placement: "round-robin" } },
      slo: { rejected: 0, startLatencyP99: "4.5s" },
    });
    expect(result).toMatchObject({ nodes: 3, binding: { resources: ["layer-bandwidth"] } });
  });

  it("goes on while a wait for room stays as long, and ends when it vanishes", async () => {
    // Each needs its own node of the small pool. With 7, 14 or 28 nodes, some wait for 99 s.
    const pools = [{ nodes: 3, backends: ["vm"] }, { nodes: 1 }];
    const value = { cluster: { pools }, policy: { queueTimeout: "100s" } };
    const slo = { startLatencyP99: "1s" };
    const result = await planRows(times(12, { cpu: 2.1, duration: 99 }), { ...value, slo });
    expect(result).toMatchObject({ met: true, nodes: 47 });
  });

  it("covers a planned failure", async () => {
    const failures = { planned: [{ at: "1s", nodes: 2 }] };
    const rows = times(8, { arrival: 200 });
    expect(await planRows(rows, { failures })).toMatchObject({ nodes: 4, exact: false });
  });

  it("has nothing that binds at one node, and states its default SLO", async () => {
    const result = await planRows([{}], { slo: {} });
    expect(result).toMatchObject({ nodes: 1, binding: null, missed: null, margin: { nodes: 2 } });
    expect(result.notes[0]).toContain("no slo");
  });

  it("uses the caller's policies", async () => {
    const policies = { overcommit: { cpu: { name: "twice", ratio: 2 } } };
    expect(await planRows(times(16), {}, { policies })).toMatchObject({ nodes: 2, exact: false });
  });
});

describe("no size", () => {
  const slowStart = { costs: "default", slo: { startLatencyP99: "100ms" } };
  const failing = {
    failures: { planned: [{ at: "50s", nodes: 1 }] },
    slo: { rejected: 0, lost: 0 },
  };
  it.each([
    ["1 request is unplaceable", [{}, { cpu: 5 }], {}],
    ["1 request is unplaceable", [{}, { cpu: 1e5 }], { cluster: { nodes: 2 } }],
    ["1 request is unplaceable", [{ gpus: 1 }], {}],
    ["a project's quota", times(5), { policy: { projects: { default: { sandboxes: 4 } } } }],
    ["below the cost of a start", times(5), slowStart],
    ["loses its sandboxes", times(8), failing],
    [
      "hardly helped",
      [{ image: "big" }],
      {
        costs: { name: "ideal", networkBandwidth: "1MiB/s", layers: { loading: "full-pull" } },
        slo: { startLatencyP99: "1s" },
      },
    ],
  ])("says %s, after a few small runs", async (reason, rows, value) => {
    const result = await planRows(rows, value);
    expect(result).toMatchObject({ met: false, nodes: null, cost: null });
    expect(result.reason).toContain(reason);
    expect(result.runs.length).toBeLessThan(8);
    expect(largestRun(result)).toBeLessThan(20);
  });
});

describe("a node list", () => {
  const rows = ["a,4000,16384,0,", "b,4000,16384,0,", "c,4000,16384,0,", "d,4000,16384,2,T4"];
  const nodeList = () =>
    tempFile("nodes.csv", ["sn,cpu_milli,memory_mib,gpu,model", ...rows].join("\n"));

  // One node in four has two GPUs, and 11 is the first size that rounds to three of them.
  it.each([undefined, 1])("keeps its proportions, from cluster.nodes %s", async (nodes) => {
    const cluster = { nodeList: nodeList(), ...(nodes && { nodes }) };
    const result = await planRows(times(6, { gpus: 1 }), { cluster });
    expect(result).toMatchObject({ nodes: 11, binding: { resource: "gpus" } });
    expect(result.cost.pools.map((it) => it.nodes)).toEqual([8, 3]);
  });

  it("says when none of its nodes suits", async () => {
    const result = await planRows(times(2, { gpus: 4 }), { cluster: { nodeList: nodeList() } });
    expect(result).toMatchObject({ met: false, reason: expect.stringContaining("unplaceable") });
  });
});

it("plans with the policies of policy.module", async () => {
  const module = tempFile(
    "twice.ts",
    'export const overcommit = { cpu: { name: "twice", ratio: 2 } };',
  );
  const result = await planRows(times(40), { policy: { module } });
  expect(result).toMatchObject({ nodes: 5, exact: false, missed: { nodes: 4 } });
});

describe("the most load", () => {
  const cluster = { nodes: 10 };

  it("scales a generator's jobs, and gives settings that repeat the run", async () => {
    const job = { count: 1, size: 16, inFlight: 1, group: 1, cpu: 1, memory: 1 };
    const value = { ...scenarioOf([], { cluster }), workload: { generator: { jobs: [job] } } };
    const result = await planWith({ value, find: "load" });
    expect(result).toMatchObject({
      nodes: 10,
      binding: { resource: "cpu" },
      margin: { nodes: 11 },
    });
    expect(Math.round(16 * result.load)).toBe(40);
    expect((await run(value, ...result.set)).sandboxes).toMatchObject({
      completed: 40,
      rejected: 0,
    });
  });

  it("scales a resampled trace down", async () => {
    const workload = { resample: { sandboxes: 200, concurrent: 80 } };
    const { load } = await planRows([{}], { cluster, workload }, { find: "load" });
    expect(Math.round(80 * load)).toBe(40);
  });

  it("refuses a replayed trace", async () => {
    await expect(planRows([{}], {}, { find: "load" })).rejects.toThrow("add workload.resample");
  });
});

describe("the SLO", () => {
  it("counts the platform's kills, and not a task's own", async () => {
    const slo = { platformKillShare: "1%" };
    const failed = await replay(times(4), { slo }, "costs.container.startFailureShare=1");
    expect(failed.slo).toMatchObject([{ measured: 1, met: false }]);
    const job = { count: 1, size: 8, lifetime: "1h" };
    const expired = await run({ slo, workload: { ttl: "1s", generator: { jobs: [job] } } });
    expect(expired).toMatchObject({ sandboxes: { killed: 8 }, slo: [{ measured: 0, met: true }] });
  });

  it("keeps work off the cloud", async () => {
    const cluster = { pools: [{ nodes: 9, cloud: true }], nodes: 1 };
    const value = { cluster, policy: { cloudThreshold: 1 } };
    expect((await planRows(times(12), value)).nodes).toBe(1);
    expect((await planRows(times(12), { ...value, slo: { cloudStarts: 0 } })).nodes).toBe(3);
  });

  it("compares job completion with an unlimited cluster's, which a single run cannot", async () => {
    const rows = times(24, { job: "a" });
    const value = { policy: { queueTimeout: "1h" }, slo: { jobCompletionP99Ratio: 2.1 } };
    const { nodes, slo, notes } = await planRows(rows, value);
    expect(nodes).toBe(3);
    expect(slo[0].measured).toBeCloseTo(2, 1);
    expect(notes.join()).not.toContain("not checked");
    expect((await run(scenarioOf(rows, value))).notes.join()).toContain("not checked");
    await expect(planRows([{}], value)).rejects.toThrow("needs a job column");
  });
});

it("keeps a scenario's names from steering the terminal", async () => {
  const text = formatPlan(await planRows(times(5), { name: "a\x1b[2J" }));
  expect(text).toContain("a\\u001b[2J: the SLO is met with 2 nodes");
});

it("says how large the nodes of its answer are", async () => {
  const answer = await planRows(times(5), { cluster: { cpu: 4, memory: "8GiB" } });
  expect(answer.capacity).toEqual({ cpuCores: 8, memoryGiB: 16 });
  expect(formatPlan(answer)).toContain("8 cores and 16 GiB in all, or 4 cores and 8 GiB a node");
});

it("names both resources where neither is enough alone", async () => {
  const rows = times(3).map((it) => ({ ...it, cpu: 4, memory: "8GiB" }));
  const answer = await planRows(rows, { cluster: { cpu: 4, memory: "8GiB" } });
  expect(formatPlan(answer)).toMatch(/^Bound by +CPU and memory$/m);
});

it("is a command, whose exit code tells an answer from none and from bad input", async () => {
  const folder = folderWith({
    "s.yaml": `cluster: { cpu: 4 }\ncosts: ideal\npolicy: ${JSON.stringify(strict)}\n`,
    "t.csv": "arrival,duration,cpu,memory\n0,9,3,1\n1,9,3,1\n",
  });
  const command = (...args) => dsec(folder, "plan", "s.yaml", "--trace", "t.csv", ...args);
  const [met, unmet, bad] = await Promise.all([
    command("--json"),
    command("--json", "--set", "cluster.cpu=2"),
    command("--seeds", "0"),
  ]);
  expect([met.code, unmet.code, bad.code]).toEqual([0, 1, 2]);
  expect(JSON.parse(met.out).nodes).toBe(2);
  expect(JSON.parse(unmet.out).nodes).toBeNull();
  expect(unmet.err).toContain("unplaceable");
});
