/** Which charts an experiment has: those that its file declares, or else a few for each metric. */
import * as Schema from "effect/Schema";
import { quote } from "../../config/problems.ts";
import type { Path } from "../../config/written.ts";
import { withDefault } from "../../core/fields.ts";
import { checkDistinct, type Choice, type Factor, type Fail, indexIn } from "./factors.ts";
import { type Design, readChoice, Settings } from "./factors.ts";
import { checkFigure } from "./published.ts";
import { Form } from "./summary.ts";

const limits = { series: 10, panels: 12, rows: 100 } as const;

const Names = Schema.Union(Schema.String, Schema.Array(Schema.String));

export const WrittenChart = Schema.Struct({
  name: Schema.optional(
    Schema.String.pipe(
      Schema.filter(
        (it) =>
          /^[a-z\d][a-z\d-]{0,79}$/.test(it) ||
          "expected up to 80 lower-case letters, digits and hyphens",
      ),
    ),
  ),
  title: Schema.optional(Schema.String),
  metric: Schema.String,
  as: withDefault(Form, "value"),
  x: Schema.optional(Schema.String),
  series: Schema.optional(Names),
  facet: withDefault(Names, []),
  where: withDefault(Settings, {}),
  xLabel: Schema.optional(Schema.String),
  yLabel: Schema.optional(Schema.String),
  logX: withDefault(Schema.Boolean, false),
  logY: withDefault(Schema.Boolean, false),
  ownScales: withDefault(Schema.Boolean, false),
});
type WrittenChart = typeof WrittenChart.Type;

/** Factors are given by their indexes. */
export interface Chart extends Omit<WrittenChart, "name" | "x" | "series" | "facet" | "where"> {
  /** Of its file, without the ending. */
  readonly name: string;
  readonly kind: "lines" | "rows" | "frontier";
  /** The factors that tell the points of one series apart. */
  readonly along: readonly number[];
  /** Only of a frontier. */
  readonly xMetric: string | undefined;
  readonly series: readonly number[];
  readonly facet: readonly number[];
  readonly where: Choice;
}

/** `10%` is 10 and `%`. The amount is NaN if the label is no quantity. */
export function quantityIn(label: string): { readonly amount: number; readonly unit: string } {
  const [, amount, unit = ""] = /^(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)( ?[%×a-z/]*)$/i.exec(label) ?? [];
  return { amount: Number(amount), unit };
}

function isNumeric({ levels }: Factor): boolean {
  const quantities = levels.map((it) => quantityIn(it.label));
  return quantities.every((it) => Number.isFinite(it.amount) && it.unit === quantities[0]!.unit);
}

function combinations(indexes: readonly number[], factors: readonly Factor[]): number {
  return indexes.reduce((product, it) => product * factors[it]!.levels.length, 1);
}

function nameFor({ metric, as }: Pick<WrittenChart, "metric" | "as">): string {
  const words = metric.replace(/([a-z\d])([A-Z])/g, "$1-$2").replace(/[^a-z\d]+/gi, "-");
  return words.toLowerCase() + (as === "value" ? "" : `-${as}`);
}

function readChart(written: WrittenChart, design: Design, at: Path, fail: Fail): Chart {
  checkFigure(written, design, at, fail);
  const { factors, metrics } = design;
  const names = factors.map((it) => it.name);
  const where = readChoice(written.where, factors, [...at, "where"], fail);
  const used = new Set(where.flatMap((label, factor) => (label === undefined ? [] : [factor])));
  const take = (key: "x" | "series" | "facet"): number[] =>
    [written[key] ?? []].flat().map((name) => {
      const factor = indexIn(names, name, "the factors", [...at, key], fail);
      if (used.has(factor)) fail([...at, key], `the chart uses ${quote(name)} twice`);
      used.add(factor);
      return factor;
    });
  const isFrontier =
    written.x !== undefined &&
    indexIn([...names, ...metrics], written.x, "the factors and metrics", [...at, "x"], fail) >=
      names.length;
  const [x, given, facet] = [isFrontier ? [] : take("x"), take("series"), take("facet")];
  const rest = [...factors.keys()].filter((it) => !used.has(it) && factors[it]!.levels.length > 1);
  const [along, series] = x.length > 0 ? [x, [...given, ...rest]] : [rest, given];
  const kind = isFrontier
    ? "frontier"
    : x.length > 0 && isNumeric(factors[x[0]!]!)
      ? "lines"
      : "rows";
  for (const [what, indexes] of [
    ["series", series],
    ["panels", facet],
    ["rows", kind === "rows" ? along : []],
  ] as const) {
    const count = combinations(indexes, factors);
    if (count > limits[what]) fail(at, `${count} ${what}, but the limit is ${limits[what]}`);
  }
  if (written.logX && kind === "rows")
    fail([...at, "logX"], "x is not numeric; the metric's axis is logY");
  if (
    written.logX &&
    kind === "lines" &&
    factors[x[0]!]!.levels.some((it) => quantityIn(it.label).amount <= 0)
  ) {
    fail([...at, "logX"], "a log axis needs positive levels");
  }
  const name = written.name ?? nameFor(written);
  return {
    ...written,
    name,
    kind,
    along,
    series,
    facet,
    where,
    xMetric: isFrontier ? written.x : undefined,
  };
}

export function readCharts(written: readonly WrittenChart[], design: Design, fail: Fail): Chart[] {
  const charts = written.map((it, at) => readChart(it, design, ["charts", at], fail));
  checkDistinct(
    charts.map((it) => it.name),
    ["charts"],
    (at, cause) => fail(at, `the name ${cause}; give each chart a name`),
  );
  return charts;
}

/** None if the cells are too many to read. */
export function defaultCharts({ factors, metrics, baseline }: Design): Chart[] {
  const all = [...factors.keys()];
  const x = factors.findIndex((it) => it.levels.length >= 3 && isNumeric(it));
  const others = all.filter((it) => it !== x);
  const hasLines = x >= 0 && combinations(others, factors) <= limits.series;
  if (!hasLines && combinations(all, factors) > limits.rows) return [];
  const layout = hasLines
    ? ({ kind: "lines", along: [x], series: others } as const)
    : ({ kind: "rows", along: all, series: [] } as const);
  const plain = {
    xMetric: undefined,
    facet: [],
    where: [],
    logX: false,
    logY: false,
    ownScales: false,
  };
  const forms: Form[] = baseline ? ["value", "difference", "ratio"] : ["value"];
  return metrics.flatMap((metric) =>
    forms.map((as) => ({ ...plain, ...layout, metric, as, name: nameFor({ metric, as }) })),
  );
}
