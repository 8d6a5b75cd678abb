/** Every invariant of the kit, by name. */
import type { Checker } from "../checker.ts";
import { evictionNeedsPressure, nodeLimits, noLeaks, quotas, startsOnce } from "./node.ts";
import { noOverAdmission } from "./over-admission.ts";
import { everythingEnds } from "./progress.ts";
import { noStarvation } from "./starvation.ts";

/** These need a hand in each call, so the spy, the twins and the supervisor check them. */
const ofCalls = [
  "returns",
  "valid-answers",
  "arguments-unchanged",
  "consistent-order",
  "deterministic",
  "restorable",
] as const;

export const checkers = {
  "no-over-admission": noOverAdmission,
  "no-starvation": noStarvation,
  "node-limits": nodeLimits,
  quotas,
  "starts-once": startsOnce,
  "no-leaks": noLeaks,
  "eviction-needs-pressure": evictionNeedsPressure,
  "everything-ends": everythingEnds,
} satisfies Record<string, Checker>;

export type InvariantName = (typeof ofCalls)[number] | keyof typeof checkers;

/** The kit's own invariants. Each is checked unless `skip` names it. */
export const invariantNames: readonly InvariantName[] = Object.freeze([
  ...ofCalls,
  ...(Object.keys(checkers) as InvariantName[]),
]);

/** How the parts that check calls report. */
export interface Judge {
  checks(invariant: InvariantName): boolean;
  fail(invariant: InvariantName, message: string): void;
}
