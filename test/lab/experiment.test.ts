import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import * as lab from "../../src/lab/experiment/index.ts";
import { mergeNotes } from "../../src/lab/experiment/notes.ts";
import { formatEstimate } from "../../src/lab/experiment/tables.ts";
import {
  estimate,
  estimateDifference,
  estimateRatio,
  tQuantile,
} from "../../src/lab/experiment/statistics.ts";
import { perform } from "../../src/lab/experiment/task.ts";
import { folderWith } from "../cli/bin.ts";

const planIn = async (folder) => lab.planSweep(lab.readExperiment(join(folder, "e.yaml")));
const plan = (text) => planIn(folderWith({ "e.yaml": text }));
const keysIn = async (folder) => (await planIn(folder)).runs.map((it) => it.key);

describe("intervals", () => {
  it.each([
    [1, 12.706],
    [2, 4.303],
    [3, 3.182],
    [4, 2.776],
    [9, 2.262],
    [30, 2.042],
    [120, 1.98],
    [1000, 1.962],
  ])("has the table's t for %d degrees", (degrees, t) => {
    expect(tQuantile(degrees)).toBeCloseTo(t, 3);
  });

  it("matches the paired test of Student's sleep data", () => {
    const { mean, low, high } = estimate([1.2, 2.4, 1.3, 1.3, 0, 1, 1.8, 0.8, 4.6, 1.4]);
    expect([mean, low, high].map((it) => it.toFixed(4))).toEqual(["1.5800", "0.7001", "2.4599"]);
  });

  it.each([
    [[], "–"],
    [[7], "7"],
    [[0.1, 0.1, 0.1], "0.1 ± 0"],
    [[0.372667, 0.372667 + 3e-12], "0.373 ± 0"],
    [[1000.1, 1000.2, 1000.3], "1,000.20 ± 0.25"],
  ])("writes %j as %s", (samples, text) => {
    expect(formatEstimate(estimate(samples))).toBe(text);
  });

  it("takes no rounding noise for a difference", () => {
    const pairs = [
      [0.37, 0.37 + 3e-12],
      [900.5, 900.5 - 1e-10],
    ];
    expect(estimateDifference(pairs)).toEqual({ n: 2, mean: 0, sd: 0, low: 0, high: 0 });
    expect(estimateRatio(pairs)).toEqual({ n: 2, mean: 1, low: 1, high: 1 });
    expect(
      estimateDifference([
        [1e-12, 0],
        [3e-12, 0],
      ]).sd,
    ).toBeGreaterThan(0);
  });
});

it("gives one line for notes that differ only in their numbers", () => {
  const cut = (hours) => `Ends after ${hours} h, under 5%.`;
  expect(mergeNotes([cut("30.6"), "p99", cut("1,200"), "p50", cut("4.10")])).toEqual([
    cut("4.10 to 1,200"),
    "p99",
    "p50",
  ]);
});

describe("the file", () => {
  it("keeps the order of arms that are named like integers", async () => {
    const { cells } = await plan(
      "metrics: [events]\nfactors: { arm: { none: {}, 16: {}, 4: {} } }",
    );
    expect(cells.map((it) => it.labels[0])).toEqual(["none", "16", "4"]);
  });

  const many = JSON.stringify(Array.from({ length: 50 }, (_, index) => index + 1));

  it.each([
    ["version: 2", /e.yaml:2: version: .*reads version 1/],
    ["seeds: [1, 1]", /e.yaml:2: .*given twice/],
    ["scenario: absent.yaml", /absent.yaml: no such file/],
    ["scenario:\n  cluster:\n    nods: 2", /e.yaml:4: cluster.nods: .*did you mean nodes/],
    [
      "factors:\n  cluster.nodes:\n  - 2\n  - 0",
      /e.yaml:5: cluster.nodes: .*cell cluster.nodes=0/s,
    ],
    ["factors:\n  a:\n    b: { cluster.nods: 2 }", /e.yaml:4: cluster.nods: .*did you mean nodes/],
    ["factors: { cluster.nodes: [.inf] }", /e.yaml:2: .*cluster.nodes/],
    ["factors: { cluster.nodes: [] }", /at least one value/],
    ["factors: { cluster.nodes: [2, 2] }", /given twice/],
    ["factors: { workload.trace: [absent.csv] }", /absent.csv/],
    ["factors: { mean: { a: {} } }", /a column of this name/],
    ["set: { seed: 3 }", /from the key seeds/],
    ["factors: { cluster.cpu: [2], cluster: [{}] }", /overwrites .*"cluster.cpu"/],
    [`factors: { cluster.cpu: ${many}, cluster.nodes: ${many} }`, /2500 cells, but the limit/],
    ["factors: { a: { none: {} } }\nbaseline: { a: nome }", /e.yaml:3: .*did you mean none/],
    ["baseline: { a: b }", /expected one of the factors/],
  ])("refuses %j", async (text, message) => {
    await expect(plan(`metrics: [events]\n${text}`)).rejects.toThrow(message);
  });

  it.each([
    ["sandboxes.kiled", "did you mean sandboxes.killed?"],
    ["slowdown", "did you mean slowdown.mean, slowdown.p50"],
    ["decisionDigest", "no number is named"],
  ])("refuses the metric %s", async (metric, message) => {
    await expect(plan(`metrics: [${metric}]`)).rejects.toThrow(message);
  });

  it("runs equal cells once", async () => {
    const arms = "{ a: {}, b: { cluster.cpu: 192 }, c: { cluster.cpu: 8 } }";
    const sweep = await plan(`metrics: [events]\nseeds: 2\nfactors: { arm: ${arms} }`);
    expect([sweep.cells.length, sweep.runs.length]).toEqual([3, 4]);
  });
});

