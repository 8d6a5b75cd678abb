/** The predictors of "Take it to the Limit" (Bashir et al., EuroSys 2021), and `pooled`. */
import * as Schema from "effect/Schema";
import { numberBetween, PeriodMs, withDefault } from "../fields.ts";
import type {
  LearnedOvercommit,
  OvercommitPolicy,
  Policies,
  ResourceObservation,
} from "./types.ts";

const percentileFields = { percentile: withDefault(numberBetween(50, 100), 99) };
const sigmaFields = {
  n: withDefault(numberBetween(0, 100), 5),
  window: withDefault(PeriodMs, "2h"),
};

const ResourceChoice = Schema.Union(
  Schema.Struct({ name: Schema.Literal("none") }),
  Schema.Struct({ name: Schema.Literal("static"), ratio: withDefault(numberBetween(1, 1e4), 2) }),
  Schema.Struct({ name: Schema.Literal("percentile-sum"), ...percentileFields }),
  Schema.Struct({ name: Schema.Literal("n-sigma"), ...sigmaFields }),
  Schema.Struct({ name: Schema.Literal("max"), ...percentileFields, ...sigmaFields }),
  Schema.Struct({
    name: Schema.Literal("pooled"),
    ...percentileFields,
    n: withDefault(numberBetween(0, 100), 1),
  }),
);
type ResourceChoice = typeof ResourceChoice.Type;

export const OvercommitChoice = Schema.Union(
  ...ResourceChoice.members,
  Schema.Struct({
    name: Schema.Literal("per-resource"),
    // A burst past the CPUs only slows tool calls, so the mean is what must fit.
    cpu: withDefault(ResourceChoice, { name: "n-sigma", n: 0, window: "5m" }),
    memory: withDefault(ResourceChoice, { name: "pooled" }),
  }),
);
export type OvercommitChoice = typeof OvercommitChoice.Type;

/** Decaying moments of use over requests. A ratio stays valid while sandboxes come and go. */
interface Moments {
  weight: number;
  sum: number;
  sumOfSquares: number;
}

function nSigma(
  n: number,
  windowMs: number,
): Required<Omit<LearnedOvercommit<Moments>, "percentile">> {
  return {
    name: `mean + ${n} sigma`,
    initialState: () => ({ weight: 0, sum: 0, sumOfSquares: 0 }),
    predictPeak({ requested, used, elapsedMs }: ResourceObservation, moments: Moments): number {
      const kept = windowMs / (windowMs + elapsedMs);
      // A nearly empty node says little about a full one.
      const weight = requested * (1 - kept);
      const ratio = used / requested;
      moments.weight = moments.weight * kept + weight;
      moments.sum = moments.sum * kept + weight * ratio;
      moments.sumOfSquares = moments.sumOfSquares * kept + weight * ratio * ratio;
      if (moments.weight === 0) return requested;
      const mean = moments.sum / moments.weight;
      const variance = Math.max(0, moments.sumOfSquares / moments.weight - mean * mean);
      return (mean + n * Math.sqrt(variance)) * requested;
    },
  };
}

function maximum(percentile: number, n: number, windowMs: number): LearnedOvercommit<Moments> {
  const sigma = nSigma(n, windowMs);
  return {
    name: `max of p${percentile} sum and ${sigma.name}`,
    percentile: percentile / 100,
    initialState: sigma.initialState,
    predictPeak: (observed, moments) =>
      Math.max(observed.percentileSum, sigma.predictPeak(observed, moments)),
  };
}

/**
 * Hoeffding's margin for independent sandboxes that each stay under their own percentile. It is
 * wide for a few and narrow for thousands, and needs no history that a change of jobs would outdate.
 */
function pooled(percentile: number, n: number): LearnedOvercommit {
  return {
    name: `use + ${n} x pooled p${percentile}`,
    percentile: percentile / 100,
    predictPeak: ({ used, percentileSquareSum }) => used + n * Math.sqrt(percentileSquareSum),
  };
}

function resourcePolicy(choice: ResourceChoice): OvercommitPolicy {
  switch (choice.name) {
    case "none":
      return { name: "none", ratio: 1 };
    case "static":
      return { name: `static ${choice.ratio}x`, ratio: choice.ratio };
    case "percentile-sum":
      return {
        name: `p${choice.percentile} sum`,
        percentile: choice.percentile / 100,
        predictPeak: (observed) => observed.percentileSum,
      };
    case "n-sigma":
      return nSigma(choice.n, choice.window);
    case "max":
      return maximum(choice.percentile, choice.n, choice.window);
    case "pooled":
      return pooled(choice.percentile, choice.n);
  }
}

export function overcommitPolicies(choice: OvercommitChoice): Policies["overcommit"] {
  const { cpu, memory } = choice.name === "per-resource" ? choice : { cpu: choice, memory: choice };
  return { cpu: resourcePolicy(cpu), memory: resourcePolicy(memory) };
}
