/** Finds the quotas that a request does not fit in. */
import type { Amount } from "../model.ts";
import type { Placer } from "../placer/state.ts";
import { addAmount, emptyTally, type Tally, tallyOf } from "../quota/amount.ts";
import { chargedByProject, type LedgerState, liveByProject } from "../quota/ledger.ts";
import { lineage, quotasOver } from "../quota/projects.ts";
import type { Shortfall } from "./reasons.ts";

const resources = ["sandboxes", "cpuMilli", "memoryMiB"] as const;
const nothing: Amount = emptyTally();

export type ShortfallReader = (project: string, asked: Amount) => Shortfall[];

function withSubprojects(byProject: ReadonlyMap<string, Amount>): Map<string, Tally> {
  const sums = new Map<string, Tally>();
  for (const [project, amount] of byProject) {
    for (const path of lineage(project)) addAmount(tallyOf(sums, path), amount, 1);
  }
  return sums;
}

/** It counts the ledger at most once, so it serves for one moment. */
export function shortfallReader({ quotas, state }: Placer, ledger: LedgerState): ShortfallReader {
  let sums: Record<"live" | "charged", Map<string, Tally>> | undefined;
  return (own, asked) => {
    const { granted = nothing, spent = nothing } = state.accounts.get(own)?.lease ?? {};
    return quotasOver(quotas, own).flatMap(({ project, limit: limits }) => {
      sums ??= {
        live: withSubprojects(liveByProject(ledger)),
        charged: withSubprojects(chargedByProject(ledger)),
      };
      const [lives, charges] = [sums.live.get(project), sums.charged.get(project)];
      return resources.flatMap((resource) => {
        const [limit, live] = [limits[resource], lives?.[resource] ?? 0];
        // What is left of the placer's own lease is there for this request.
        const spare = granted[resource] - spent[resource];
        const leased = Math.max(0, (charges?.[resource] ?? 0) - live - spare);
        const isShort = live + leased + asked[resource] > limit;
        return isShort ? [{ project, resource, limit, live, leased, asked: asked[resource] }] : [];
      });
    });
  };
}
