/** Runs variants of one scenario, each at most once, and keeps the record. */
import { InputError } from "../../core/errors.ts";
import type { SimulationResult, SloCheck } from "../../sim/result.ts";
import { readScenario, type Scenario, type ScenarioSource } from "../../sim/scenario/load.ts";
import { boundOf, DemandWatch, type Yardstick } from "./bound.ts";
import { loadOverrides } from "./load.ts";
import { relaxed, unlimited } from "./relax.ts";
import type { Bound, PlanRun, Resource } from "./result.ts";

export interface Point {
  readonly nodes: number;
  readonly load: number;
}

export interface Trial extends PlanRun {
  readonly result: Yardstick;
}

export function recordOf({ nodes, load, seed, unlimited, relaxed, met, slo }: PlanRun): PlanRun {
  return { nodes, load, seed, unlimited, relaxed, met, slo };
}

/** How far a run is from the SLO: zero if it is met. Only for comparing runs of one scenario. */
export function shortfall({ slo }: PlanRun): number {
  return slo.reduce(
    (sum, { met, measured, limit }) => sum + (met ? 0 : (measured - limit) / (limit || 1)),
    0,
  );
}

export const jobRatioName = "job completion p99 ratio";

/** `best` is the same seed's run on the unlimited cluster. */
export function checkJobRatio(
  limit: number,
  result: SimulationResult,
  best: SimulationResult,
): SloCheck {
  const bestSeconds = best.jobCompletionSeconds.p99;
  if (bestSeconds === 0 && best.sandboxes.completed > 0) {
    const cause = "the workload has no jobs that take time; a trace needs a job column";
    throw new InputError({
      message: `${result.scenario.name}: slo.jobCompletionP99Ratio: ${cause}`,
    });
  }
  const measured = bestSeconds > 0 ? result.jobCompletionSeconds.p99 / bestSeconds : 1;
  return { name: jobRatioName, limit, measured, met: measured <= limit };
}

export interface TrialsOptions {
  readonly source: ScenarioSource;
  readonly given: Scenario;
  /** With a node of every pool, which scaling down may round away. */
  readonly whole: Scenario;
  readonly seeds: readonly number[];
  readonly simulate: (scenario: Scenario, isUnlimited: boolean) => Promise<Yardstick>;
  readonly onRun: ((run: PlanRun) => void) | undefined;
}

export class Trials {
  readonly runs: PlanRun[] = [];
  readonly options: TrialsOptions;
  private readonly done = new Map<string, Trial>();

  constructor(options: TrialsOptions) {
    this.options = options;
  }

  overridesFor({ nodes, load }: Point): string[] {
    return [`cluster.nodes=${nodes}`, ...loadOverrides(this.options.given.workload, load)];
  }

  scenarioAt(point: Point, seed: number): Promise<Scenario> {
    const { source } = this.options;
    const set = [...(source.set ?? []), ...this.overridesFor(point), `seed=${seed}`];
    return readScenario({ ...source, set });
  }

  run(point: Point, seed: number, lifted: readonly Resource[] = []): Promise<Trial> {
    return this.once({ ...point, seed, unlimited: false, relaxed: lifted });
  }

  runUnlimited(load: number, seed: number, lifted: readonly Resource[] = []): Promise<Trial> {
    const nodes = this.options.whole.nodes.filter(({ spec }) => !spec.cloud).length;
    return this.once({ nodes, load, seed, unlimited: true, relaxed: lifted });
  }

  /** Null too where the answer is smaller, since failures or rounded pools can void the bound. */
  async boundAt({ nodes, load }: Point): Promise<Bound | null> {
    if (!DemandWatch.appliesTo(this.options.given)) return null;
    const yardsticks: Yardstick[] = [];
    for (const seed of this.options.seeds) {
      yardsticks.push((await this.runUnlimited(load, seed)).result);
    }
    const bound = boundOf(this.options.whole, yardsticks);
    return bound !== null && bound.nodes <= nodes ? bound : null;
  }

  /** The first seed's run that fails the test, if any does. */
  async missAt(
    point: Point,
    seeds = this.options.seeds,
    passes = (trial: Trial): boolean => trial.met,
  ): Promise<Trial | undefined> {
    for (const seed of seeds) {
      const trial = await this.run(point, seed);
      if (!passes(trial)) return trial;
    }
    return undefined;
  }

  private async once(wanted: Omit<PlanRun, "met" | "slo">): Promise<Trial> {
    const { nodes, load, seed } = wanted;
    const key = JSON.stringify([nodes, load, seed, wanted.unlimited, wanted.relaxed]);
    const known = this.done.get(key);
    if (known !== undefined) return known;
    const plain = await this.scenarioAt(wanted, seed);
    const scenario = relaxed(wanted.unlimited ? unlimited(plain) : plain, wanted.relaxed);
    const result = await this.options.simulate(scenario, wanted.unlimited);
    const slo = [...result.slo];
    const limit = scenario.slo.jobCompletionP99Ratio;
    if (limit !== undefined) {
      const best = wanted.unlimited ? result : (await this.runUnlimited(load, seed)).result;
      slo.push(checkJobRatio(limit, result, best));
    }
    const met = slo.every((check) => check.met);
    const trial = { ...wanted, nodes: result.scenario.nodes, met, slo, result };
    this.done.set(key, trial);
    this.runs.push(recordOf(trial));
    this.options.onRun?.(recordOf(trial));
    return trial;
  }
}
