/** Capacity planning: the fewest nodes, or the most load, that meets a scenario's SLO. */
import * as Effect from "effect/Effect";
import { Core, coreLayer } from "../../core/core.ts";
import { attemptInput, InputError } from "../../core/errors.ts";
import type { OwnPolicies } from "../../core/policies/types.ts";
import { overlaid } from "../../sim/api.ts";
import { uncheckedRatioNote } from "../../sim/metrics/summarise.ts";
import type { SimulationResult } from "../../sim/result.ts";
import { type Progress, type RunOptions, runScenario } from "../../sim/run.ts";
import {
  readScenario,
  readScenarioAndPolicies,
  type Scenario,
  type ScenarioSource,
} from "../../sim/scenario/load.ts";
import { findBinding } from "./binding.ts";
import { DemandWatch, type Yardstick } from "./bound.ts";
import { costOf } from "./cost.ts";
import { type Answer, fewestNodes, mostNodes } from "./fewest-nodes.ts";
import { describeScaling } from "./load.ts";
import { mostLoad } from "./most-load.ts";
import type { Margin, PlanResult, PlanRun } from "./result.ts";
import { recordOf, type Trial, Trials } from "./trials.ts";

export interface PlanOptions extends ScenarioSource {
  /** `nodes` by default. */
  readonly find?: "nodes" | "load" | undefined;
  /** How many seeds must all meet the SLO, counting up from the scenario's. At most 100. */
  readonly seeds?: number | undefined;
  /** Your own policies, in place of those that the scenario names. */
  readonly policies?: OwnPolicies | undefined;
  /** Of the simulation that is under way. */
  readonly onProgress?: ((progress: Progress) => void) | undefined;
  /** Called after each simulation. */
  readonly onRun?: ((run: PlanRun) => void) | undefined;
}

const maxSeeds = 100;
const maxMarginNodes = 8;

function refuse(message: string): never {
  throw new InputError({ message });
}

/** Gives the result of a scenario on the unlimited cluster, by `run` or from an earlier run. */
export type ShareUnlimited = (
  scenario: Scenario,
  run: () => Promise<SimulationResult>,
) => Promise<SimulationResult>;

/** Checks the options, and simulates nothing yet. */
export async function prepare(
  options: PlanOptions,
  signal: AbortSignal,
  notes: string[],
  share: ShareUnlimited = (_, run) => run(),
): Promise<Trials> {
  const { file, value, find = "nodes", seeds: count = 1, policies, onRun } = options;
  if (find !== "nodes" && find !== "load") refuse("find: expected nodes or load");
  if (!Number.isInteger(count) || count < 1 || count > maxSeeds) {
    refuse(`seeds: expected a whole number from 1 to ${maxSeeds}`);
  }
  const set = [...(options.set ?? [])];
  if (Object.values((await readScenario(options)).slo).every((limit) => limit === undefined)) {
    set.push("slo.rejected=0");
    notes.push("The scenario has no slo, so the plan is for slo: { rejected: 0 }.");
  }
  const source = { file, value, set };
  const { scenario: given, own } = await readScenarioAndPolicies(source);
  const { trace, resample } = given.workload;
  if (find === "load" && trace !== undefined && resample === undefined) {
    refuse(
      `${file ?? trace}: workload.trace: a replayed trace has no load to scale, as faster arrivals would change its bursts and leave its durations; add workload.resample, or find nodes`,
    );
  }
  if (find === "load") notes.push(describeScaling(given.workload));
  const hasPools =
    given.cluster.nodeList !== undefined ||
    given.cluster.pools.some((pool) => !pool.cloud && pool.nodes > 0);
  const whole = await readScenario({
    ...source,
    set: [...set, `cluster.nodes=${hasPools ? null : 1}`],
  });
  const seeds = Array.from({ length: count }, (_, at) => (given.seed + at) % 2 ** 32);
  return new Trials({
    ...{ source, given, whole, seeds, onRun },
    simulate: (scenario, isUnlimited) => {
      signal.throwIfAborted();
      const layer = coreLayer(scenario.policy, isUnlimited ? {} : overlaid(own, policies));
      const core = Effect.runSync(Effect.provide(Core, layer));
      const run = (watch?: RunOptions["watch"]): Promise<SimulationResult> =>
        runScenario(scenario, core, { signal, onProgress: options.onProgress, watch });
      if (!isUnlimited) return run();
      return share(scenario, async (): Promise<Yardstick> => {
        if (!DemandWatch.appliesTo(scenario)) return run();
        const demand = new DemandWatch(scenario);
        const result = await run(demand.watch);
        return { ...result, leastDemand: demand.leastDemand(result) };
      });
    },
  });
}

