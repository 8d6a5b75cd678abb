import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { checkPolicy, checkScenario, scenarios } from "../../src/lab/kit/index.ts";
import { describeViolation } from "../../src/lab/kit/text.ts";
import { dsec, folderWith } from "../cli/bin.ts";
import { broken, honest } from "./policies.ts";
import { moduleOf, named, sizeOf, twinsUnless } from "./rig.ts";

async function failureOf([invariant, source], options = {}) {
  const out = join(folderWith(), "small.yaml");
  const settings = { set: named, skip: twinsUnless(invariant), out, ...options };
  const { failure } = await checkPolicy({ module: moduleOf(source), ...settings });
  expect(failure?.violation.invariant).toBe(invariant);
  return failure;
}

// Shrinking is dear, so it is tested on the first policy of each invariant.
const entries = Object.entries(broken);
const firsts = entries.filter((it) => it === entries.find(([, [name]]) => name === it[1][0]));

it.each(firsts)("catches a policy that %s, and shrinks it", async (_, policy) => {
  const { violation, file } = await failureOf(policy);
  const size = sizeOf(parse(readFileSync(file, "utf8")));
  expect(size.nodes).toBeLessThanOrEqual(3);
  expect(size.sandboxes).toBeLessThanOrEqual(policy[0] === "no-over-admission" ? 60 : 30);
  expect((await checkScenario({ file })).violation).toEqual(violation);
});

it.each(entries.filter((it) => !firsts.includes(it)))(
  "catches a policy that %s",
  async (_, policy) => {
    const { violation, file } = await failureOf(policy, { scenarios: fc.noShrink(scenarios()) });
    expect((await checkScenario({ file })).violation).toEqual(violation);
  },
);

it("writes a file on which dsec sim agrees, from any folder", async () => {
  const { violation, file } = await failureOf(broken["changes a node"]);
  expect(await dsec("/", "sim", file)).toMatchObject({
    code: 1,
    out: `${describeViolation(violation)}\n`,
  });
});

it.each(Object.entries(honest).map((entry, seed) => [...entry, seed]))(
  "passes %s",
  async (_, source, seed) => {
    const { failure, runs } = await checkPolicy({
      module: moduleOf(source),
      runs: 3,
      seed,
      set: named,
    });
    expect({ failure, runs }).toEqual({ runs: 3 });
  },
);

it.each([
  ["random", "none", "fifo", "ladder"],
  ["round-robin", "static", "priority", "none"],
  ["least-allocated", "percentile-sum", "fair-share", "none"],
  ["best-fit", "n-sigma", "fifo", "ladder"],
  ["e2b", "max", "priority", "ladder"],
  ["layer-affinity", "pooled", "fair-share", "ladder"],
  ["layer-locality", "per-resource", "fair-share", "ladder"],
])("passes the built-in %s, %s, %s and %s", async (...names) => {
  const keys = ["placement", "overcommit", "queueing", "pressure.name"];
  const set = keys.map((key, at) => `policy.${key}=${names[at]}`);
  const { failure, sandboxes } = await checkPolicy({ runs: 3, seed: names[0].length, set });
  expect(failure).toBeUndefined();
  expect(sandboxes.started).toBeGreaterThan(0);
});
