/** The search for the most load. */
import type { Answer } from "./fewest-nodes.ts";
import { describeFailure, type Hopeless } from "./reasons.ts";
import { findEdge, stepFromKnown } from "./search.ts";
import type { Trials } from "./trials.ts";

const stepRatio = 1.02;
const stepsToDouble = 35;
// From a 64th of the scenario's load to 64 times it.
const farthestStep = 6 * stepsToDouble;

/** Load falls as the position rises, since the search looks for the least position that meets. */
function loadAt(position: number): number {
  return Number((stepRatio ** -position).toPrecision(3));
}

export async function mostLoad(
  trials: Trials,
  seeds: readonly number[],
  known?: number,
): Promise<Answer | Hopeless> {
  const nodes = trials.options.given.nodes.filter(({ spec }) => !spec.cloud).length;
  const position = await findEdge({
    least: -farthestStep,
    most: farthestStep,
    guess: Math.round(-Math.log(known ?? 1) / Math.log(stepRatio)),
    firstStep: known === undefined ? 16 : stepFromKnown,
    maxStep: () => stepsToDouble,
    meets: async (at) => (await trials.missAt({ nodes, load: loadAt(at) }, seeds)) === undefined,
  });
  if (position === null) {
    const trial = (await trials.missAt({ nodes, load: loadAt(farthestStep) }, seeds))!;
    return { reason: `Even a 64th of the load misses: ${describeFailure(trial)}.`, trial };
  }
  const beyond = position > -farthestStep ? { nodes, load: loadAt(position - 1) } : undefined;
  return { nodes, load: loadAt(position), exact: false, beyond };
}
