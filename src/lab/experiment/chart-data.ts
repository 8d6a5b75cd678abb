/** A chart's points and words, taken from the results. */
import { formatCount } from "../format.ts";
import type { Dot, Drawing, Span } from "../report/drawing.ts";
import { type Chart, quantityIn } from "./charts.ts";
import { isChosen } from "./factors.ts";
import type { Results } from "./results.ts";
import type { Interval } from "./statistics.ts";
import { figureOf } from "./summary.ts";
import { describeBaseline } from "./tables.ts";

function spanOf(interval: Interval | null | undefined, isLog: boolean): Span | undefined {
  const { mean = null, low = null, high = null } = interval ?? {};
  if (mean === null || (isLog && mean <= 0)) return undefined;
  return { mean, low: low ?? mean, high: high ?? mean };
}

function describeFigure({ metric, as }: Chart, results: Results): string {
  const baseline = describeBaseline(results);
  return {
    value: metric,
    difference: `${metric}, less that of ${baseline}`,
    ratio: `${metric}, over that of ${baseline}`,
    "inverse-ratio": `${metric} of ${baseline}, over each one's`,
  }[as];
}

export function drawingOf(chart: Chart, results: Results): Drawing {
  const { kind, metric, as, along, xMetric, logX, logY } = chart;
  const { factors, seeds, summary, baseline } = results;
  const neutral = as === "value" ? undefined : as === "difference" ? 0 : 1;
  const xByCell = new Map(
    summary.filter((it) => it.metric === xMetric).map((it) => [JSON.stringify(it.levels), it]),
  );
  const baselineLevels = factors.map((name) => baseline.find((it) => it.factor === name)?.level);
  const cells = summary.filter((it) => it.metric === metric && isChosen(it.levels, chart.where));
  const dots = cells.map((cell): Dot => {
    const { levels } = cell;
    // A bare number says nothing, where an arm's name does.
    const describe = (indexes: readonly number[], isBare = false): string =>
      indexes
        .map((it) =>
          isBare || !/^([-\d.]|true$|false$)/.test(levels[it]!)
            ? levels[it]
            : `${factors[it]} ${levels[it]}`,
        )
        .join(", ");
    const exactly = (mean: number): Interval => ({ n: cell.n, mean, low: null, high: null });
    const isBaseline = neutral !== undefined && cell.n > 0 && isChosen(levels, baselineLevels);
    const x =
      kind === "lines"
        ? exactly(quantityIn(levels[along[0]!]!).amount)
        : xByCell.get(JSON.stringify(levels));
    const published = results.published.filter(
      (it) => it.metric === metric && it.as === as && isChosen(levels, it.levels),
    );
    return {
      panel: describe(chart.facet),
      series: describe(chart.series),
      label: describe(along, along.length === 1),
      x: spanOf(x, logX),
      y: spanOf(isBaseline ? exactly(neutral) : figureOf(cell, as), logY),
      published: published.map((it) => it.value).filter((it) => !logY || it > 0),
    };
  });
  const absent = dots.filter((it) => !it.y || (kind !== "rows" && !it.x)).length;
  const partial = cells.filter(
    (it) => it.n > 0 && (figureOf(it, as) ?? it).n < seeds.length,
  ).length;
  const fixed = chart.where.flatMap((level, it) =>
    level === undefined ? [] : [`${factors[it]}=${level}`],
  );
  const caption = [
    `Simulated: ${seeds.length > 1 ? `means of ${seeds.length} seeds, with 95% intervals` : "one seed"}.`,
    fixed.length > 0 ? `At ${fixed.join(", ")}.` : "",
    kind === "frontier" && along.length > 0
      ? `Points differ in ${along.map((it) => factors[it]).join(", ")}.`
      : "",
    absent > 0 ? `${formatCount(absent, "cell has", "cells have")} no value to draw.` : "",
    partial > 0 ? `${formatCount(partial, "cell lacks", "cells lack")} some seeds.` : "",
  ];
  return {
    ...{ kind, dots, neutral, logX, logY, ownScales: chart.ownScales },
    title: chart.title ?? results.title,
    caption: caption.filter((it) => it !== "").join(" "),
    xLabel: chart.xLabel ?? xMetric ?? along.map((it) => factors[it]).join(", "),
    xUnit: kind === "lines" ? quantityIn(dots[0]!.label).unit : "",
    yLabel: chart.yLabel ?? describeFigure(chart, results),
  };
}
