import { expect, test } from "vitest";
import { plotData } from "../../src/lab/report/browser.ts";
import { coarsen, type Chart, type Series } from "../../src/lab/report/chart.ts";
import { renderReport } from "../../src/lab/report/html.ts";
import { embedJson } from "../../src/lab/report/markup.ts";
import { cpuChart, lossesChart } from "../../src/lab/report/time-charts.ts";
import { makeResult, makeResultNamed } from "./results.ts";

function chartOf(...series: Pick<Series, "merge" | "values">[]): Chart {
  return {
    id: "chart",
    title: "Chart",
    caption: "",
    x: { kind: "seconds", step: 10, end: 10 * series[0].values.length },
    y: { name: "sandboxes", size: 1, whole: true },
    series: series.map((it) => ({ label: it.merge, color: "blue", shape: "stack", ...it })),
  };
}

test("coarsening merges each series in its own way, the odd last point included", () => {
  const values = [1, 3, null, null, 5];
  const merges = ["max", "min", "mean", "sum"] as const;
  const coarse = coarsen(chartOf(...merges.map((merge) => ({ merge, values }))), 3);
  expect(coarse.x).toEqual({ kind: "seconds", step: 20, end: 50 });
  expect(coarse.series.map((it) => it.values)).toEqual([3, 1, 2, 4].map((it) => [it, null, 5]));
});

test("a stack closes up around a hidden series, and its last step has a width", () => {
  const chart = chartOf(...[1, 10, 100].map((it) => ({ merge: "sum" as const, values: [it] })));
  expect(plotData(chart, [true, false, true])).toEqual([
    [0, 10],
    [101, 101],
    [null, null],
    [1, 1],
  ]);
});

test("the bars of the losses chart add up to the losses", () => {
  const result = makeResult({ points: 1021 });
  const { series } = lossesChart(result);
  const totals = series.map((it) => [it.label, it.values.reduce((a, b) => a + b, 0)]);
  const occurred = Object.entries(result.losses).filter(([, count]) => count > 0);
  expect(Object.fromEntries(totals)).toEqual(Object.fromEntries(occurred));
});

test("a capacity that would flatten the chart starts hidden", () => {
  const result = makeResult();
  const vast = { ...result, scenario: { ...result.scenario, cpuCores: 1e9 } };
  expect([result, vast].map((it) => cpuChart(it).series.at(-1).startsHidden)).toEqual([
    false,
    true,
  ]);
});

test("embedded JSON cannot end its element", () => {
  const text = "</script><!--";
  expect(embedJson(text).source).not.toContain("<");
  expect(JSON.parse(embedJson(text).source)).toBe(text);
});

test("the page carries the chart library's licence", () => {
  expect(renderReport(makeResult())).toMatch(/Copyright \(c\) \d+ Leon Sorokin\s+Permission is/);
});

test("a saved result that cannot be drawn is refused with the reason", () => {
  const saved = JSON.parse(JSON.stringify(makeResult()));
  expect(renderReport(saved)).toContain(saved.decisionDigest);
  expect(() => renderReport({ ...saved, timeline: undefined })).toThrow("--json --timeline");
  expect(() => renderReport({ ...saved, formatVersion: 2 })).toThrow("format 2");
});

test("the page disclaims DeepSeek only where it names DSec", () => {
  expect(renderReport(makeResultNamed("A DSec day"))).toContain("independent of DeepSeek");
  expect(renderReport(makeResult())).not.toContain("DeepSeek");
});
