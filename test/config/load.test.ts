import * as Schema from "effect/Schema";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { Example, folder, load, save } from "./example.ts";

const clean = `seed: 7
cluster:
  - nodes: 8
    labels: { Zone_A: "1.10", gpus: "8" }
policy:
  placement: power-of-k
  queueTimeout: 0s
  isolation: true
`;

const expected = {
  seed: 7,
  cluster: [{ nodes: 8, memory: 1024, labels: { Zone_A: "1.10", gpus: "8" } }],
  workload: { cpu: { min: 1000, max: 2000 }, lifetime: 60_000 },
  policy: {
    placement: { name: "power-of-k", k: 2 },
    queueTimeout: 0,
    isolation: true,
    pause: "when-idle",
  },
  projects: {},
  costs: { name: "default", start: { container: 1000, vm: 9000 } },
};

const object = {
  seed: 7,
  cluster: [{ nodes: 8, labels: { Zone_A: "1.10", gpus: 8 } }],
  policy: { placement: "power-of-k", queue_timeout: 0, isolation: true },
};

describe("as people save it", () => {
  test.each([
    ["clean", clean],
    ["JSON", JSON.stringify(object, null, "\t")],
    [
      "JSON with comments",
      `// a day\n${JSON.stringify(object, null, 2).replaceAll(",", ', // "why"')}`,
    ],
    ["a Markdown fence", `\`\`\`yaml\n${clean}\`\`\`\n`],
    ["UTF-16 with CRLF", Buffer.from(`\uFEFF${clean.replaceAll("\n", "\r\n")}`, "utf16le")],
    ["CR and Ctrl-Z", `${clean.replaceAll("\n", "\r")}\x1a`],
    ["document markers", `# a day\n---\n${clean}...\n---\n`],
    ["a YAML 1.1 directive", `%YAML 1.1\n---\n${clean}`],
    ["key styles", clean.replace("queueTimeout", "Queue-Timeout").replace("seed", "SEED")],
    ["literal styles", clean.replace("power-of-k", "Power_Of_K")],
    ["a map for a name", clean.replace("power-of-k", "{ Name: PowerOfK }")],
    ["a map without its name", clean.replace("power-of-k", "{ k: 2 }")],
    ["yes for true", clean.replace("true", "Yes")],
    ["numbers for text", clean.replaceAll('"', "")],
    ["text for numbers", clean.replace("7", '"7"')],
    ["nulls", `${clean}  pause: ~\nworkload:\ncosts: null\n`],
    ["non-breaking spaces", clean.replaceAll(" ", "\u00a0")],
    ["curly quotes", clean.replace(/"(.*?)"/g, "“$1”").replace("0s", "‘0s’")],
    ["a dash from a word processor", clean.replace("- ", "– ")],
    ["tabs", clean.replace(/^ {2}/gm, "\t")],
    ["an editor's key", `$schema: a.json\n${clean}`],
    [
      "anchors and merge keys",
      "x-base: &base { queue_timeout: 9s, isolation: on }\n" +
        clean.replace("  isolation: true", "  <<: *base"),
    ],
  ])("%s", (_, content) => {
    expect(load(content).value).toEqual(expected);
  });

  test("an object reads like a file", () => {
    expect(loadConfig(Example, { value: object }).value).toEqual(expected);
  });

  test.each(["", "# nothing\n", "---\n", "null"])("%j means every default", (content) => {
    expect(load(content).value).toEqual(Schema.decodeSync(Example)({}));
    expect(loadConfig(Example).value).toEqual(load(content).value);
  });

  test.each([
    ['"a\u00a0“b”"', "a\u00a0“b”"],
    ["Bob’s “big” day", "Bob’s “big” day"],
    ["“C:\\new\\day.csv”", "C:\\new\\day.csv"],
    ["|\n    “a”\u00a0b\n    – c", "“a”\u00a0b\n– c\n"],
    ["//host/a, b", "//host/a, b"],
    ["no", "no"],
    ["007", "007"],
  ])("the text %j is kept", (written, text) => {
    expect(load(`workload:\n  trace: ${written}\n`).value.workload.trace).toBe(text);
  });

  test("false stands for the literal off", () => {
    expect(load("policy: { pause: false }").value.policy.pause).toBe("off");
  });

  test("users' own keys keep their spelling, and a bare one takes the defaults", () => {
    const { projects } = load("projects:\n  a_b:\n  aB: { Share: 2 }\n  constructor:").value;
    expect(projects).toEqual({ a_b: { share: 1 }, aB: { share: 2 }, constructor: { share: 1 } });
  });
});

