/**
 * One resource of one node, and its predicted peak. A learning policy hears only of settled
 * sandboxes, since a burst of newcomers that have not grown would look cheap. Newcomers are charged
 * what settled ones came to need, and growth.ts corrects that for each job. The policy runs once per
 * sample; an offer costs a multiplication.
 */
import type { LearnedOvercommit, OvercommitPolicy } from "../policies/types.ts";
import type { Percentile } from "./percentile.ts";

export interface Gauge {
  readonly capacity: number;
  readonly learns: boolean;
  readonly policyState: unknown;
  warmingRequested: number;
  warmingUsed: number;
  /** The requests behind `warmingUsed`. Counted for CPU, of which newcomers use the most at once. */
  workingRequested: number;
  settledRequested: number;
  settledUsed: number;
  percentileSum: number;
  percentileSquareSum: number;
  /** Measured use that belongs to no sandbox. */
  foreignUsed: number;
  /** Shares of a request that count towards the peak. */
  settledCharge: number;
  warmingCharge: number;
  /** What the charges of single jobs add to that of the warming requests, or take off. */
  jobsExtra: number;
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
    workingRequested: 0,
    settledRequested: 0,
    settledUsed: 0,
    percentileSum: 0,
    percentileSquareSum: 0,
    foreignUsed: 0,
    settledCharge: charge,
    warmingCharge: charge,
    jobsExtra: 0,
  };
}

export function countPercentile(gauge: Gauge, percentile: Percentile | null, sign: 1 | -1): void {
  if (percentile === null) return;
  gauge.percentileSum += sign * percentile.bound;
  gauge.percentileSquareSum += sign * percentile.bound * percentile.bound;
}

export function requestedOf(gauge: Gauge): number {
  return gauge.warmingRequested + gauge.settledRequested;
}

/** `cover` is room kept for the warming beyond their charges. */
export function peakOf(gauge: Gauge, cover: number): number {
  const { warmingCharge } = gauge;
  if (!gauge.learns) return warmingCharge * requestedOf(gauge);
  const settled = Math.max(gauge.settledCharge * gauge.settledRequested, gauge.settledUsed);
  const charged = warmingCharge * gauge.warmingRequested + gauge.jobsExtra + cover;
  return gauge.foreignUsed + settled + Math.max(charged, gauge.warmingUsed);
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
    // Huge squares round, and what is left of them may be below zero.
    const percentileSquareSum = Math.max(0, gauge.percentileSquareSum);
    const observed = { capacity, requested, used, percentileSum, percentileSquareSum, elapsedMs };
    const predicted = policy.predictPeak(observed, gauge.policyState);
    // Written so that NaN from a policy means "everything".
    peak = predicted < requested ? Math.max(predicted, Math.min(used, requested)) : requested;
  }
  const prior = priorShareOfCapacity * capacity;
  const { workingRequested } = gauge;
  const needed = peak + Math.min(workingRequested, gauge.warmingUsed) + priorCharge * prior;
  gauge.warmingCharge = needed / (requested + workingRequested + prior);
  gauge.settledCharge = requested > 0 ? peak / requested : priorCharge;
}