describe("a run's key", () => {
  const trace = (seconds) => `arrival,duration,cpu,memory\n0,${seconds},1,64\n`;
  const files = {
    "e.yaml": "scenario: s/s.yaml\nseeds: 1\nmetrics: [events]\nset: { workload.trace: t.csv }",
    "s/s.yaml": "cluster: { nodes: 1 }\ncosts: c.yaml\npolicy: { module: p.ts }",
    "s/c.yaml": "messageDelay: 1ms",
    "s/p.ts": `import { size } from "./size.ts";
      export const placement = { name: "mine", sampleSize: size, score: () => 0 };`,
    "s/size.ts": "export const size = 1;",
    "t.csv": trace(5),
  };

  it.each([
    ["t.csv", trace(6)],
    ["s/c.yaml", "messageDelay: 2ms"],
    ["s/size.ts", "export const size = 2;"],
    ["e.yaml", files["e.yaml"].replace("seeds: 1", "seeds: [2]")],
  ])("follows an edit of %s", async (name, text) => {
    const folder = folderWith(files);
    const before = await keysIn(folder);
    writeFileSync(join(folder, name), text);
    expect(await keysIn(folder)).not.toEqual(before);
  });

  it("follows the tables beside a trace, and no log", async () => {
    const folder = folderWith({
      "e.yaml": "metrics: [events]\nseeds: 1\nset: { workload.trace: vmtable.csv }",
      "vmtable.csv": `${"v".repeat(64)},s,d,0,600,50,20,40,Interactive,2,4\n`,
    });
    const before = await keysIn(folder);
    writeFileSync(join(folder, "slurm-1.out"), "a log");
    expect(await keysIn(folder)).toEqual(before);
    const readings = `0,${"v".repeat(64)},1,9,5\n`;
    writeFileSync(join(folder, "vm_cpu_readings-file-1-of-125.csv"), readings);
    expect(await keysIn(folder)).not.toEqual(before);
  });

  it("is the same in another folder, and for other metrics", async () => {
    const [folder, copy] = [folderWith(files), folderWith()];
    cpSync(folder, copy, { recursive: true });
    writeFileSync(join(copy, "e.yaml"), files["e.yaml"].replace("events", "jobs"));
    expect(await keysIn(copy)).toEqual(await keysIn(folder));
  });

  it("is not given to the numbers of a file that changed after it was made", async () => {
    const folder = folderWith({ ...files, "e.yaml": "scenario: s/s.yaml\nmetrics: [events]" });
    const [{ task }] = (await planIn(folder)).runs;
    writeFileSync(join(folder, "s/c.yaml"), "messageDelay: 2ms");
    await expect(perform(task, 1, folder, () => {})).rejects.toThrow(
      "changed after the experiment began",
    );
  });
});

describe("results", () => {
  function tabulate(sweep, valuesByCell) {
    const outcomes = sweep.cells.flatMap((cell, row) =>
      cell.runs.map(({ key }, column) => {
        const events = valuesByCell[row][column];
        const measurement = { numbers: { events }, notes: [] };
        return [key, events === null ? { failure: "<b>broke" } : { measurement }];
      }),
    );
    return lab.tabulate(sweep, new Map(outcomes));
  }

  it("pairs by seed and by the other factors, and leaves out broken pairs", async () => {
    const sweep = await plan(`{ metrics: [events], seeds: 3, baseline: { cluster.nodes: 2 },
      factors: { cluster.nodes: [1, 2], cluster.cpu: [8, 16] } }`);
    const results = tabulate(sweep, [
      [11, 21, 31],
      [95, 195, 295],
      [10, 20, 30],
      [null, 200, 300],
    ]);
    const rows = lab.summaryCsv(results).trimEnd().split("\n");
    expect(rows[1]).toMatch(/^1,8,events,3,21,10,-3.841\d+,45.841\d+,3,1,0,1,1,3,1.06\d+,/);
    expect(rows[2]).toMatch(/,2,-5,0,-5,-5,2,0.979\d+,/);
    expect(rows[4]).toMatch(/^2,16,events,2,250,.*,,,,,$/);
    expect(lab.runsCsv(results)).toContain("\n2,16,1,failed,events,\n");
    expect(lab.renderExperiment(results)).toContain("1 of 12 runs have no result");
  });

  it("keeps names as text, and says that one seed has no interval", async () => {
    const sweep = await plan(`{ title: <b>t, question: <b>q, metrics: [events], seeds: 1,
      factors: { "@<b>": { "=<b>,1": {}, b: { cluster.cpu: 8 } } }, baseline: { "@<b>": "=<b>,1" } }`);
    const results = tabulate(sweep, [[1], [null]]);
    expect(lab.runsCsv(results)).toMatch(/^'@<b>,seed,.*\n"'=<b>,1",1,done,events,1\n/);
    const html = lab.renderExperiment(results);
    expect(html).not.toMatch(/<b>|NaN/);
    expect(html).toContain("One seed gives no confidence interval");
  });
});
