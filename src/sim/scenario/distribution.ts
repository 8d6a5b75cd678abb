/** A random quantity as a scenario writes it: a constant, a list to choose from, or a shape. */
import * as Schema from "effect/Schema";
import { numberBetween, type Quantity } from "../../core/fields.ts";

interface Shape {
  /** Alone, the mean of an exponential. */
  readonly mean?: number | undefined;
  /** With `sigma`, a lognormal. */
  readonly median?: number | undefined;
  readonly sigma?: number | undefined;
  /** `p0` to `p100`. */
  readonly quantiles?: Readonly<Record<string, number>> | undefined;
}

export type Spread = number | readonly number[] | Shape;
type WrittenValue = string | number;
export type WrittenSpread =
  | WrittenValue
  | readonly [WrittenValue, ...WrittenValue[]]
  | {
      readonly mean?: WrittenValue | undefined;
      readonly median?: WrittenValue | undefined;
      readonly sigma?: WrittenValue | undefined;
      readonly quantiles?: Readonly<Record<string, WrittenValue>> | undefined;
    };

function knotsOf(quantiles: Readonly<Record<string, number>>): [rank: number, value: number][] {
  return Object.entries(quantiles)
    .map(([key, value]): [number, number] => [
      Number(/^p?([\d.]+)%?$/i.exec(key)?.[1]) / 100,
      value,
    ])
    .sort((a, b) => a[0] - b[0]);
}

function problemWith({ mean, median, sigma, quantiles }: Shape): string | undefined {
  const forms = [mean, median, quantiles].filter((it) => it !== undefined);
  if (forms.length !== 1 || (median === undefined) !== (sigma === undefined)) {
    return "expected one of: mean (exponential), median with sigma (lognormal), quantiles";
  }
  if (quantiles === undefined) return undefined;
  const knots = knotsOf(quantiles);
  if (knots.some(([rank]) => !(rank <= 1)) || knots[0]?.[0] !== 0 || knots.at(-1)?.[0] !== 1) {
    return "expected quantiles named p0, p50, p99.9 and so on, from p0 to p100";
  }
  const rises = knots.every(
    ([rank, value], at) => at === 0 || (rank > knots[at - 1]![0] && value >= knots[at - 1]![1]),
  );
  return rises ? undefined : "expected each quantile once, and none below the one before it";
}

export function spreadOf(value: Quantity): Schema.Schema<Spread, WrittenSpread> {
  const shape = Schema.Struct({
    mean: Schema.optional(value),
    median: Schema.optional(value),
    sigma: Schema.optional(numberBetween(0, 5)),
    quantiles: Schema.optional(Schema.Record({ key: Schema.String, value })),
  }).pipe(Schema.filter(problemWith));
  const union = Schema.Union(value, Schema.NonEmptyArray(value), shape);
  return union as unknown as Schema.Schema<Spread, WrittenSpread>;
}

/** Its multiples, modulo one, spread evenly however many are taken. */
export const goldenRatioStep = (Math.sqrt(5) - 1) / 2;

/** Abramowitz and Stegun 26.2.23: within 0.00045 of the normal quantile. */
export function normalAt(rank: number): number {
  const t = Math.sqrt(-2 * Math.log(Math.max(1e-12, Math.min(rank, 1 - rank))));
  const above = 2.515517 + t * (0.802853 + t * 0.010328);
  const below = 1 + t * (1.432788 + t * (0.189269 + t * 0.001308));
  return rank < 0.5 ? above / below - t : t - above / below;
}

/** The inverse of a spread's distribution function. One class, so that calls to it stay fast. */
export class Sampler {
  private readonly kind: "choice" | "exponential" | "lognormal" | "table";
  private readonly values: Float64Array;
  private readonly ranks: Float64Array = new Float64Array(0);
  /** Of the logarithm between knots; zero where a knot is zero and the line is straight. */
  private readonly slopes: Float64Array = this.ranks;

  constructor(spread: Spread) {
    if (typeof spread === "number" || "length" in spread) {
      this.kind = "choice";
      this.values = Float64Array.from([spread].flat()).sort();
    } else if (spread.quantiles === undefined) {
      this.kind = spread.mean === undefined ? "lognormal" : "exponential";
      this.values = Float64Array.of(spread.mean ?? spread.median!, spread.sigma ?? 0);
    } else {
      const knots = knotsOf(spread.quantiles);
      this.kind = "table";
      this.ranks = Float64Array.from(knots, ([rank]) => rank);
      this.values = Float64Array.from(knots, ([, value]) => value);
      this.slopes = this.values.map((low, at) =>
        low > 0 ? Math.log(this.values[at + 1]! / low) : 0,
      );
    }
  }

  /** `rank` is from zero up to, but never, one. */
  at(rank: number): number {
    const { values, ranks } = this;
    if (this.kind === "choice") return values[(rank * values.length) | 0]!;
    if (this.kind === "exponential") return -values[0]! * Math.log(1 - rank);
    if (this.kind === "lognormal") return values[0]! * Math.exp(values[1]! * normalAt(rank));
    let knot = 0;
    while (ranks[knot + 1]! <= rank) knot++;
    const along = (rank - ranks[knot]!) / (ranks[knot + 1]! - ranks[knot]!);
    const low = values[knot]!;
    // Published tables are read off logarithmic axes.
    return low > 0 ? low * Math.exp(along * this.slopes[knot]!) : along * values[knot + 1]!;
  }
}

const samplers = new WeakMap<object, Sampler>();

/** Made once for each spread. */
export function samplerOf(spread: Exclude<Spread, number>): Sampler {
  let sampler = samplers.get(spread);
  if (sampler === undefined) samplers.set(spread, (sampler = new Sampler(spread)));
  return sampler;
}