describe("--set", () => {
  test.each([
    ["policy: { placement: power-of-k }", ["policy.placement.k=3"], { name: "power-of-k", k: 3 }],
    ["", ["Policy.Placement.K=3"], { name: "power-of-k", k: 3 }],
    ["", ["policy.placement.name=random"], { name: "random" }],
    ["", ["policy.placement.k=3", "policy.placement=random"], { name: "random" }],
    ["", ["policy={placement: power-of-k}", "policy.placement.k=3"], { name: "power-of-k", k: 3 }],
    ["policy: { placement: random }", ["policy.placement=null"], { name: "power-of-k", k: 5 }],
    ["", ["policy.placement.module=a=b.js"], { module: "a=b.js" }],
    [
      "policy: { placement: { module: a.js, options: { A_b: [1] } } }",
      ["policy.placement.options.A_b.1=yes"],
      { module: "a.js", options: { A_b: [1, "yes"] } },
    ],
  ])("%j with %j", (content, overrides, placement) => {
    expect(load(content, ...overrides).value.policy.placement).toEqual(placement);
  });

  test("changes, adds and removes inside lists and records", () => {
    const overrides = [
      "cluster.0.nodes=2",
      "cluster[1].labels.'a.b/c'=1.0",
      "cluster[0].labels.gpus=~",
    ];
    expect(load(clean, ...overrides).value.cluster).toEqual([
      { nodes: 2, memory: 1024, labels: { Zone_A: "1.10" } },
      { nodes: 4, memory: 1024, labels: { "a.b/c": "1.0" } },
    ]);
  });

  test("changes one part of a default", () => {
    expect(load("", "workload.cpu.max=8").value.workload.cpu).toEqual({ min: 1000, max: 8000 });
  });

  test("changes one use of an anchor only", () => {
    const { projects } = load(
      "projects: { a: &a { share: 2 }, b: *a }",
      "projects.a.share=3",
    ).value;
    expect(projects).toEqual({ a: { share: 3 }, b: { share: 2 } });
  });
});

describe("includes and places", () => {
  save("sub/costs.yaml", "# measured\nstart: { container: 2s, vm: 3s }\ntable: t.csv\n");

  test("an empty file does not pass for the defaults", () => {
    save("sub/empty.yaml", "# nothing was measured\n");
    expect(() => load("costs: sub/empty.yaml")).toThrow("empty.yaml: the file is empty");
  });

  test("a name is not a file", () => {
    save("Ideal", "start: { vm: 1s }");
    expect(load("costs: Ideal").value.costs).toEqual({ ...expected.costs, name: "ideal" });
  });

  test("a file stands in for its place, under any overrides", () => {
    const { value, placeOf, resolvePath } = load("costs: sub/costs.yaml", "costs.start.vm=4s");
    expect(value.costs.start).toEqual({ container: 2000, vm: 4000 });
    expect(placeOf(["costs", "start", "container"])).toBe(`${folder}/sub/costs.yaml:2`);
    expect(placeOf(["costs", "start", "vm"])).toBe("--set costs.start.vm=4s");
    expect(resolvePath(["costs", "table"], "t.csv")).toBe(join(folder, "sub/t.csv"));
  });

  test("a default is placed at the nearest key above it", () => {
    const { placeOf } = load(clean);
    expect(placeOf(["cluster", 0, "labels"])).toBe(`${folder}/a.yaml:4`);
    expect(placeOf(["policy", "pause"])).toBe(`${folder}/a.yaml:5`);
    expect(placeOf(["workload", "cpu"])).toBe(`${folder}/a.yaml`);
  });

  test("a file name is relative to where it was written", () => {
    const path = ["workload", "trace"];
    const content = "workload: { trace: t.csv }";
    expect(load(content).resolvePath(path, "t.csv")).toBe(join(folder, "t.csv"));
    expect(load(content).resolvePath(path, "~/t.csv")).toBe(join(homedir(), "t.csv"));
    expect(load(content, "workload.trace=u.csv").resolvePath(path, "u.csv")).toBe(resolve("u.csv"));
    expect(loadConfig(Example, { value: {} }).resolvePath(path, "u.csv")).toBe(resolve("u.csv"));
  });
});

describe("other schemas", () => {
  test("a recursive one", () => {
    interface Tree {
      readonly subTrees?: readonly Tree[] | undefined;
    }
    const Tree: Schema.Schema<Tree> = Schema.Struct({
      subTrees: Schema.optional(Schema.Array(Schema.suspend(() => Tree))),
    });
    const value = { sub_trees: [{ SubTrees: [] }] };
    expect(loadConfig(Tree, { value }).value).toEqual({ subTrees: [{ subTrees: [] }] });
    expect(() => loadConfig(Tree, { value: { subTrees: [{ subTres: [] }] } })).toThrow(
      "subTrees[0].subTres: unknown key; did you mean subTrees",
    );
  });

  test("a union whose first member would accept anything", () => {
    const Either = Schema.Union(
      Schema.Struct({ a: Schema.optional(Schema.Number) }),
      Schema.Struct({ b: Schema.Number }),
    );
    expect(loadConfig(Either, { value: { b: "1" } }).value).toEqual({ b: 1 });
  });

  test("a union tagged by another key", () => {
    const Tagged = Schema.Union(
      Schema.Struct({ kind: Schema.Literal("fixed"), value: Schema.Number }),
      Schema.Struct({ kind: Schema.Literal("exponential"), value: Schema.Number }),
    );
    const { value } = loadConfig(Tagged, { value: { Kind: "Exponential", value: 1 } });
    expect(value).toEqual({ kind: "exponential", value: 1 });
  });

  test("functions, instances and meaningful nulls pass through", () => {
    const Open = Schema.Struct({
      hooks: Schema.Unknown,
      at: Schema.DateFromSelf,
      limit: Schema.NullOr(Schema.Number),
    });
    const value = { hooks: { rank: Math.min }, at: new Date(0), limit: null };
    expect(loadConfig(Open, { value }).value).toEqual(value);
  });
});
