/** The search for the fewest nodes. */
import type { NodeSpec } from "../../core/model.ts";
import type { SimulationResult } from "../../sim/result.ts";
import { maxViews } from "../../sim/scenario/checks.ts";
import type { Scenario } from "../../sim/scenario/load.ts";
import { maxNodes } from "../../sim/scenario/schema.ts";
import { formatCount } from "../format.ts";
import { capacityOf } from "./bound.ts";
import { describeFailure, explainUnlimited, explainUnsuited, type Hopeless } from "./reasons.ts";
import { roomOnNodes } from "./relax.ts";
import { findEdge, stepFromKnown } from "./search.ts";
import { type Point, shortfall, type Trial, type Trials } from "./trials.ts";

export interface Answer extends Point {
  readonly exact: boolean;
  /** The next step, which missed. */
  readonly beyond: Point | undefined;
}

type Demand = readonly [amount: number, capacity: (node: NodeSpec) => number];

const stallsAllowed = 2;
const leastGain = 0.1;

export function mostNodes({ nodes, cluster }: Scenario): number {
  const cloud = nodes.filter(({ spec }) => spec.cloud).length;
  return Math.min(maxNodes, Math.floor(maxViews / cluster.placers)) - cloud;
}

function demandsOf({ resources, peakConcurrent }: SimulationResult, byUse: boolean): Demand[] {
  const cores = byUse ? resources.peakCpuDemandCores : resources.peakCpuRequestedCores;
  const memoryGiB = byUse ? resources.peakMemoryUsedGiB : resources.peakMemoryRequestedGiB;
  return [
    [1000 * cores, capacityOf.cpu],
    [1024 * memoryGiB, capacityOf.memory],
    [1024 * resources.peakDiskRequestedGiB, capacityOf.disk],
    [1000 * resources.peakGpusRequested, capacityOf.gpus],
    [peakConcurrent, capacityOf.slots],
  ];
}

/** No smaller cluster holds the demands, however well it is packed. */
function nodesToHold({ nodes }: Scenario, demands: readonly Demand[]): number {
  const own = nodes.map(({ spec }) => spec).filter(({ cloud }) => !cloud);
  const cloud = nodes.map(({ spec }) => spec).filter(({ cloud }) => cloud);
  const kinds = [...new Set(own)];
  const sizes = demands.map(([amount, capacity]) => {
    const total = (specs: NodeSpec[]): number => specs.reduce((sum, it) => sum + capacity(it), 0);
    // Scaling may round each of several pools up by a node.
    const left = amount - total(cloud) - (kinds.length > 1 ? total(kinds) : 0);
    return total(own) > 0 ? Math.ceil((left * own.length) / total(own) - 1e-9) : 1;
  });
  return Math.max(1, ...sizes);
}

/** Whether every request must be held in full from its arrival, as on the unlimited cluster. */
function holdsEveryRequest({ slo, policy, costs, failures }: Scenario, trial: Trial): boolean {
  const mayFail = failures.planned.length > 0 || (failures.nodeEvery ?? failures.placerEvery);
  return (
    slo.rejected === 0 &&
    policy.queueTimeout === 0 &&
    costs.name === "ideal" &&
    trial.result.scenario.overcommit === "none" &&
    !mayFail
  );
}

