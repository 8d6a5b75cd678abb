import type { Unit } from "../format.ts";

export interface Series {
  readonly label: string;
  /** Names a custom property of the style sheet, which has a value for each theme. */
  readonly color: string;
  /** `stack` lies on top of the stacked series before it; `limit` is a dashed line. */
  readonly shape: "area" | "line" | "stack" | "limit";
  /** How neighbouring points merge when there is room for only one. */
  readonly merge: "max" | "min" | "mean" | "sum";
  /** Null where the series does not apply. */
  readonly values: readonly (number | null)[];
  readonly startsHidden?: boolean;
}

/** Everything that the browser needs to draw one chart. It travels as JSON. */
export interface Chart {
  readonly id: string;
  readonly title: string;
  /** The finding in words, which also stands in for the picture. */
  readonly caption: string;
  /** Point `i` covers `step` from `i * step`, and the last one stops at `end`. */
  readonly x: { readonly kind: "seconds" | "nodes"; readonly step: number; readonly end: number };
  /** Values are shown divided by the unit's size. Whole ones get no fractional ticks. */
  readonly y: Unit & { readonly whole: boolean };
  /** Equally long. With none, the caption says why. */
  readonly series: readonly Series[];
}

export function highest(values: readonly (number | null)[]): number {
  return values.reduce<number>((most, value) => Math.max(most, value ?? 0), 0);
}

function mergeValues(values: readonly (number | null)[], how: Series["merge"]): number | null {
  const present = values.filter((value) => value !== null);
  if (present.length === 0) return null;
  if (how === "max" || how === "min") return present.reduce((a, b) => Math[how](a, b));
  const sum = present.reduce((a, b) => a + b);
  return how === "sum" ? sum : sum / present.length;
}

/** The same chart in at most `maxPoints` wider steps. */
export function coarsen(chart: Chart, maxPoints: number): Chart {
  const points = chart.series[0]?.values.length ?? 0;
  const factor = Math.max(1, Math.ceil(points / maxPoints));
  const series = chart.series.map((it) => ({
    ...it,
    values: Array.from({ length: Math.ceil(points / factor) }, (_, index) =>
      mergeValues(it.values.slice(index * factor, (index + 1) * factor), it.merge),
    ),
  }));
  return { ...chart, x: { ...chart.x, step: chart.x.step * factor }, series };
}
