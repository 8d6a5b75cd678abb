/** An experiment's settings, factors and levels. */
import * as Schema from "effect/Schema";
import { parseOverride } from "../../config/overrides.ts";
import { listOf, quote } from "../../config/problems.ts";
import { closestName, foldName } from "../../config/suggest.ts";
import { type Path, refuse } from "../../config/written.ts";
import { ownColumns } from "./columns.ts";

export const Settings = Schema.Record({ key: Schema.String, value: Schema.Unknown });
const Arms = Schema.Record({ key: Schema.String, value: Settings });

export const WrittenFactor = Schema.Union(Schema.Array(Schema.Unknown), Arms);

export interface Setting {
  /** `PATH=VALUE`, as for `--set`. */
  readonly text: string;
  /** The path's steps, without letter case or word style. */
  readonly steps: readonly string[];
  /** Where the experiment file has it, unless it is from the command line. */
  readonly at: Path | undefined;
}

export interface Level {
  readonly label: string;
  readonly settings: readonly Setting[];
}

export interface Factor {
  readonly name: string;
  readonly levels: readonly Level[];
}

export type Fail = (at: Path, cause: string) => never;

/** Plain JSON would turn `.inf` into null, which silently means the default. */
export function toJson(value: unknown): string {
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

export function readSettings(settings: typeof Settings.Type, at: Path, fail: Fail): Setting[] {
  return Object.entries(settings).map(([path, it]) => readSetting(path, it, [...at, path], fail));
}

export function checkDistinct(items: readonly (string | number)[], at: Path, fail: Fail): void {
  const seen = new Set<string | number>();
  for (const [index, item] of items.entries()) {
    if (seen.has(item)) fail([...at, index], `${quote(String(item))} is given twice`);
    seen.add(item);
  }
}

/** An object lists keys that look like integers first, whatever the order of writing. */
function inOrder(
  arms: typeof Arms.Type,
  order: readonly string[],
): [string, typeof Settings.Type][] {
  const rank = new Map([...new Set(order)].map((name, at) => [name, at]));
  return Object.entries(arms).sort(([a], [b]) => (rank.get(a) ?? 0) - (rank.get(b) ?? 0));
}

/** `armOrder` holds the names of arms as the file lists them. */
export function readFactor(
  name: string,
  written: typeof WrittenFactor.Type,
  armOrder: readonly string[],
  fail: Fail,
): Factor {
  const at = ["factors", name];
  const levels: Level[] = Array.isArray(written)
    ? written.map((value: unknown, index) => ({
        label: labelOf(value),
        settings: [readSetting(name, value, [...at, index], fail)],
      }))
    : inOrder(written as typeof Arms.Type, armOrder).map(([label, settings]) => ({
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
export function checkNoneIsOverwritten(factors: readonly Factor[], fail: Fail): void {
  const setterByPath = new Map<string, string>();
  for (const { name, levels } of factors) {
    const settings = levels.flatMap((it) => it.settings);
    for (const { steps, at } of settings) {
      const earlier = setterByPath.get(JSON.stringify(steps));
      if (earlier === undefined) continue;
      fail(at!, `this overwrites what the earlier factor ${quote(earlier)} sets`);
    }
    for (const { steps } of settings) {
      steps.forEach((_, last) => setterByPath.set(JSON.stringify(steps.slice(0, last + 1)), name));
    }
  }
}

/** A `--set` is for every cell, so no factor may undo it. */
export function readFlagSetting(text: string, factors: readonly Factor[]): Setting {
  const steps = parseOverride(text).steps.map(foldName);
  if (steps[0] === "seed")
    refuse(`--set ${text}`, "an experiment takes its seeds from the key seeds");
  const covers = (it: Setting): boolean => it.steps.every((step, at) => step === steps[at]);
  const rival = factors.find(({ levels }) => levels.some((it) => it.settings.some(covers)));
  if (rival) refuse(`--set ${text}`, `the factor ${quote(rival.name)} would overwrite this`);
  return { text, steps, at: undefined };
}

export function indexIn(
  names: readonly string[],
  name: string,
  what: string,
  at: Path,
  fail: Fail,
): number {
  if (names.includes(name)) return names.indexOf(name);
  const near = closestName(name, names);
  const expected = names.length > 0 ? `expected ${listOf(names, "or")}` : "there are none";
  const hint = near === undefined ? expected : `did you mean ${near}?`;
  return fail(at, `${quote(name)} is not among ${what}; ${hint}`);
}

/** For each factor, the label of the level that is named, if one is. */
export type Choice = readonly (string | undefined)[];

/** What an experiment varies, measures and compares with. */
export interface Design {
  readonly factors: readonly Factor[];
  readonly metrics: readonly string[];
  readonly baseline: Choice | undefined;
}

/** Reads `{ FACTOR: LEVEL, ... }`. */
export function readChoice(
  written: typeof Settings.Type,
  factors: readonly Factor[],
  at: Path,
  fail: Fail,
): Choice {
  const names = factors.map((it) => it.name);
  const choice = factors.map((): string | undefined => undefined);
  for (const [name, level] of Object.entries(written)) {
    const factor = indexIn(names, name, "the factors", [...at, name], fail);
    const labels = factors[factor]!.levels.map((it) => it.label);
    choice[factor] = labels[indexIn(labels, labelOf(level), "its levels", [...at, name], fail)];
  }
  return choice;
}

export function isChosen(labels: readonly string[], choice: Choice): boolean {
  return choice.every((label, factor) => label === undefined || label === labels[factor]);
}
