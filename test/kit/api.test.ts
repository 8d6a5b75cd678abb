import { existsSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { parse } from "yaml";
import * as kit from "../../src/lab/kit/index.ts";
import { warningsOn } from "../../src/lab/kit/text.ts";
import { folderWith } from "../cli/bin.ts";
import { broken } from "./policies.ts";
import { moduleOf, sizeOf } from "./rig.ts";

const { checkPolicy, checkScenario, clusters, faults, scenarios, testPolicy, workloads } = kit;
const small = { cluster: { nodes: 2 }, workload: { generator: { jobs: [{ count: 1, size: 3 }] } } };
const withModule = (source) => ({ ...small, policy: { module: moduleOf(source) } });

it("keeps generated scenarios within their bounds", () => {
  const bounded = scenarios({
    cluster: clusters({ maxNodes: 2, maxPlacers: 1 }),
    workload: workloads({ maxSandboxes: 7 }),
    faults: faults({ maxCrashes: 0 }),
  });
  const values = fc.sample(bounded, { seed: 1, numRuns: 300 });
  expect(Math.max(...values.map((it) => sizeOf(it).nodes))).toBe(2);
  expect(Math.max(...values.map((it) => sizeOf(it).sandboxes))).toBe(7);
  expect(values.filter((it) => it.failures ?? it.cluster.placers)).toEqual([]);
  expect(() => clusters({ maxNodes: 0 })).toThrow("maxNodes: expected a whole number from 1");
});

it("tells a user's invariant of each start and end, and takes a throw for a violation", async () => {
  const heard = [];
  const watch = () => ({
    started: () => heard.push("started"),
    ended: (_, outcome) => heard.push(outcome),
    finished: (result) => expect(result.sandboxes.completed).toBe(4),
  });
  const { violation } = await checkScenario({
    value: small,
    invariants: [{ name: "four", watch }],
  });
  expect(heard.sort().join()).toBe("started,started,started,stopped,stopped,stopped");
  expect(violation).toMatchObject({ invariant: "four", message: expect.stringContaining("3") });
});

it("checks the invariants that a module exports, unless they are skipped", async () => {
  const value = withModule(`
    export const placement = { name: "last", sampleSize: Infinity, score: (node) => -node.id };
    export const invariants = [
      { name: "first-node", watch: (run) => ({ started: ({ node }) => node.id && run.fail("no") }) },
    ];`);
  expect((await checkScenario({ value })).violation.invariant).toBe("first-node");
  expect((await checkScenario({ value, skip: ["first-node"] })).result.sandboxes.completed).toBe(3);
});

const anyPlacement = `{ name: "x", sampleSize: 1, score: () => 0 }`;
const failing = `[{ name: "no", watch: (run) => ({ started: () => run.fail("no") }) }]`;

it("finds invariants in a default export, and refuses a misspelt one", async () => {
  const check = (source) => checkScenario({ value: withModule(source) });
  const found = await check(
    `export default { placement: ${anyPlacement}, invariants: ${failing} };`,
  );
  expect(found.violation.invariant).toBe("no");
  await expect(
    check(`export const placement = ${anyPlacement}, invariant = ${failing};`),
  ).rejects.toThrow("invariant: unknown name; did you mean invariants?");
});

const reject = () => Promise.reject(new Error("late"));
it.each([
  ["unknown method start; did you mean started?", () => ({ start() {}, ended() {} })],
  [
    "unknown method onEnded; did you mean ended?",
    () =>
      new (class {
        onEnded() {}
      })(),
  ],
  ["watch must return an object with any of started", () => undefined],
  ["watch must not be async", reject],
  ["started must not be async", () => ({ started: reject })],
])("refuses an invariant that could not fail: %s", async (message, watch) => {
  await expect(
    checkScenario({ value: small, invariants: [{ name: "mine", watch }] }),
  ).rejects.toMatchObject({
    _tag: "InputError",
    message: expect.stringContaining(`invariant mine: ${message}`),
  });
});

it("gives each copy of a module its own copy of an ES module that it imports", async () => {
  const folder = folderWith({
    "turn.mjs": "export const state = { turn: 0 };",
    "mine.mjs": `import { state } from "./turn.mjs";
      export const placement = { name: "x", sampleSize: Infinity,
        score: (node) => (node.id + state.turn) % 4, picked: () => void state.turn++ };`,
  });
  const value = { ...small, policy: { module: join(folder, "mine.mjs") } };
  const set = [
    "cluster.nodes=4",
    "workload.generator={ period: 1s, jobs: [{ count: 20, size: 1 }] }",
  ];
  const { violation } = await checkScenario({ value, set });
  expect(violation.invariant).toBe("restorable");
  expect((await checkScenario({ value, set })).violation).toEqual(violation);
});

it.each([
  ["Number(a.order > b.order)", [expect.stringContaining("orders nothing")]],
  ["a.order - b.order", []],
  ["0", []],
])("warns of a comparator only if it is never negative: %s", async (answer, warnings) => {
  const job = (project) => ({ count: 1, size: 3, lifetime: "10s", projects: [project] });
  const rivals = fc.constant({
    cluster: { nodes: 1, maxSandboxes: 1 },
    workload: { generator: { period: "1s", jobs: [job("a"), job("b")] } },
  });
  const module = moduleOf(`export const queueing = { name: "q", compare: (a, b) => ${answer} };`);
  const check = await checkPolicy({ module, runs: 1, scenarios: rivals });
  expect([check.failure, warningsOn(check)]).toEqual([undefined, warnings]);
});

it("finds chance that comes from elsewhere than Math.random", async () => {
  const value = withModule(`import { randomInt } from "node:crypto";
    export const placement = { name: "x", sampleSize: Infinity, score: () => randomInt(1e9) };`);
  const set = ["cluster.nodes=8", "workload.generator.jobs.0.size=30"];
  const { violation } = await checkScenario({ value, set, skip: ["restorable"] });
  expect(violation.message).toMatch(/^told the same events again, placer 0 gives Offer.node/);
});

it("writes settings and skips into the shrunk scenario", async () => {
  const set = ["policy.Queue-Timeout=3m", "policy.overcommit=static", "policy.overcommit.ratio=3"];
  const module = moduleOf(broken["scores NaN"][1]);
  const { failure } = await checkPolicy({ module, set, skip: ["quotas"] });
  const { violation, checked } = await checkScenario({ value: parse(failure.scenario) });
  expect(violation).toEqual(failure.violation);
  expect(checked).not.toContain("quotas");
  expect(parse(failure.scenario).policy.overcommit).toEqual({ name: "static", ratio: 3 });
});

it.each([
  [{ skip: ["no-leak"] }, "did you mean no-leaks?"],
  [{ runs: 0 }, "runs: expected a whole number"],
  [{ out: "mine.ts" }, "ends in .yaml"],
  [{ out: "/missing/folder/it.yaml" }, "its folder does not exist"],
  [{ set: ["policy.plcement=random"] }, "placement"],
  [{ set: ["workload.trace=day.csv"] }, "cannot be set"],
  [{ invariants: [{ name: "quotas", watch: () => ({}) }] }, "two are named quotas"],
  [{ invariants: [{ name: "mine" }] }, "a name and a watch function"],
])("refuses %j", async (options, message) => {
  await expect(checkPolicy(options)).rejects.toMatchObject({
    _tag: "InputError",
    message: expect.stringContaining(message),
  });
});

it("declares a test that fails with the violation, and leaves the file beside the module", async () => {
  const module = moduleOf(broken["scores NaN"][1]);
  const declared = [];
  testPolicy((_, body) => declared.push(body), module);
  await expect(declared[0]()).rejects.toThrow("Violation of valid-answers");
  expect(existsSync(module.replace(".ts", ".failure.yaml"))).toBe(true);
});

testPolicy(it, new URL("../../examples/policy.ts", import.meta.url), { runs: 3 });

it("takes no fair share for starvation when two slots come free at once", async () => {
  const job = (size, project) => ({
    count: 1,
    size,
    lifetime: "110s",
    cpu: 16,
    projects: [project],
  });
  const jobs = [job(4, "default"), job(6, "b"), job(3, "c/x")];
  const { violation, result } = await checkScenario({
    value: {
      cluster: { nodes: 1, maxSandboxes: 2 },
      workload: { generator: { period: "1s", jobs } },
      policy: { queueing: "fair-share", overcommit: "per-resource" },
    },
  });
  expect(violation).toBeUndefined();
  expect(result.losses["queue-timeout"]).toBeGreaterThan(0);
});
