import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { loadConfig, maxFileBytes, maxNestingDepth, maxValueCount } from "../../src/config/load.ts";
import { InputError } from "../../src/core/errors.ts";
import { Example, folder, load, refusal, save } from "./example.ts";

function transcript(cases: readonly string[], run: (input: string) => unknown): string {
  const quoted = (input: string): string => input.replace(/^/gm, "> ");
  return cases.map((it) => `${quoted(it)}\n${refusal(() => run(it))}\n`).join("\n");
}

// `vitest run -u` writes the transcripts again, so that a change of wording is reviewed as a diff.
test("messages about a file", async () => {
  save("bad-costs.yaml", "start:\n  vm: soon\n");
  const cases = [
    "sead: 1\nqueue_timeout: 1s\ncolour: red",
    "policy:\n  queueTimeout: 1s\n  Queue_Timeout: 2s",
    "policy.queueTimeout: 1s",
    "policy:\n  placement: power-of-j\n  pause: never\n  isolation: maybe",
    "policy:\n  placement:\n    name: best",
    "policy:\n  placement: { name: random, k: 3 }",
    "policy:\n  placement: [random]",
    "workload:\n  cpu: lots\n  lifetime: [1s, soon]\n  window: [1s]\n  weight: -1",
    "workload:\n  cpu: { min: 1 }\n  lifetime: []\n  window: 1s",
    "workload:\n  cpu: { min: 1, maxx: 2 }",
    "workload:\n  cpu:\n    min: 4\n    max: 1",
    "workload: { cpu: 0,5 }",
    "cluster:\n  - nodes: 1\n  - memory: 1,536GiB\n    labels: { gpu }\n  -",
    "cluster: {nodes:8}",
    "seed: { value: 1 }",
    "projects:\n  __proto__: { share: 2 }",
    "costs: idael",
    "costs: nowhere.yaml",
    "costs: bad-costs.yaml",
    "arrival,duration\n0,1",
    "- seed: 1",
    "seed:1",
    "seed:1\ncosts: ideal",
    "seed: 1\n  costs: ideal",
    "policy:\n    pause: off\n  isolation: on",
    'workload:\n  trace: "a.csv\n\nseed: 1\n',
    'workload:\n  trace: "C:\\day.csv"',
    "cluster: { nodes: 1\nseed: 1",
    "policy:\n    placement:\n\tk: 3",
    "seed: 1\n---\nseed: 2",
    "costs: !include costs.yaml",
    "cluster: *nodes",
    "cluster: &a [*a]",
    "cluster:\n  <<: 1",
    "[a]: 1",
  ];
  await expect(transcript(cases, load)).toMatchFileSnapshot("messages/file.txt");
});

test("messages about --set", async () => {
  const cases = [
    ...["seed", "=1", "seed=", "a..b=1", "seed=[1", "seed=x", "seed.x=1", "polcy.pause=off"],
    ...["nodes=8", "cluster.5.nodes=1", "cluster.nodes=1", "policy.placement.k=3"],
    ...["__proto__.seed=1", "projects.__proto__.share=2"],
  ];
  const run = (it: string): unknown => load("cluster: [{}]\npolicy: { placement: random }", it);
  await expect(transcript(cases, run)).toMatchFileSnapshot("messages/set.txt");
});

test("a file that cannot be read", () => {
  const read = (file: string): string => refusal(() => loadConfig(Example, { file }));
  expect(read(`${folder}/none.yaml`)).toBe("none.yaml: no such file");
  expect(read(folder)).toContain("this is a folder");
  expect(read(save("a.gz", gzipSync("seed: 1")))).toContain("a.gz: this is a binary file");
});

describe("limits", () => {
  test("problems", () => {
    const lines = (count: number): string[] => {
      const content = Array.from({ length: count }, (_, at) => `key${at}: 1`).join("\n");
      return refusal(() => load(content)).split("\n");
    };
    expect(lines(10).at(-1)).toContain("a.yaml:10: key9");
    expect(lines(500).slice(10)).toEqual(["(and more)"]);
  });

  test("file size", () => {
    expect(load("seed: 2 #".padEnd(maxFileBytes, "x")).value.seed).toBe(2);
    expect(refusal(() => load("#".repeat(maxFileBytes + 1)))).toContain("larger than 1 MiB");
  });

  test("nesting", () => {
    const nested = (depth: number, inner = "1"): string =>
      "[".repeat(depth) + inner + "]".repeat(depth);
    expect(load(`x-a: ${nested(maxNestingDepth - 1)}`).value.seed).toBe(1);
    for (const content of [
      `x-a: ${nested(maxNestingDepth)}`,
      "[".repeat(maxFileBytes),
      "- ".repeat(100_000),
      `x-a: &a ${nested(20)}\nx-b: ${nested(20, "*a")}`,
    ]) {
      expect(refusal(() => load(content))).toContain("nested more than 32 deep");
    }
  });

  test("alias expansion", () => {
    const level = (_: unknown, at: number): string =>
      `x-${at + 1}: &a${at + 1} [${`*a${at},`.repeat(9)}]`;
    const content = ["x-0: &a0 1", ...Array.from({ length: 12 }, level)].join("\n");
    expect(refusal(() => load(content))).toBe(
      `a.yaml:7: more than ${maxValueCount} values once aliases expand`,
    );
  });

  test("an object that contains itself", () => {
    const value: Record<string, unknown> = {};
    value.cluster = value;
    expect(refusal(() => loadConfig(Example, { value }))).toContain("contain themselves");
  });
});

test("any text is either loaded or refused in plain words", () => {
  const piece = fc.constantFrom(
    ...["policy", "placement", "cluster", "workload", "cpu", "costs", "projects", "name", "k"],
    ...[": ", ": ", ":\n  ", "\n", "\n  ", "\n    ", "\t", "- ", "? ", ", ", ".", "=", "---"],
    ...["{", "}", "[", "]", "&a ", "*a", "<<", '"', "“", "|", "!", "#", "0", "~", "random"],
  );
  const text = fc.array(piece, { maxLength: 12 }).map((it) => it.join(""));
  fc.assert(
    fc.property(text, fc.array(text, { maxLength: 1 }), (content, overrides) => {
      try {
        load(content, ...overrides);
      } catch (error) {
        expect(error).toBeInstanceOf(InputError);
        expect(String(error)).not.toMatch(/readonly|undefined|\[object|└/);
      }
    }),
    { seed: 1, numRuns: 3000 },
  );
});
