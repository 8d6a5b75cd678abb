/** Turns a simulation, or a capacity search, into named numbers. */
import * as Effect from "effect/Effect";
import * as Either from "effect/Either";
import { simulate, type SimulateOptions } from "../../sim/api.ts";
import { uncheckedRatioNote } from "../../sim/metrics/summarise.ts";
import type { SimulationResult, SloCheck } from "../../sim/result.ts";
import { readScenario, type ScenarioSource } from "../../sim/scenario/load.ts";
import { fewestNodes } from "../plan/fewest-nodes.ts";
import { mostLoad } from "../plan/most-load.ts";
import { cautionsOn, prepare, type ShareUnlimited } from "../plan/plan.ts";
import { checkJobRatio, jobRatioName } from "../plan/trials.ts";

export interface Search {
  readonly find: "nodes" | "load";
  /** `given` is the scenario's own nodes and load. */
  readonly start: "estimate" | "given";
}

export interface Measurement {
  /** All that the run gave, so that asking for another metric repeats no run. */
  readonly numbers: Readonly<Record<string, number>>;
  readonly notes: readonly string[];
  /** Why a search found no answer. */
  readonly unmet?: string | undefined;
}

export const sloMetric = "slo.met";
export const jobRatioMetric = "slo.jobCompletionP99Ratio";
export const searchMetrics: readonly string[] = ["nodes", "bound", "load", "met", "simulations"];

// A run is ended by killing its process.
const neverAborted = new AbortController().signal;

function numbersIn(value: unknown, path: readonly string[]): [string, number][] {
  if (typeof value === "number") return Number.isFinite(value) ? [[path.join("."), value]] : [];
  if (typeof value !== "object" || value === null || Array.isArray(value)) return [];
  return Object.entries(value).flatMap(([key, it]) => numbersIn(it, [...path, key]));
}

function numbersOf(result: SimulationResult, checks: readonly SloCheck[]): Measurement["numbers"] {
  const slo = {
    met: checks.length > 0 ? Number(checks.every((it) => it.met)) : undefined,
    jobCompletionP99Ratio: checks.find((it) => it.name === jobRatioName)?.measured,
  };
  const figures = { ...result, formatVersion: undefined, timeline: undefined, slo };
  return Object.fromEntries(numbersIn(figures, []));
}

export async function measureOnce(
  options: SimulateOptions,
  share?: ShareUnlimited,
): Promise<Measurement> {
  const outcome = await Effect.runPromise(Effect.either(simulate(options)));
  if (Either.isLeft(outcome)) throw outcome.left;
  const result = outcome.right;
  const checks = [...result.slo];
  const limit = (await readScenario(options)).slo.jobCompletionP99Ratio;
  // Second, so that another process has had the longest time to store it.
  if (limit !== undefined) {
    const trials = await prepare({ ...options, onProgress: undefined }, neverAborted, [], share);
    const best = await trials.runUnlimited(1, result.scenario.seed);
    checks.push(checkJobRatio(limit, result, best.result));
  }
  const notes = result.notes.filter((it) => it !== uncheckedRatioNote);
  return { numbers: numbersOf(result, checks), notes };
}

export async function measureSearch(
  source: ScenarioSource,
  { find, start }: Search,
  share: ShareUnlimited,
): Promise<Measurement> {
  const notes: string[] = [];
  const trials = await prepare({ ...source, find }, neverAborted, notes, share);
  const { given, seeds } = trials.options;
  const point = { nodes: given.nodes.filter(({ spec }) => !spec.cloud).length, load: 1 };
  const search = find === "nodes" ? fewestNodes : mostLoad;
  const answer = await search(trials, seeds, start === "given" ? point[find] : undefined);
  const simulations = trials.runs.length;
  if ("reason" in answer) {
    return { numbers: { met: 0, "slo.met": 0, simulations }, notes, unmet: answer.reason };
  }
  const { nodes, load, beyond } = answer;
  const trial = await trials.run({ nodes, load }, given.seed);
  if (find === "load" && beyond === undefined) {
    notes.push("A search ended at 64 times the load, so its cluster may take more.");
  }
  const bound = await trials.boundAt(answer);
  const found = { nodes, ...(bound && { bound: bound.nodes }), load, met: 1, simulations };
  return {
    numbers: { ...numbersOf(trial.result, trial.slo), ...found },
    notes: [...notes, ...cautionsOn(trial)],
  };
}

/** Read off a simulation of one sandbox, so that no list has to follow the result's type. */
export async function metricNames(isSearch: boolean): Promise<string[]> {
  const workload = { generator: { jobs: [{ count: 1, size: 1, lifetime: 1 }] } };
  const { numbers } = await measureOnce({ value: { cluster: { nodes: 1 }, workload } });
  return [...(isSearch ? searchMetrics : []), ...Object.keys(numbers), sloMetric, jobRatioMetric];
}
