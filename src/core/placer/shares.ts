/** Each project's share of the whole cluster, for fair queueing. */
import type { ClusterUsage } from "../protocol.ts";
import { addAmount, addSpec, tallyOf } from "../quota/amount.ts";
import { sharePaths } from "../quota/projects.ts";
import type { Placer, Request } from "./state.ts";

/** Shares matter only while two projects wait, so only then is the ledger asked. */
export function pollUsage(placer: Placer): void {
  const { state } = placer;
  state.due.usageMs = Infinity;
  if (placer.policies.queueing.readsShares !== true || state.lanes.size < 2) return;
  state.due.usageMs = placer.nowMs + placer.settings.protocol.samplePeriod;
  placer.emit({ _tag: "AskUsage", placer: state.id });
}

export function applyUsage({ state }: Placer, { live }: ClusterUsage): void {
  state.usage = new Map();
  for (const { project, amount } of live) {
    for (const path of sharePaths(project)) addAmount(tallyOf(state.usage, path), amount, 1);
  }
}

export function noteOffered({ state }: Placer, { members }: Request): void {
  if (state.due.usageMs === Infinity) return;
  for (const path of sharePaths(members[0]!.spec.project)) {
    for (const { spec } of members) addSpec(tallyOf(state.usage, path), spec, 1);
  }
}

export function shareReader({ state, settings }: Placer): (project: string) => number {
  let cpuMilli = 0;
  let memoryMiB = 0;
  return (project) => {
    const used = state.usage.get(project);
    if (used === undefined) return 0;
    if (cpuMilli === 0) {
      for (const { spec } of state.ownViews.length > 0 ? state.ownViews : state.cloudViews) {
        cpuMilli += spec.cpuMilli;
        memoryMiB += spec.memoryMiB;
      }
    }
    const weight = settings.projects[project]?.weight ?? 1;
    return Math.max(used.cpuMilli / cpuMilli, used.memoryMiB / memoryMiB) / weight;
  };
}
