/** Says why nothing meets the SLO. */
import { formatSloFigures, listLosses } from "../findings.ts";
import { formatCount, formatNumber } from "../format.ts";
import { suspectsOf } from "./binding.ts";
import type { Binding, PlanRun } from "./result.ts";
import { shortfall, type Trial, type Trials } from "./trials.ts";

export interface Hopeless {
  readonly reason: string;
  readonly trial: Trial;
  readonly binding?: Binding;
}

export function describeMisses({ slo }: PlanRun): string {
  return slo
    .filter(({ met }) => !met)
    .map((check) => {
      const { measured, limit } = formatSloFigures(check);
      return `${check.name} ${measured}, limit ${limit}`;
    })
    .join("; ");
}

export function describeFailure(trial: Trial): string {
  const losses = listLosses(trial.result).map((it) => `${formatNumber(it.count)} ${it.meaning}`);
  return describeMisses(trial) + (losses.length > 0 ? ` (${losses.join("; ")})` : "");
}

/** For a run on the unlimited cluster that missed. */
export async function explainUnlimited(trials: Trials, trial: Trial): Promise<Hopeless> {
  const unsuited = explainUnsuited(trial);
  if (unsuited !== undefined) return unsuited;
  const opening = `Even an unlimited cluster misses: ${describeFailure(trial)}.`;
  const suspects = suspectsOf(trials.options.given, trial.result);
  const shared = [
    ["quota", "a project's quota"],
    ["layer-bandwidth", "the storage's bandwidth"],
  ] as const;
  for (const [resource, name] of shared) {
    if (!suspects.includes(resource)) continue;
    const lifted = await trials.runUnlimited(trial.load, trial.seed, [resource]);
    if (shortfall(lifted) > shortfall(trial) / 2) continue;
    const evidence = `With no limit on ${name}, it ${lifted.met ? "meets" : "comes nearer to"} the SLO.`;
    const binding = { resource, resources: [resource], evidence };
    return { reason: `${opening} More nodes do not raise ${name}.`, trial, binding };
  }
  const isSlow = trial.slo.some(({ name, met }) => !met && name.startsWith("start latency"));
  const cause = isSlow ? " The limit is below the cost of a start, with no wait for room." : "";
  return { reason: opening + cause, trial };
}

/** For a run that missed, on a cluster with a node of every pool. */
export function explainUnsuited(trial: Trial): Hopeless | undefined {
  const { unsuited } = trial.result.placement;
  if (!trial.slo.some(({ name, limit }) => name === "rejected" && unsuited > limit)) return;
  const requests = formatCount(unsuited, "request is", "requests are");
  const reason = `${requests} unplaceable: no node has the CPU, memory, disk, GPUs, labels or backend, even when empty.`;
  return { reason, trial };
}
