import * as Effect from "effect/Effect";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { loadPolicyModule } from "../../src/config/policy-module.ts";
import { simulate } from "../../src/index.ts";
import { dsec, folderWith, simJson } from "../cli/bin.ts";
import { runWith, tempFile } from "../sim/run.ts";

const first = `{ name: "first", sampleSize: Infinity, score: (node) => node.id }`;
const load = (source, name = "mine.ts") => loadPolicyModule(tempFile(name, source));

describe("a policy module", () => {
  it.each([
    ["a.ts", `import type { X } from "dsec-ts"; export const placement: X = ${first};`],
    ["a.mts", `import { type X } from "dsec-ts"; export default { placement: ${first} as X };`],
    ["a.js", `export const helper = await 1, placement = ${first}; export default { placement };`],
    ["a.mjs", `export const placement = ${first};`],
    ["a.cjs", `module.exports = { placement: ${first} };`],
    [
      "a.ts",
      `class P { name = "first"; sampleSize = 1; score() {} }\nexport const placement = new P();`,
    ],
  ])("loads from %s: %s", async (name, source) => {
    expect((await load(source, name)).policies).toMatchObject({ placement: { name: "first" } });
  });

  it("may import its neighbours, and is read afresh each time", async () => {
    const source = `import { ratio } from "./b.ts"; export const overcommit = { cpu: { name: "a", ratio } };`;
    const folder = folderWith({ "a.mjs": source, "b.ts": "export const ratio: number = 2;" });
    const path = join(folder, "a.mjs");
    const before = await loadPolicyModule(path);
    expect((await loadPolicyModule(path)).hash).toBe(before.hash);
    writeFileSync(path, source.replace('"a"', '"b"'));
    const after = await loadPolicyModule(path);
    expect(after.policies.overcommit).toEqual({ cpu: { name: "b", ratio: 2 } });
    expect(after.hash).not.toBe(before.hash);
  });

  it.each([
    ["b.mjs", `import { count } from "./b.mjs";`, "let n = 1; export const count = () => ++n;"],
    ["b.js", `import { count } from "./b.js";`, "let n = await 1; export const count = () => ++n;"],
    ["b.cjs", `import count from "./b.cjs";`, "#!/bin/sh\nlet n = 1; module.exports = () => ++n;"],
    ["b.cjs", `const { count } = require("./b.cjs");`, "let n = 1; exports.count = () => ++n;"],
  ])("runs %s once for each load, after %s", async (name, line, helper) => {
    const folder = folderWith({
      "package.json": '{ "type": "module" }',
      [name]: helper,
      "c.mjs": `${line} count();`,
      "a.js": `import "./c.mjs"; ${line} export const overcommit = { cpu: { name: "a", ratio: count() } };`,
    });
    const ratio = async () =>
      (await loadPolicyModule(join(folder, "a.js"))).policies.overcommit.cpu.ratio;
    expect([await ratio(), await ratio()]).toEqual([3, 3]);
  });

  it.each([
    ["import './absent.mjs';", "Cannot find module './absent.mjs'"],
    ["\n\nexport const = 1;", ":3: cannot load this: ParseError"],
    ["\nthrow new Error('no');", ":2: cannot load this: no"],
    ["throw null;", ": cannot load this: it threw null"],
    ["import 'no-such-package';", "Cannot find module 'no-such-package'"],
    ["", ": exports no policy"],
    [`export const placment = ${first};`, ": placment: unknown name; did you mean placement?"],
    [`export default ${first};`, ": default.name: unknown name; expected placement,"],
    ["export default () => 1;", ": default: expected an object, got a function"],
    ["export const pressure = null;", ": pressure: expected an object, got null"],
    ["export const pressure = { name: 'a' };", ": pressure.choose: expected a function, but"],
    ["export const queueing = { compare() {} };", ": queueing.name: expected text"],
    [`export const placement = { ...${first}, sampleSize: 0 };`, ": placement.sampleSize: "],
    [`export const placement = { ...${first}, fliter() {} };`, "did you mean filter?"],
    ["export const overcommit = { name: 'a', ratio: 2 };", ": overcommit.name: unknown name"],
    ["export const overcommit = { cpu: { name: 'a' } };", ": overcommit.cpu: expected one of"],
    ["export const overcommit = { cpu: { name: 'a', ratio: NaN } };", ": overcommit.cpu.ratio: "],
    ["export const memory = { name: 'a', ratio: 2 };", "did you mean overcommit = { memory }?"],
  ])("is refused if it is %j", async (source, message) => {
    const error = await load(source).catch((it) => it);
    expect(error).toMatchObject({ _tag: "InputError", message: expect.stringContaining(message) });
    expect(error.message).toMatch(/^\S+mine\.ts:/);
  });
});

