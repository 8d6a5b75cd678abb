import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { expect, it } from "vitest";
import * as lab from "../../src/lab/experiment/index.ts";
import { perform } from "../../src/lab/experiment/task.ts";
import { plan } from "../../src/lab/plan/plan.ts";
import { folderWith } from "../cli/bin.ts";

// Twelve sandboxes at once, and four to a node.
const scenario = `
cluster: { nodes: 3, cpu: 4, memory: 64GiB }
workload: { generator: { jobs: [{ count: 1, size: 12, inFlight: 100%, cpu: 1, memory: 1GiB, lifetime: 1m }], period: 10ms } }
policy: { overcommit: none, placement: { name: power-of-k, k: 8 }, queueTimeout: 1h }
costs: ideal
slo: { rejected: 0, jobCompletionP99Ratio: 1.1 }`;

async function run(text, folder = folderWith({ "s.yaml": scenario })) {
  writeFileSync(join(folder, "e.yaml"), `scenario: s.yaml\nseeds: 1\n${text}`);
  const sweep = await lab.planSweep(lab.readExperiment(join(folder, "e.yaml")));
  const outcomes = new Map();
  for (const { key, task, seed } of sweep.runs) {
    outcomes.set(key, { measurement: await perform(task, seed, folder, () => {}) });
  }
  const results = lab.tabulate(sweep, outcomes);
  const stored = readdirSync(join(folder, "runs")).map((it) => join(folder, "runs", it));
  return { folder, results, stored, values: results.runs.map((it) => it.values) };
}

it("finds the fewest nodes in few simulations, with figures from the answer", async () => {
  const { values, stored } = await run(`find: nodes\nstart: given
factors: { cluster.nodes: [2, 3, 4] }
metrics: [nodes, met, scenario.nodes, slo.met, simulations]`);
  expect(values).toEqual([
    [3, 1, 3, 1, 3],
    [3, 1, 3, 1, 3],
    [3, 1, 3, 1, 4],
  ]);
  expect(stored).toHaveLength(1);
});

it("finds the load that dsec plan does", async () => {
  const { values, folder } = await run(
    "find: load\nset: { cluster.nodes: 6 }\nmetrics: [load, sandboxes.requested]",
  );
  const options = { file: join(folder, "s.yaml"), set: ["cluster.nodes=6", "seed=1"] };
  expect(values).toEqual([
    [(await Effect.runPromise(plan({ ...options, find: "load" }))).load, 24],
  ]);
});

it("gives a search without an answer as a result", async () => {
  const { results } = await run(
    "find: nodes\nset: { cluster.memory: 512MiB }\nmetrics: [met, nodes]",
  );
  expect(results.runs).toMatchObject([
    { status: "done", values: [0, null], unmet: expect.stringContaining("unplaceable") },
  ]);
  expect(lab.renderExperiment(results)).toContain("Searches without an answer");
});

it("checks the job ratio against one stored unlimited run, and repeats a damaged one", async () => {
  const text = `metrics: [slo.met, slo.jobCompletionP99Ratio]
factors:
  arm:
    tight: { cluster.nodes: 1, policy.queueing: fifo, policy.pressure: none }
    roomy: { policy.placement: best-fit, policy.warmUp.period: 1s, policy.overcommit: { name: static, ratio: 1 } }`;
  const { values, stored, folder, results } = await run(text);
  expect(values).toEqual([
    [0, expect.closeTo(3, 0)],
    [1, expect.closeTo(1, 1)],
  ]);
  expect([stored.length, results.notes.join()]).toEqual([
    1,
    expect.not.stringContaining("not checked"),
  ]);

  const [file] = stored;
  const { ino } = statSync(file);
  expect((await run(text, folder)).values).toEqual(values);
  expect(statSync(file).ino).toBe(ino);
  writeFileSync(file, readFileSync(file, "utf8").replaceAll('"p99":', '"p99":1'));
  expect((await run(text, folder)).values).toEqual(values);
});

it("shares no unlimited run between workloads", async () => {
  const { stored } = await run(
    "metrics: [slo.met]\nfactors: { workload.generator.jobs.0.size: [2, 3] }",
  );
  expect(stored).toHaveLength(2);
});
