import type { OnFault } from "../core/policies/faults.ts";
import type { Warn } from "./problem.ts";

const quietMs = 60_000;

/** At most one warning a minute for each method of each policy, which counts those left unsaid. */
export function warnOfFaults(warn: Warn, nowMs: () => number): OnFault {
  const said = new Map<string, { readonly atMs: number; unsaid: number }>();
  return ({ subject, cause, remedy }) => {
    const last = said.get(subject);
    if (last !== undefined && nowMs() < last.atMs + quietMs) return void last.unsaid++;
    said.set(subject, { atMs: nowMs(), unsaid: 0 });
    const more = last?.unsaid ? ` (${last.unsaid} more since the last warning)` : "";
    warn(`${subject} ${cause}; ${remedy}${more}`, { event: "policy-fault" });
  };
}
