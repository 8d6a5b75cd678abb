import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { drawingOf } from "../../src/lab/experiment/chart-data.ts";
import * as lab from "../../src/lab/experiment/index.ts";
import { metricRows, publishedRows } from "../../src/lab/experiment/tables.ts";
import { folderWith } from "../cli/bin.ts";
import { chromiumPath, launchChromium } from "./chromium.ts";

const design = `seeds: 2
metrics: [events, jobs]
factors: { cluster.nodes: [1, 2], arm: { a: {}, b: { cluster.cpu: 8 } } }
`;
const read = (text, set = []) =>
  lab.readExperiment(join(folderWith({ "e.yaml": text }), "e.yaml"), set);

async function tabulate(
  text,
  events = [
    [1, 2],
    [2, 16],
    [4, 8],
    [0, 3],
  ],
) {
  const sweep = await lab.planSweep(read(text));
  const outcomes = sweep.cells.flatMap(({ runs }, row) =>
    runs.map(({ key }, at) => [
      key,
      { measurement: { numbers: { events: events[row][at], jobs: row }, notes: [] } },
    ]),
  );
  return { experiment: sweep.experiment, results: lab.tabulate(sweep, new Map(outcomes)) };
}

it("takes ratios on the log scale, over a baseline of two factors", async () => {
  const { results } = await tabulate(`${design}baseline: { arm: a, cluster.nodes: 1 }
published: [{ cell: { arm: b, cluster.nodes: 1 }, metric: events, as: inverse-ratio, value: 0.2, note: fitted }]`);
  const [base, spread, steady, withZero] = results.summary.filter((it) => it.metric === "events");
  // The logs of 2 and 8 are ln 4 ± ln 2.
  expect(spread.ratio.mean).toBeCloseTo(4);
  expect(Math.log2(spread.ratio.high / 4)).toBeCloseTo(12.706, 2);
  expect(steady.ratio).toEqual({ n: 2, mean: 4, low: 4, high: 4 });
  expect([base.ratio, withZero.ratio, withZero.difference.mean]).toEqual([null, null, 0]);
  expect(results.published[0].ours.low).toBeCloseTo(1 / spread.ratio.high, 9);
  expect(publishedRows(results)[1].slice(-3)).toEqual(["0.2", "+25%", "fitted"]);
});

it("gives a ratio enough digits to show on which side of 1 its interval lies", async () => {
  const { results } = await tabulate(`${design}baseline: { arm: a }`, [
    [10_000, 10_000],
    [10_020, 10_022],
    [100, 100],
    [80, 81],
  ]);
  const ratios = metricRows(results, "events").map((it) => it.at(-1));
  expect(ratios).toEqual(["ratio", "", "1.0021 [1.0008, 1.0034]", "", "0.805 [0.744, 0.871]"]);
});

it.each([
  ["start: given", /needs find/],
  ["timeout: 30d", /limit is 24d/],
  ["published: [{ cell: { arm: b }, metric: events, value: 1 }]", /level of "cluster.nodes" too/],
  ["published: [{ metric: event, value: 1 }]", /e.yaml:4: .*did you mean events/],
  [
    "baseline: { arm: a }\npublished: [{ cell: { arm: a, cluster.nodes: 1 }, metric: jobs, as: ratio, value: 1 }]",
    /is a baseline/,
  ],
  ["charts: [{ metric: jobs, as: ratio }]", /needs a baseline/],
  ["charts: [{ metric: jobs, name: ../x }]", /lower-case letters/],
  ["charts: [{ metric: jobs }, { metric: jobs }]", /give each chart a name/],
  ["charts: [{ metric: jobs, x: arm, series: arm }]", /uses "arm" twice/],
  ["charts: [{ metric: jobs, x: arms }]", /did you mean arm/],
  ["charts: [{ metric: jobs, x: arm, logX: true }]", /not numeric/],
])("refuses %j", (text, message) => {
  expect(() => read(design + text)).toThrow(message);
});

