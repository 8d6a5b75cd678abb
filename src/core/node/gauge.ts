/**
 * One resource of one node, and its predicted peak. A learning policy hears only of settled
 * sandboxes, since a burst of newcomers that have not grown would look cheap. Newcomers are charged
 * what settled ones came to need. The policy runs once per sample; an offer costs a multiplication.
 */
import type { LearnedOvercommit, OvercommitPolicy } from "../policies/types.ts";

export interface Gauge {
  readonly capacity: number;
  readonly learns: boolean;
  readonly policyState: unknown;
  warmingRequested: number;
  warmingUsed: number;
  settledRequested: number;
  settledUsed: number;
  percentileSum: number;
  /** Measured use that belongs to no sandbox. */
  foreignUsed: number;
  /** Shares of a request that count towards the peak. */
  settledCharge: number;
  warmingCharge: number;
}

// Evidence counts for half when settled sandboxes have asked for this share of the node.
const priorShareOfCapacity = 0.05;

export function makeGauge(policy: OvercommitPolicy, capacity: number): Gauge {
  const learns = !("ratio" in policy);
  const charge = learns ? 1 : 1 / policy.ratio;
  return {
    capacity,
    learns,
    policyState: learns ? policy.initialState?.() : undefined,
    warmingRequested: 0,
    warmingUsed: 0,
    settledRequested: 0,
    settledUsed: 0,
    percentileSum: 0,
    foreignUsed: 0,
    settledCharge: charge,
    warmingCharge: charge,
  };
}

export function requestedOf(gauge: Gauge): number {
  return gauge.warmingRequested + gauge.settledRequested;
}

/** `coveredInFull` is the part of the warming requests that gets no discount. */
export function peakOf(gauge: Gauge, newcomer: number, coveredInFull: number): number {
  const { warmingCharge } = gauge;
  if (!gauge.learns) return warmingCharge * (requestedOf(gauge) + newcomer);
  const settled = Math.max(gauge.settledCharge * gauge.settledRequested, gauge.settledUsed);
  const warming = Math.max(warmingCharge * gauge.warmingRequested, gauge.warmingUsed);
  const covered = warmingCharge * gauge.warmingRequested + (1 - warmingCharge) * coveredInFull;
  return gauge.foreignUsed + settled + Math.max(warming, covered) + warmingCharge * newcomer;
}

export function learn(
  gauge: Gauge,
  policy: LearnedOvercommit,
  sample: { readonly used: number; readonly elapsedMs: number; readonly priorCharge: number },
): void {
  const { capacity, settledRequested: requested, settledUsed: used, percentileSum } = gauge;
  const { elapsedMs, priorCharge } = sample;
  gauge.foreignUsed = Math.max(0, sample.used - used - gauge.warmingUsed);
  let peak = 0;
  if (requested > 0) {
    const observed = { capacity, requested, used, percentileSum, elapsedMs };
    const predicted = policy.predictPeak(observed, gauge.policyState);
    // Written so that NaN from a policy means "everything".
    peak = predicted < requested ? Math.max(predicted, Math.min(used, requested)) : requested;
  }
  const prior = priorShareOfCapacity * capacity;
  gauge.warmingCharge = (peak + priorCharge * prior) / (requested + prior);
  gauge.settledCharge = requested > 0 ? peak / requested : priorCharge;
}