describe("a simulation with a policy module", () => {
  const files = (source) => ({
    "in/mine.ts": source,
    "in/trace.csv": `arrival,duration,cpu,memory\n${"0,600,1,1024\n".repeat(4)}`,
    "in/s.yaml":
      "costs: ideal\ncluster: { nodes: 2 }\nworkload: { trace: trace.csv }\npolicy: { module: ./mine.ts }",
  });
  const fileWith = (source) => join(folderWith(files(source)), "in/s.yaml");

  it("runs the manual's example, named in a file or by --set", async () => {
    const [, example] = /^```ts\n(.*?)^```/ms.exec(readFileSync("docs/policies.md", "utf8"));
    const folder = folderWith({ ...files(example), "b.ts": `export const placement = ${first};` });
    const named = await simJson(folder, "in/s.yaml");
    expect(named.scenario.placement).toBe("least memory");
    expect(JSON.stringify(named.scenario)).toContain("twice the use");
    const set = await simJson(folder, "in/s.yaml", "--set", "policy.module=b.ts");
    expect(set.scenario.placement).toBe("first");
  });

  it("decides as the built-in policy that it copies", async () => {
    const file = fileWith(
      `export const placement = { name: "a", sampleSize: 3, score: (it) => it.load };`,
    );
    const builtIn = await runWith({
      file,
      set: ["policy.module=null", "policy.placement=power-of-k"],
    });
    const own = await runWith({ file });
    expect([builtIn.scenario.placement, own.scenario.placement]).toEqual(["power-of-3", "a"]);
    expect(own.decisionDigest).toBe(builtIn.decisionDigest);
  });

  it("lets the caller's policies win, one by one", async () => {
    const both = `{ cpu: { name: "kept", ratio: 2 }, memory: { name: "lost", ratio: 2 } }`;
    const file = fileWith(`export default { placement: ${first}, overcommit: ${both} };`);
    const policies = { placement: undefined, overcommit: { memory: { name: "won", ratio: 3 } } };
    const { scenario, nodes } = await runWith({ file, policies });
    expect(nodes.map((it) => it.started)).toEqual([4, 0]);
    expect(JSON.stringify(scenario)).toMatch(/kept.*won/);
  });

  it.each([
    ["score: (node) => node.a.b", /^placement policy "first": score threw TypeError.*mine.ts:2\)$/],
    ["initialState: () => Symbol()", /^placement policy "first": initialState returned state/],
    ["initialState: () => ({}), picked(_, it) { it.f = () => 1; }", /state.f is not plain data/],
  ])("fails with the policy's name and method for %s", async (fields, message) => {
    const file = fileWith(`export const placement = { ...${first},\n${fields} };`);
    const error = await Effect.runPromise(Effect.flip(simulate({ file })));
    expect(error).toMatchObject({ _tag: "InputError", message: expect.stringMatching(message) });
  });

  it("says where a missing module was named", async () => {
    const folder = folderWith({ "s.yaml": "policy:\n  module: gone.ts" });
    const { code, err } = await dsec(folder, "sim", "s.yaml");
    expect(code).toBe(2);
    expect(err).toMatch(/^s.yaml:2: policy.module: \S+gone.ts: no such file\n$/);
  });
});
