import { appendFileSync, renameSync, writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { loadPolicyModule } from "../../src/config/policy-module.ts";
import { warnOfFaults } from "../../src/runtime/policy-warnings.ts";
import { tempFile } from "../sim/run.ts";
import { recorded, replay, segmentsOf } from "./rig.ts";

const flaky = `
export const placement = {
  name: "flaky",
  sampleSize: 2,
  initialState: () => ({ picks: 0 }),
  score: (node, _, { picks }) => (picks % 3 === 1 ? node.no.such : -node.load),
  picked: (_, state) => void (++state.picks === 5 && (state.spoilt = () => 1)),
};
export const overcommit = {
  memory: {
    name: "flaky",
    initialState: () => ({ calls: 0 }),
    predictPeak: ({ used }, state) => (++state.calls % 3 === 0 ? NaN : 2 * used),
  },
};`;
const fixed = (ratio) => `export const overcommit = { cpu: { name: "mine", ratio: ${ratio} } };`;

async function recordedWith(source, count, options) {
  const module = await loadPolicyModule(tempFile("mine.ts", source));
  return { path: module.path, ...recorded(count, { module, ...options }) };
}

it("replays a failing policy's fallbacks exactly, from every checkpoint", async () => {
  const { data, warnings } = await recordedWith(flaky, 30, { nodes: 3, maxBytes: 2 ** 17 });
  expect(warnings).toEqual([]);
  expect(segmentsOf(data, "node").length).toBeGreaterThan(1);
  const result = await replay(data);
  expect(result.mismatches).toBe(0);
  expect(result.warnings.map((it) => /: (\w+ \w+)/.exec(it)[1]).sort()).toEqual([
    "predictPeak returned",
    "score or",
    "score threw",
  ]);
  expect((await replay(data, { set: ["policy.module=null"] })).mismatches).toBeGreaterThan(0);
});

it("warns of a module that has changed, and replays what it says now", async () => {
  const { data, path } = await recordedWith(fixed(2), 3);
  appendFileSync(path, "// A remark.");
  const alike = await replay(data);
  expect(alike.mismatches).toBe(0);
  expect(alike.warnings[0]).toContain(`${path} has changed since it was recorded`);
  writeFileSync(path, fixed(3));
  expect((await replay(data)).mismatches).toBeGreaterThan(0);
});

it("refuses to go on without the module, and takes it from its new place", async () => {
  const { data, path } = await recordedWith(fixed(2), 3);
  const moved = path.replace("mine.ts", "moved.ts");
  renameSync(path, moved);
  await expect(replay(data)).rejects.toMatchObject({
    _tag: "InputError",
    message: expect.stringMatching(/needs its policy module.*\n.*mine.ts: no such file/),
  });
  const result = await replay(data, { set: [`policy.module=${moved}`] });
  expect(result).toMatchObject({ mismatches: 0, warnings: [] });
});

it("warns of each method once a minute, and counts the rest", () => {
  const said = [];
  let nowMs = 0;
  const onFault = warnOfFaults(
    (it) => said.push(it),
    () => nowMs,
  );
  for (; nowMs <= 60_000; nowMs += 1000) onFault({ subject: "a", cause: "threw", remedy: "so" });
  onFault({ subject: "b", cause: "threw", remedy: "so" });
  expect(said).toEqual([
    "a threw; so",
    "a threw; so (59 more since the last warning)",
    "b threw; so",
  ]);
});
