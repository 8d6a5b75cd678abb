/** One metric of one cell over its seeds, and the forms in which it can be shown. */
import * as Schema from "effect/Schema";
import type { Estimate, Interval } from "./statistics.ts";

export interface Summary extends Estimate {
  readonly levels: readonly string[];
  readonly metric: string;
  /** This cell less its baseline, seed by seed. Null for a baseline, and without one. */
  readonly difference: Estimate | null;
  /** This cell over its baseline. Null as above, and where a value is not positive. */
  readonly ratio: Interval | null;
  /** How many of the cell's searches found no answer. */
  readonly unmet: number;
}

export const Form = Schema.Literal("value", "difference", "ratio", "inverse-ratio");
export type Form = typeof Form.Type;

export function figureOf(summary: Summary, form: Form): Interval | null {
  const source =
    form === "value" ? summary : form === "difference" ? summary.difference : summary.ratio;
  if (source === null || source.mean === null) return null;
  const { n, mean, low, high } = source;
  if (form !== "inverse-ratio") return { n, mean, low, high };
  return { n, mean: 1 / mean, low: high && 1 / high, high: low && 1 / low };
}
