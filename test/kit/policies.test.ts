import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { checkPolicy } from "../../src/lab/kit/index.ts";
import { describeViolation } from "../../src/lab/kit/text.ts";
import { dsec, folderWith } from "../cli/bin.ts";
import { broken, honest } from "./policies.ts";
import { moduleOf, named, sizeOf } from "./rig.ts";

it.each(Object.entries(broken))(
  "catches a policy that %s, and dsec sim agrees",
  async (_, [invariant, source]) => {
    const out = join(folderWith(), "small.yaml");
    const { failure } = await checkPolicy({ module: moduleOf(source), set: named, out });
    expect(failure?.violation.invariant).toBe(invariant);
    const size = sizeOf(parse(readFileSync(out, "utf8")));
    expect(size.nodes).toBeLessThanOrEqual(3);
    expect(size.sandboxes).toBeLessThanOrEqual(invariant === "no-over-admission" ? 60 : 30);
    expect(await dsec("/", "sim", out)).toMatchObject({
      code: 1,
      out: `${describeViolation(failure.violation)}\n`,
    });
  },
);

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
  ["layer-locality", "per-resource", "fair-share", "ladder"],
])("passes the built-in %s, %s, %s and %s", async (...names) => {
  const keys = ["placement", "overcommit", "queueing", "pressure.name"];
  const set = keys.map((key, at) => `policy.${key}=${names[at]}`);
  const { failure, sandboxes } = await checkPolicy({ runs: 3, seed: names[0].length, set });
  expect(failure).toBeUndefined();
  expect(sandboxes.started).toBeGreaterThan(0);
});
