/** An experiment file, read and checked for all that needs no scenario. */
import * as Schema from "effect/Schema";
import { basename, dirname, extname, resolve } from "node:path";
import { readConfigFile } from "../../config/file.ts";
import { loadConfig } from "../../config/load.ts";
import { formatPath } from "../../config/problems.ts";
import { foldName } from "../../config/suggest.ts";
import { Version } from "../../config/version.ts";
import { type Entry, type Path, refuse, type Written } from "../../config/written.ts";
import { parseYaml } from "../../config/yaml.ts";
import { integerBetween, PeriodMs, withDefault } from "../../core/fields.ts";
import type { ScenarioSource } from "../../sim/scenario/load.ts";
import { readOverride } from "../override.ts";
import { type Chart, defaultCharts, readCharts, WrittenChart } from "./charts.ts";
import { checkDistinct, checkNoneIsOverwritten, type Choice, type Factor } from "./factors.ts";
import { type Fail, readChoice, readFactor, readFlagSetting, readSettings } from "./factors.ts";
import { type Design, type Setting, Settings, toJson, WrittenFactor } from "./factors.ts";
import { isFile } from "./fingerprint.ts";
import type { Search } from "./measure.ts";
import { type Published, readPublished, WrittenPublished } from "./published.ts";

export const tracesPrefix = "$DSEC_TRACES/";
// Under the longest that a timer can wait.
const maxTimeoutMs = 24 * 86_400_000;
const limits = {
  seeds: 1000,
  factors: 16,
  cells: 2000,
  runs: 100_000,
  metrics: 50,
  published: 200,
  charts: 50,
} as const;

const ExperimentFile = Schema.Struct({
  version: Version,
  title: Schema.optional(Schema.String),
  question: withDefault(Schema.String, ""),
  scenario: Schema.optional(Schema.Unknown),
  set: withDefault(Settings, {}),
  seeds: withDefault(
    Schema.Union(
      integerBetween(1, limits.seeds),
      Schema.NonEmptyArray(integerBetween(0, 2 ** 32 - 1)),
    ),
    5,
  ),
  factors: withDefault(Schema.Record({ key: Schema.String, value: WrittenFactor }), {}),
  metrics: Schema.NonEmptyArray(Schema.String),
  baseline: Schema.optional(Settings),
  find: Schema.optional(Schema.Literal("nodes", "load")),
  start: Schema.optional(Schema.Literal("estimate", "given")),
  timeout: Schema.optional(
    PeriodMs.pipe(Schema.filter((it) => it <= maxTimeoutMs || "the limit is 24d")),
  ),
  charts: Schema.optional(Schema.Array(WrittenChart)),
  published: withDefault(Schema.Array(WrittenPublished), []),
});
type ExperimentFile = typeof ExperimentFile.Type;

export interface Experiment extends Design {
  readonly file: string;
  /** Absolute. File names in the experiment are relative to it. */
  readonly folder: string;
  readonly title: string;
  readonly question: string;
  readonly scenario: ScenarioSource;
  /** For every cell, before its factors' own. */
  readonly settings: readonly Setting[];
  readonly seeds: readonly number[];
  readonly search: Search | undefined;
  /** For each run. */
  readonly timeoutMs: number | undefined;
  readonly charts: readonly Chart[];
  /** Or else they are the default ones. */
  readonly declaresCharts: boolean;
  readonly published: readonly Published[];
  readonly placeOf: (path: Path) => string;
}

/** Lets a file name a public trace without saying where this machine keeps it. */
function withTraces<Value>(value: Value): Value {
  const folder = process.env["DSEC_TRACES"];
  if (!folder) return value;
  if (typeof value === "string" && value.startsWith(tracesPrefix)) {
    return resolve(folder, value.slice(tracesPrefix.length)) as Value;
  }
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(withTraces) as Value;
  return Object.fromEntries(
    Object.entries(value).map(([key, it]) => [key, withTraces(it)]),
  ) as Value;
}

function flagWithTraces(text: string): string {
  if (!text.includes(tracesPrefix)) return text;
  const { path, value } = readOverride(text);
  return `${path}=${toJson(withTraces(value))}`;
}