it.each([
  ["metrics: [slo.met]", /only where the scenario has an slo/],
  ["metrics: [nodes]", /needs find/],
  ["metrics: [slo.jobCompletionP99Ratio]", /sets that limit/],
])("refuses %j, which no run would measure", async (text, message) => {
  await expect(lab.planSweep(read(text))).rejects.toThrow(message);
});

it("refuses a --set that a factor would undo", () => {
  expect(() => read(design, ["cluster.cpu=4"])).toThrow('the factor "arm" would overwrite');
});

it("puts each cell in its place on a chart, and counts what a log axis cannot show", async () => {
  const { experiment, results } = await tabulate(`${design}baseline: { arm: a }
published: [{ cell: { arm: b, cluster.nodes: 1 }, metric: events, as: ratio, value: 5 }]
charts:
  - { metric: events, as: ratio, x: cluster.nodes }
  - { metric: events, x: jobs, logX: true, where: { arm: a } }`);
  const [lines, frontier] = experiment.charts.map((it) => drawingOf(it, results));
  expect(lines.dots.map((it) => [it.series, it.x.mean, it.y?.mean, ...it.published])).toEqual([
    ["a", 1, 1],
    ["b", 1, expect.closeTo(4), 5],
    ["a", 2, 1],
    ["b", 2, undefined],
  ]);
  expect(frontier.dots.map((it) => [it.x?.mean, it.y.mean])).toEqual([
    [undefined, 1.5],
    [2, 6],
  ]);
  expect(frontier.caption).toContain("1 cell has no value");
});

it("numbers a log axis whose values lie between two round ones", async () => {
  const events = [240, 243, 246, 250].map((it) => [it, it]);
  const text = `${design}charts: [{ metric: events, x: cluster.nodes, logY: true }]`;
  const { experiment, results } = await tabulate(text, events);
  const [{ svg }] = await lab.drawCharts(experiment, results);
  expect(svg.match(/>2\d\d</g)?.length).toBeGreaterThanOrEqual(2);
});

it("draws the same default charts every time, and removes stale ones", async () => {
  const { experiment, results } = await tabulate(`${design}baseline: { cluster.nodes: 1, arm: a }`);
  const charts = await lab.drawCharts(experiment, results);
  expect(charts.map((it) => it.name)).toEqual([
    "events",
    "events-difference",
    "events-ratio",
    "jobs",
    "jobs-difference",
  ]);
  expect(await lab.drawCharts(experiment, results)).toEqual(charts);
  const store = new lab.Store(folderWith());
  const files = store.writeCharts(charts.slice(0, 2));
  store.writeCharts(charts.slice(1));
  expect(files.map(existsSync)).toEqual([false, true]);
});

it.skipIf(!chromiumPath)(
  "writes SVG in which names are text, inside the frame (needs Chromium)",
  async () => {
    const name = `</text><script>&amp;"' \u0001`;
    const quoted = JSON.stringify(name);
    const { experiment, results } = await tabulate(`title: ${quoted}
${design.replace("b:", `${quoted}:`)}
charts:
  - { name: a, metric: events, x: cluster.nodes, logY: true, yLabel: ${quoted} }
  - { name: b, metric: events, x: jobs, facet: arm }
  - { name: c, metric: events, x: arm, facet: cluster.nodes }`);
    const browser = await launchChromium(chromiumPath);
    try {
      const page = await browser.newPage();
      for (const { svg } of await lab.drawCharts(experiment, results)) {
        expect(svg).not.toMatch(/NaN|undefined/);
        await page.goto(`data:image/svg+xml,${encodeURIComponent(svg)}`);
        const seen = await page.evaluate(() => {
          const frame = document.documentElement.getBoundingClientRect();
          const texts = [...document.querySelectorAll("text")];
          const outside = texts.filter((it) => {
            const { left, right, bottom } = it.getBoundingClientRect();
            return left < 0 || right > frame.right || bottom > frame.bottom;
          });
          const bad = document.querySelectorAll("script, parsererror").length + outside.length;
          return { bad, title: texts[0].textContent };
        });
        expect(seen).toEqual({ bad: 0, title: name.replace("\u0001", "\uFFFD") });
      }
    } finally {
      await browser.close();
    }
  },
);
