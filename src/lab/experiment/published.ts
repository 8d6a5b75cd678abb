/** Figures from elsewhere, and how far ours are from them. */
import * as Schema from "effect/Schema";
import { quote } from "../../config/problems.ts";
import type { Path } from "../../config/written.ts";
import { withDefault } from "../../core/fields.ts";
import { type Design, type Fail, indexIn, isChosen, readChoice, Settings } from "./factors.ts";
import type { Interval } from "./statistics.ts";
import { figureOf, Form, type Summary } from "./summary.ts";

export const WrittenPublished = Schema.Struct({
  cell: withDefault(Settings, {}),
  metric: Schema.String,
  as: withDefault(Form, "value"),
  value: Schema.Finite,
  note: withDefault(Schema.String, ""),
});

export interface Published extends Omit<typeof WrittenPublished.Type, "cell"> {
  /** One for each factor. */
  readonly levels: readonly string[];
}

export interface Comparison extends Published {
  readonly ours: Interval | null;
  /** Ours over the published value, less 1. */
  readonly relativeError: number | null;
}

export function checkFigure(
  { metric, as }: Pick<Published, "metric" | "as">,
  { metrics, baseline }: Design,
  at: Path,
  fail: Fail,
): void {
  indexIn(metrics, metric, "the experiment's metrics", [...at, "metric"], fail);
  if (as !== "value" && baseline === undefined) fail([...at, "as"], `${as} needs a baseline`);
}

export function readPublished(
  { cell, ...figure }: typeof WrittenPublished.Type,
  design: Design,
  at: Path,
  fail: Fail,
): Published {
  checkFigure(figure, design, at, fail);
  const choice = readChoice(cell, design.factors, [...at, "cell"], fail);
  const levels = design.factors.map(({ name, levels: [first, ...more] }, factor) => {
    const label = choice[factor] ?? (more.length === 0 ? first!.label : undefined);
    return label ?? fail([...at, "cell"], `expected a level of ${quote(name)} too`);
  });
  if (figure.as !== "value" && isChosen(levels, design.baseline!)) {
    fail([...at, "cell"], `this cell is a baseline, so it has no ${figure.as}`);
  }
  if (figure.as.endsWith("ratio") && figure.value <= 0)
    fail([...at, "value"], "a ratio must be positive");
  return { levels, ...figure };
}

export function compare(published: Published, summary: readonly Summary[]): Comparison {
  const { levels, metric, as, value } = published;
  const ours = figureOf(
    summary.find((it) => it.metric === metric && isChosen(it.levels, levels))!,
    as,
  );
  const relativeError = ours === null || value === 0 ? null : ours.mean! / value - 1;
  return { ...published, ours, relativeError };
}
