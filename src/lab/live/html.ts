/** One page that charts a simulated run and the live ones together. */
import { formatCount, sizeUnit, timeUnit } from "../format.ts";
import { type Chart, highest, type Series } from "../report/chart.ts";
import { figure } from "../report/figure.ts";
import { card, factList, markup, section, table } from "../report/markup.ts";
import { chartPage } from "../report/page.ts";
import type { Comparison } from "./comparison.ts";
import type { RunFigures } from "./result.ts";
import { comparisonHeadings, comparisonRows, notesOf } from "./text.ts";

type Timeline = RunFigures["timeline"];
type Column = Exclude<keyof Timeline, "stepSeconds">;

const sandboxes = (): Chart["y"] => ({ name: "sandboxes", size: 1, whole: true });
const charts: Record<Column, readonly [title: string, axisUpTo: (most: number) => Chart["y"]]> = {
  concurrent: ["Concurrency", sandboxes],
  memoryUsedGiB: ["Memory in use", (most) => ({ ...sizeUnit(most), whole: false })],
  waiting: ["Waiting for a start", sandboxes],
  maxStartLatencySeconds: ["Start latency", (most) => ({ ...timeUnit(most), whole: false })],
};

/** Runs of different lengths have different steps. */
function inSteps(timeline: Timeline, column: Column, { step, end }: Chart["x"]): Series["values"] {
  const factor = step / timeline.stepSeconds;
  return Array.from({ length: end / step }, (_, at) => {
    const values = timeline[column].slice(Math.floor(at * factor), Math.ceil((at + 1) * factor));
    return values.length === 0 ? null : highest(values);
  });
}

function chartOf(column: Column, { simulated, live }: Comparison): Chart {
  const timelines = [simulated, ...live].map(({ timeline }) => timeline);
  const step = Math.max(...timelines.map(({ stepSeconds }) => stepSeconds));
  const seconds = Math.max(...timelines.map((it) => it.stepSeconds * it.concurrent.length));
  const x = { kind: "seconds", step, end: step * Math.ceil(seconds / step) } as const;
  const series = timelines.map((timeline, run): Series => {
    const values = inSteps(timeline, column, x);
    return run === 0
      ? { label: "Simulated", color: "blue", shape: "area", merge: "max", values }
      : { label: `Live ${run}`, color: "orange", shape: "line", merge: "max", values };
  });
  const [title, axisUpTo] = charts[column];
  const y = axisUpTo(highest(series.flatMap(({ values }) => values)));
  return { id: column, title, caption: "The highest value in each step.", x, y, series };
}

export function renderComparison(comparison: Comparison): string {
  const { name, seed, detail, workload, placement, overcommit } = comparison.simulated.scenario;
  const title = "The prediction, beside the live runs' median";
  const agreement = card(title, table(title, comparisonHeadings, comparisonRows(comparison)));
  const notes = notesOf(comparison).map((it) => markup`<li>${it}</li>`);
  const figures = (Object.keys(charts) as Column[]).map((it) => figure(chartOf(it, comparison)));
  const facts = factList("scenario", [
    ["Workload", workload],
    ["Policy", `placement ${placement}; overcommit ${overcommit}`],
    ["Runs", `1 simulated and ${formatCount(comparison.live.length, "live run")}`],
    ["Seed", `${seed}, at detail ${detail}`],
  ]);
  return chartPage(
    `${name} · dsec comparison`,
    markup`<header><p><span class="badge">Simulated beside live</span></p><h1>${name}</h1>${facts}</header>`,
    [
      section("Agreement", [agreement, card("Notes", markup`<ul>${notes}</ul>`)]),
      section("Over time", figures),
    ],
    markup`<p>dsec is independent of DeepSeek: these are not measurements of DeepSeek's DSec.</p>`,
  );
}
