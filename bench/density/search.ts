/** Bisects for the highest overcommit that passes, starting at the target. */
import { mean } from "simple-statistics";
import { show, showAtLeast } from "../show.ts";
import type { Curve } from "./curves.ts";
import { type BoundedNode, withNode } from "./node.ts";
import { type Bench, playAloneMs, runTrial, timeAlone, type Trial } from "./trial.ts";

const slowdownLimit = 1.1;
const mostPlayedAlone = 5;

/** By nearest rank, so always a value that was measured. */
export function percentile(values: readonly number[], rank: number): number {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(rank * values.length) - 1)] ?? NaN;
}

function spread(values: readonly number[], ranks: readonly number[], digits: number): string {
  return ranks.map((it) => percentile(values, it).toFixed(digits)).join(" / ");
}

/** Each rollout's time alone. An estimate errs low, so a slowdown by it errs high. */
interface Baselines {
  readonly estimatedMs: readonly number[];
  readonly playedMs: Map<number, number>;
}

function slowdownsOf({ rollouts }: Trial, aloneMs: (at: number) => number): number[] {
  return rollouts.map(({ at, totalMs }) => totalMs / aloneMs(at));
}

/** When a few rollouts would fail a trial, their estimates are not trusted. */
async function playSlowestAlone(
  bench: Bench,
  node: BoundedNode,
  trial: Trial,
  { estimatedMs, playedMs }: Baselines,
): Promise<void> {
  const slowdowns = slowdownsOf(trial, (at) => estimatedMs[at]!);
  if (trial.losses.length > 0 || percentile(slowdowns, 0.99) < slowdownLimit) return;
  const slow = trial.rollouts.filter((_, index) => slowdowns[index]! >= slowdownLimit);
  const curves = new Set(slow.map((it) => it.at));
  if (curves.size > mostPlayedAlone) return;
  for (const at of curves) {
    if (playedMs.has(at)) continue;
    playedMs.set(at, await playAloneMs(bench, node, at));
    const ratio = playedMs.get(at)! / estimatedMs[at]!;
    show(`  Rollout ${at}, played alone, over its estimate`, ratio.toFixed(3));
  }
}

/** Shows it, and gives the overcommit that it held, or null if it failed. */
function judge(trial: Trial, { estimatedMs, playedMs }: Baselines): number | null {
  const slowdowns = slowdownsOf(trial, (at) => playedMs.get(at) ?? estimatedMs[at]!);
  const byEstimates = slowdownsOf(trial, (at) => estimatedMs[at]!);
  const slowest = slowdowns
    .map((slowdown, index) => ({ slowdown, at: trial.rollouts[index]!.at }))
    .toSorted((a, b) => b.slowdown - a.slowdown)
    .slice(0, mostPlayedAlone);
  const { callSlowdowns, createsMs, overcommits, useShares, losses, oomKills } = trial;
  const held = overcommits.length > 0 ? mean(overcommits) : NaN;
  show("  Overcommit held, mean", held);
  show("  Overcommit held, least / p10 / most", spread(overcommits, [0, 0.1, 1], 1));
  show("  Share of the node in use, p50 / p99 / most", spread(useShares, [0.5, 0.99, 1], 2));
  show(
    `  Slowdown of ${slowdowns.length} rollouts, p50 / p99 / most`,
    spread(slowdowns, [0.5, 0.99, 1], 3),
  );
  show("  The same by the estimates alone", spread(byEstimates, [0.5, 0.99, 1], 3));
  show("  The slowest", "", slowest.map((it) => `${it.at}: ${it.slowdown.toFixed(3)}`).join(", "));
  show(
    `  Slowdown of ${callSlowdowns.length} tool calls, p50 / p99`,
    spread(callSlowdowns, [0.5, 0.99], 3),
  );
  show("  Create with its queue, ms, p50 / p99", spread(createsMs, [0.5, 0.99], 0));
  show("  Kernel OOM kills", oomKills);
  show("  Rollouts lost", losses.length, losses.join("; "));
  const passes =
    losses.length === 0 && oomKills === 0 && percentile(slowdowns, 0.99) < slowdownLimit;
  show("  Verdict", passes ? "passed" : "FAILED");
  return passes ? held : null;
}

/** `levels` are tried in place of a search. */
export async function search(
  bench: Bench,
  wholeCurves: readonly Curve[],
  { steps, levels }: { readonly steps: number; readonly levels: readonly number[] },
): Promise<void> {
  const { root, resource, curves } = bench;
  const ceiling = resource.ceilingOf(curves);
  console.log(`${resource.description}: ${curves.length} rollouts\n`);
  show("Overcommit at which mean use fills the node", ceiling);
  show("The same for the uncut rollouts", resource.ceilingOf(wholeCurves));
  const alone = await withNode(root, resource.node, (node) => timeAlone(bench, node));
  const baselines: Baselines = { estimatedMs: alone.map((it) => it.totalMs), playedMs: new Map() };

  let [low, high, level, best] = [0, ceiling, resource.target, 0];
  for (let step = 0; step < (levels.length || steps); step++) {
    level = levels[step] ?? level;
    // One more, since a slot is empty between two rollouts.
    const slots = Math.floor(level * resource.requestsPerNode) + 1;
    console.log(`\nAt ${level.toFixed(1)}x: ${slots} sandboxes`);
    const held = await withNode(root, resource.node, async (node) => {
      const trial = await runTrial(bench, node, alone, slots);
      await playSlowestAlone(bench, node, trial, baselines);
      return judge(trial, baselines);
    });
    if (held === null) high = level;
    else [low, best] = [level, Math.max(best, held)];
    level = low === 0 ? 0.75 * high : (low + high) / 2;
  }
  console.log();
  showAtLeast("Highest overcommit held by a trial that passed", best, resource.target);
}