/** The keys under each factor, in the order of writing. None for a pipe, which can be read only once. */
function readArmOrders(file: string): Map<string, string[]> {
  if (!isFile(file)) return new Map();
  const entriesOf = (it: Written | undefined): readonly Entry[] =>
    it?.kind === "map" ? it.entries : [];
  const { text, origin } = readConfigFile(file);
  const factors = entriesOf(parseYaml(text, origin)).find((it) => foldName(it.key) === "factors");
  return new Map(
    entriesOf(factors?.value).map(({ key, value }) => [key, entriesOf(value).map((it) => it.key)]),
  );
}

function readBaseline(
  written: typeof Settings.Type,
  factors: readonly Factor[],
  fail: Fail,
): Choice {
  if (Object.keys(written).length === 0 || factors.length === 0) {
    fail(["baseline"], "expected one of the factors and one of its levels, as { FACTOR: LEVEL }");
  }
  return readChoice(written, factors, ["baseline"], fail);
}

function checkSize(
  experiment: Pick<Experiment, "seeds" | "factors" | "metrics">,
  file: ExperimentFile,
  fail: Fail,
): void {
  const { seeds, factors, metrics } = experiment;
  const cells = factors.reduce((product, it) => product * it.levels.length, 1);
  const sizes = [
    ["seeds", "seeds", seeds.length],
    ["metrics", "metrics", metrics.length],
    ["charts", "charts", file.charts?.length ?? 0],
    ["published", "published", file.published.length],
    ["factors", "factors", factors.length],
    ["factors", "cells", cells],
    ["factors", "runs", cells * seeds.length],
  ] as const;
  for (const [key, what, count] of sizes) {
    if (count > limits[what]) fail([key], `${count} ${what}, but the limit is ${limits[what]}`);
  }
}

/** `set` holds `PATH=VALUE` strings for every cell. Throws an `InputError`. */
export function readExperiment(file: string, set: readonly string[] = []): Experiment {
  const { value, placeOf, resolvePath } = loadConfig(ExperimentFile, { file });
  const fail: Fail = (at, cause) => refuse(placeOf(at), `${formatPath(at)}: ${cause}`);
  const { scenario = null, metrics, question, find, start } = value;
  if (typeof scenario !== "string" && (typeof scenario !== "object" || Array.isArray(scenario))) {
    fail(["scenario"], "expected a file name or a map");
  }
  const seeds =
    typeof value.seeds === "number"
      ? Array.from({ length: value.seeds }, (_, index) => index + 1)
      : value.seeds;
  const armOrders = readArmOrders(file);
  const factors = Object.entries(value.factors).map(([name, it]) =>
    readFactor(name, withTraces(it), armOrders.get(name) ?? [], fail),
  );
  checkSize({ seeds, factors, metrics }, value, fail);
  checkDistinct(seeds, ["seeds"], fail);
  checkDistinct(metrics, ["metrics"], fail);
  checkNoneIsOverwritten(factors, fail);
  if (start !== undefined && find === undefined)
    fail(["start"], "this needs find: nodes or find: load");
  const baseline = value.baseline && readBaseline(withTraces(value.baseline), factors, fail);
  const design = { factors, metrics, baseline };
  return {
    file,
    folder: dirname(resolve(file)),
    title: value.title ?? basename(file, extname(file)),
    question,
    scenario:
      typeof scenario === "string"
        ? { file: resolvePath(["scenario"], scenario) }
        : { value: withTraces(scenario) },
    settings: [
      ...readSettings(withTraces(value.set), ["set"], fail),
      ...set.map((it) => readFlagSetting(flagWithTraces(it), factors)),
    ],
    seeds,
    ...design,
    search: find && { find, start: start ?? "estimate" },
    charts: value.charts
      ? readCharts(withTraces(value.charts), design, fail)
      : defaultCharts(design),
    declaresCharts: value.charts !== undefined,
    timeoutMs: value.timeout,
    published: withTraces(value.published).map((it, at) =>
      readPublished(it, design, ["published", at], fail),
    ),
    placeOf,
  };
}
