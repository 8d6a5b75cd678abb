import { bisect, mean, sampleStandardDeviation } from "simple-statistics";

export interface Estimate {
  readonly n: number;
  /** Null without a sample. */
  readonly mean: number | null;
  /** These three are null with fewer than two samples. */
  readonly sd: number | null;
  /** The mean's 95% confidence interval. */
  readonly low: number | null;
  readonly high: number | null;
}

/** P(|T| < t) at the angle atan(t / sqrt(degrees)): a finite series, for whole degrees. */
function centralProbability(angle: number, degrees: number): number {
  const isOdd = degrees % 2 === 1;
  let term = isOdd ? Math.cos(angle) : 1;
  let sum = 0;
  for (let power = degrees % 2; power <= degrees - 2; power += 2) {
    sum += term;
    term *= (Math.cos(angle) ** 2 * (power + 1)) / (power + 2);
  }
  return isOdd ? (2 / Math.PI) * (angle + Math.sin(angle) * sum) : Math.sin(angle) * sum;
}

const quantileByDegrees = new Map<number, number>();

/** The 97.5th percentile of Student's t, which simple-statistics lacks. */
export function tQuantile(degrees: number): number {
  if (!quantileByDegrees.has(degrees)) {
    const excess = (angle: number): number => centralProbability(angle, degrees) - 0.95;
    const angle = bisect(excess, 0, Math.PI / 2, 100, 1e-12);
    quantileByDegrees.set(degrees, Math.sqrt(degrees) * Math.tan(angle));
  }
  return quantileByDegrees.get(degrees)!;
}

// A simulator's sums of floats differ by far less than this share, and its results by far more.
const noiseShare = 1e-9;

function largestOf(values: readonly number[]): number {
  return Math.max(0, ...values.map(Math.abs));
}

/** `scale` is the size of the values that the samples came from, which sets their rounding noise. */
export function estimate(samples: number[], scale = largestOf(samples)): Estimate {
  const n = samples.length;
  if (n === 0) return { n, mean: null, sd: null, low: null, high: null };
  const noise = noiseShare * scale;
  const isConstant = Math.max(...samples) - Math.min(...samples) <= noise;
  const average = isConstant ? samples[0]! : mean(samples);
  const centre = Math.abs(average) <= noise ? 0 : average;
  if (n === 1) return { n, mean: centre, sd: null, low: null, high: null };
  const sd = isConstant ? 0 : sampleStandardDeviation(samples);
  const margin = (tQuantile(n - 1) * sd) / Math.sqrt(n);
  return { n, mean: centre, sd, low: centre - margin, high: centre + margin };
}

type Pairs = readonly (readonly [number, number])[];

export function estimateDifference(pairs: Pairs): Estimate {
  const differences = pairs.map(([value, other]) => value - other);
  return estimate(differences, largestOf(pairs.flat()));
}

export type Interval = Omit<Estimate, "sd">;

/** The geometric mean of the ratios. Null if a value is not positive, as dropping its pair would bias it. */
export function estimateRatio(pairs: Pairs): Interval | null {
  if (pairs.length === 0 || pairs.flat().some((it) => it <= 0)) return null;
  const logs = pairs.map(([over, under]) => Math.log(over / under));
  const { n, mean, low, high } = estimate(logs, 1);
  const exp = (it: number | null): number | null => (it === null ? null : Math.exp(it));
  return { n, mean: exp(mean), low: exp(low), high: exp(high) };
}