/** Watches the misses on the way up, and tells when more nodes cannot help. */
function makeJudge(
  trials: Trials,
  best: SimulationResult,
): (trial: Trial) => Promise<Hopeless | undefined> {
  const { whole } = trials.options;
  const own = whole.nodes.filter(({ spec }) => !spec.cloud);
  const kinds = [...new Set(own)];
  const rarest = Math.min(...kinds.map((kind) => own.filter((it) => it === kind).length));
  const everyPool = kinds.length > 1 ? own.length : 1;
  const ample = Math.max(everyPool, nodesToHold(whole, demandsOf(best, false)));
  const nodeEach = (best.peakConcurrent + best.placement.peakWaiting) * (own.length / rarest);
  let last: Trial | undefined;
  let stalls = 0;
  return async (trial) => {
    const { sandboxes, placement } = trial.result;
    const unsuited = trial.nodes >= everyPool ? explainUnsuited(trial) : undefined;
    if (unsuited !== undefined || trial.nodes < ample) return unsuited;
    const size = formatCount(trial.nodes, "node");
    const isCrowded = sandboxes.rejected > best.sandboxes.rejected + placement.unsuited;
    if (!isCrowded && trial.slo.some((it) => it.name === "lost" && !it.met && it.limit === 0)) {
      const reason = `A node that fails loses its sandboxes, so only luck meets slo.lost. With ${size}: ${describeFailure(trial)}.`;
      return { reason, trial };
    }
    if (last !== undefined && trial.nodes < 1.9 * last.nodes) return undefined;
    const gains = last === undefined || shortfall(trial) < (1 - leastGain) * shortfall(last);
    // A group, or a small pool, may need many more nodes before anything improves.
    stalls = gains || (isCrowded && trial.nodes < nodeEach) ? 0 : stalls + 1;
    last = trial;
    if (stalls < stallsAllowed) return undefined;
    // A wait for room can stay as long over many sizes, and then vanish.
    const point = { nodes: trial.nodes, load: 1 };
    if (trial.nodes < nodeEach && (await trials.run(point, trial.seed, roomOnNodes)).met) {
      return undefined;
    }
    const reason = `Doubling the cluster twice, to ${size}, hardly helped: ${describeFailure(trial)}.`;
    return { reason, trial };
  };
}

export async function fewestNodes(
  trials: Trials,
  seeds: readonly number[],
  known?: number,
): Promise<Answer | Hopeless> {
  const { given, whole } = trials.options;
  const yardsticks: SimulationResult[] = [];
  for (const seed of seeds) {
    const trial = await trials.runUnlimited(1, seed);
    if (!trial.met) return explainUnlimited(trials, trial);
    yardsticks.push(trial.result);
  }
  const toHold = (byUse: boolean): number =>
    Math.max(...yardsticks.map((it) => nodesToHold(whole, demandsOf(it, byUse))));
  const missAt = (nodes: number): Promise<Trial | undefined> =>
    trials.missAt({ nodes, load: 1 }, seeds);
  const byRequests = whole.policy.overcommit.name === "none";
  const most = mostNodes(whole);
  // Requests far above the use must not send the first run to thousands of nodes.
  const guess = known ?? Math.min(toHold(false), byRequests ? most : 2 * toHold(true));
  const judge = makeJudge(trials, yardsticks[0]!);
  let hopeless: Hopeless | undefined;
  const written = Math.max(given.nodes.length, whole.nodes.length);
  if (guess > 4 * written) {
    // One oversized request would make the guess huge, and a small cluster shows it as well.
    const probe = await missAt(Math.min(most, written));
    hopeless = probe && explainUnsuited(probe);
    if (hopeless !== undefined) return hopeless;
  }
  let nodes = await findEdge({
    least: 1,
    most,
    guess,
    firstStep: known !== undefined ? stepFromKnown : byRequests ? 1 : Math.ceil(guess / 4),
    maxStep: (from) => from,
    meets: async (size) => (await missAt(size)) === undefined,
    givesUp: async (size) => (hopeless = await judge((await missAt(size))!)) !== undefined,
  });
  if (nodes === null) {
    if (hopeless !== undefined) return hopeless;
    const trial = (await missAt(most))!;
    const size = formatCount(most, "node");
    return {
      reason: `The most that can be simulated, ${size}, miss: ${describeFailure(trial)}.`,
      trial,
    };
  }
  const exact = holdsEveryRequest(whole, await trials.run({ nodes, load: 1 }, seeds[0]!));
  // A lucky packing can fit fewer nodes than an unlucky one, so bisection may pass the minimum by.
  for (let size = toHold(false); exact && size < nodes; size++) {
    if ((await missAt(size)) === undefined) nodes = size;
  }
  while (nodes > 1 && (await missAt(nodes - 1)) === undefined) nodes--;
  const beyond = nodes > 1 ? { nodes: nodes - 1, load: 1 } : undefined;
  return { nodes, load: 1, exact: exact || nodes === 1, beyond };
}