async function marginOf(trials: Trials, { nodes, load }: Answer): Promise<Margin> {
  const { seeds, whole } = trials.options;
  const apartFromLost = ({ slo }: Trial): boolean =>
    slo.every((it) => it.met || it.name === "lost");
  const survives = async (size: number): Promise<boolean> =>
    size > 1 && !(await trials.missAt({ nodes: size - 1, load }, seeds, apartFromLost));
  const holdsWithOneFewer = await survives(nodes);
  for (let size = nodes; size <= Math.min(nodes + maxMarginNodes, mostNodes(whole)); size++) {
    if ((await survives(size)) && !(await trials.missAt({ nodes: size, load }))) {
      return { holdsWithOneFewer, nodes: size };
    }
  }
  return { holdsWithOneFewer, nodes: null };
}

function sloRange(runs: readonly Trial[]): PlanResult["slo"] {
  return runs[0]!.slo.map((check, at) => {
    const values = runs.map(({ slo }) => slo[at]!.measured);
    return { ...check, measured: Math.max(...values), best: Math.min(...values) };
  });
}

export function* cautionsOn({ result, slo }: Trial): Iterable<string> {
  yield* result.notes.filter((note) => note !== uncheckedRatioNote);
  const { rejected, requested } = result.sandboxes;
  if (rejected > 0 && !slo.some(({ name }) => name === "rejected")) {
    yield `The SLO does not limit rejections, and ${rejected} of ${requested} sandboxes were rejected.`;
  }
}

async function makePlan(options: PlanOptions, signal: AbortSignal): Promise<PlanResult> {
  const { find = "nodes" } = options;
  const notes: string[] = [];
  const trials = await prepare(options, signal, notes);
  const { given, seeds } = trials.options;
  const search = find === "nodes" ? fewestNodes : mostLoad;
  const answer = await search(trials, seeds);
  const heading = { formatVersion: 1, scenario: given.name, find } as const;
  if ("reason" in answer) {
    const { reason, trial, binding = null } = answer;
    return {
      ...heading,
      ...{ met: false, reason, nodes: null, capacity: null, load: null, set: [], exact: false },
      ...{ slo: sloRange([trial]), missed: recordOf(trial), seeds: [], binding },
      ...{ bound: null, cost: null, margin: null, notes, runs: trials.runs },
    };
  }
  const { nodes, load, exact, beyond } = answer;
  const atAnswer: Trial[] = [];
  const alone: PlanResult["seeds"][number][] = [];
  for (const seed of seeds) {
    atAnswer.push(await trials.run({ nodes, load }, seed));
    const own = seeds.length > 1 ? await search(trials, [seed], answer[find]) : answer;
    alone.push({
      seed,
      ...("reason" in own ? { nodes, load } : { nodes: own.nodes, load: own.load }),
    });
  }
  const missed = beyond && (await trials.missAt(beyond));
  if (find === "load" && missed === undefined) {
    notes.push("The search ends at 64 times the load, so the cluster may take more.");
  }
  const { cpuCores, memoryGiB } = atAnswer[0]!.result.scenario;
  return {
    ...heading,
    ...{ met: true, reason: null, nodes, capacity: { cpuCores, memoryGiB } },
    ...{ load, set: trials.overridesFor(answer), exact },
    slo: sloRange(atAnswer),
    missed: missed ? recordOf(missed) : null,
    seeds: alone,
    binding: missed ? await findBinding(trials, missed) : null,
    bound: await trials.boundAt(answer),
    cost: costOf(await trials.scenarioAt(answer, given.seed), atAnswer[0]!.result),
    margin: await marginOf(trials, answer),
    notes: [...notes, ...cautionsOn(atAnswer[0]!)],
    runs: trials.runs,
  };
}

/** Succeeds with `met: false` and a `reason` where nothing meets the SLO. */
export function plan(options: PlanOptions = {}): Effect.Effect<PlanResult, InputError> {
  return attemptInput((signal) => makePlan(options, signal));
}
