/** An experiment file, read and checked for all that needs no scenario. */
import * as Schema from "effect/Schema";
import { basename, dirname, extname, resolve } from "node:path";
import { loadConfig } from "../../config/load.ts";
import { parseOverride } from "../../config/overrides.ts";
import { formatPath, listOf, quote } from "../../config/problems.ts";
import { closestName, foldName } from "../../config/suggest.ts";
import { type Path, refuse } from "../../config/written.ts";
import { integerBetween, withDefault } from "../../core/fields.ts";
import type { ScenarioSource } from "../../sim/scenario/load.ts";
import { ownColumns } from "./csv.ts";

const limits = { seeds: 1000, factors: 16, cells: 2000, runs: 100_000, metrics: 50 } as const;

const Settings = Schema.Record({ key: Schema.String, value: Schema.Unknown });
const Arms = Schema.Record({ key: Schema.String, value: Settings });

const ExperimentFile = Schema.Struct({
  version: withDefault(
    integerBetween(1, 1e6).pipe(
      Schema.filter((it) => it === 1 || `this release reads version 1, not ${it}`),
    ),
    1,
  ),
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
  factors: withDefault(
    Schema.Record({ key: Schema.String, value: Schema.Union(Schema.Array(Schema.Unknown), Arms) }),
    {},
  ),
  metrics: Schema.NonEmptyArray(Schema.String),
  baseline: Schema.optional(Settings),
});
type ExperimentFile = typeof ExperimentFile.Type;

export interface Setting {
  /** `PATH=VALUE`, as for `--set`. */
  readonly text: string;
  /** The path's steps, without letter case or word style. */
  readonly steps: readonly string[];
  /** Where the experiment file has it. */
  readonly at: Path;
}

export interface Level {
  readonly label: string;
  readonly settings: readonly Setting[];
}

export interface Factor {
  readonly name: string;
  readonly levels: readonly Level[];
}

export interface Experiment {
  readonly file: string;
  /** Absolute. File names in the experiment are relative to it. */
  readonly folder: string;
  readonly title: string;
  readonly question: string;
  readonly scenario: ScenarioSource;
  /** For every cell, before its factors' own. */
  readonly settings: readonly Setting[];
  readonly seeds: readonly number[];
  readonly factors: readonly Factor[];
  readonly metrics: readonly string[];
  /** Indexes. */
  readonly baseline: { readonly factor: number; readonly level: number } | undefined;
  readonly placeOf: (path: Path) => string;
}

type Fail = (at: Path, cause: string) => never;

/** Plain JSON would turn `.inf` into null, which silently means the default. */
function toJson(value: unknown): string {
  return JSON.stringify(value, (_, it: unknown) =>
    typeof it === "number" && !Number.isFinite(it) ? String(it) : it,
  );
}

function labelOf(value: unknown): string {
  if (typeof value !== "object" || value === null) return String(value);
  if (Array.isArray(value)) return `[${value.map(labelOf).join(", ")}]`;
  const entries = Object.entries(value).map(([key, it]) => `${key}: ${labelOf(it)}`);
  return `{${entries.join(", ")}}`;
}

function readSetting(path: string, value: unknown, at: Path, fail: Fail): Setting {
  let steps;
  try {
    steps = parseOverride(`${path}=0`).steps.map(foldName);
  } catch {
    return fail(at, "expected a path into the scenario, such as cluster.nodes");
  }
  if (steps[0] === "seed") fail(at, "an experiment takes its seeds from the key seeds");
  return { text: `${path}=${toJson(value)}`, steps, at };
}

function readSettings(settings: typeof Settings.Type, at: Path, fail: Fail): Setting[] {
  return Object.entries(settings).map(([path, it]) => readSetting(path, it, [...at, path], fail));
}

function checkDistinct(items: readonly (string | number)[], at: Path, fail: Fail): void {
  const seen = new Set<string | number>();
  for (const [index, item] of items.entries()) {
    if (seen.has(item)) fail([...at, index], `${quote(String(item))} is given twice`);
    seen.add(item);
  }
}

