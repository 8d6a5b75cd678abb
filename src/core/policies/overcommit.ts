/** The predictors of "Take it to the Limit" (Bashir et al., EuroSys 2021). */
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
);
type ResourceChoice = typeof ResourceChoice.Type;

export const OvercommitChoice = Schema.Union(
  ...ResourceChoice.members,
  Schema.Struct({
    name: Schema.Literal("per-resource"),
    // CPU bursts are short and rarely coincide, so a sum of percentiles would waste most of a node.
    cpu: withDefault(ResourceChoice, { name: "n-sigma" }),
    memory: withDefault(ResourceChoice, { name: "max" }),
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
  }
}

export function overcommitPolicies(choice: OvercommitChoice): Policies["overcommit"] {
  const { cpu, memory } = choice.name === "per-resource" ? choice : { cpu: choice, memory: choice };
  return { cpu: resourcePolicy(cpu), memory: resourcePolicy(memory) };
}