function readFactor(name: string, written: ExperimentFile["factors"][string], fail: Fail): Factor {
  const at = ["factors", name];
  const levels: Level[] = Array.isArray(written)
    ? written.map((value: unknown, index) => ({
        label: labelOf(value),
        settings: [readSetting(name, value, [...at, index], fail)],
      }))
    : Object.entries(written as typeof Arms.Type).map(([label, settings]) => ({
        label,
        settings: readSettings(settings, [...at, label], fail),
      }));
  if (levels.length === 0) fail(at, "expected at least one value or arm");
  if (ownColumns.includes(name)) fail(at, "the CSV files have a column of this name");
  const labels = levels.map((it) => it.label);
  checkDistinct(labels, at, fail);
  return { name, levels };
}

/** A factor that a later one overwrites would seem to have no effect. */
function checkNoneIsOverwritten(factors: readonly Factor[], fail: Fail): void {
  const setterByPath = new Map<string, string>();
  for (const { name, levels } of factors) {
    const settings = levels.flatMap((it) => it.settings);
    for (const { steps, at } of settings) {
      const earlier = setterByPath.get(JSON.stringify(steps));
      if (earlier === undefined) continue;
      fail(at, `this overwrites what the earlier factor ${quote(earlier)} sets`);
    }
    for (const { steps } of settings) {
      steps.forEach((_, last) => setterByPath.set(JSON.stringify(steps.slice(0, last + 1)), name));
    }
  }
}

function indexIn(names: readonly string[], name: string, at: Path, fail: Fail): number {
  if (names.includes(name)) return names.indexOf(name);
  const near = closestName(name, names);
  const hint = near === undefined ? `expected ${listOf(names, "or")}` : `did you mean ${near}?`;
  return fail(at, `${quote(name)} is not among the factors and their levels; ${hint}`);
}

function readBaseline(
  written: typeof Settings.Type,
  factors: readonly Factor[],
  fail: Fail,
): Experiment["baseline"] {
  const [entry, ...more] = Object.entries(written);
  if (entry === undefined || more.length > 0 || factors.length === 0) {
    fail(["baseline"], "expected one of the factors and one of its levels, as { FACTOR: LEVEL }");
  }
  const at = ["baseline", entry[0]];
  const names = factors.map((it) => it.name);
  const factor = indexIn(names, entry[0], at, fail);
  const labels = factors[factor]!.levels.map((it) => it.label);
  return { factor, level: indexIn(labels, labelOf(entry[1]), at, fail) };
}

function checkSize(
  experiment: Pick<Experiment, "seeds" | "factors" | "metrics">,
  fail: Fail,
): void {
  const { seeds, factors, metrics } = experiment;
  const cells = factors.reduce((product, it) => product * it.levels.length, 1);
  const sizes = [
    ["seeds", "seeds", seeds.length],
    ["metrics", "metrics", metrics.length],
    ["factors", "factors", factors.length],
    ["factors", "cells", cells],
    ["factors", "runs", cells * seeds.length],
  ] as const;
  for (const [key, what, count] of sizes) {
    if (count > limits[what]) fail([key], `${count} ${what}, but the limit is ${limits[what]}`);
  }
}

/** Throws an `InputError`. */
export function readExperiment(file: string): Experiment {
  const { value, placeOf, resolvePath } = loadConfig(ExperimentFile, { file });
  const fail: Fail = (at, cause) => refuse(placeOf(at), `${formatPath(at)}: ${cause}`);
  const { scenario = null, metrics, question } = value;
  if (typeof scenario !== "string" && (typeof scenario !== "object" || Array.isArray(scenario))) {
    fail(["scenario"], "expected a file name or a map");
  }
  const seeds =
    typeof value.seeds === "number"
      ? Array.from({ length: value.seeds }, (_, index) => index + 1)
      : value.seeds;
  const factors = Object.entries(value.factors).map(([name, it]) => readFactor(name, it, fail));
  checkSize({ seeds, factors, metrics }, fail);
  checkDistinct(seeds, ["seeds"], fail);
  checkDistinct(metrics, ["metrics"], fail);
  checkNoneIsOverwritten(factors, fail);
  return {
    file,
    folder: dirname(resolve(file)),
    title: value.title ?? basename(file, extname(file)),
    question,
    scenario:
      typeof scenario === "string"
        ? { file: resolvePath(["scenario"], scenario) }
        : { value: scenario },
    settings: readSettings(value.set, ["set"], fail),
    seeds,
    factors,
    metrics,
    baseline: value.baseline && readBaseline(value.baseline, factors, fail),
    placeOf,
  };
}
