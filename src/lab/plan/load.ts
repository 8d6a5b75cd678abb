/** What "more load" means for each kind of workload. */
import type { Spread } from "../../sim/scenario/distribution.ts";
import { maxJobSize, type Workload } from "../../sim/scenario/workload.ts";

function times(count: number, load: number, most = maxJobSize): number {
  return Math.min(most, Math.max(1, Math.round(count * load)));
}

function scaledSize(size: Spread, load: number): Spread {
  if (typeof size === "number") return times(size, load);
  if ("length" in size) return size.map((it) => times(it, load));
  if (size.mean !== undefined) return { mean: times(size.mean, load) };
  if (size.median !== undefined) return { median: times(size.median, load), sigma: size.sigma };
  const knots = Object.entries(size.quantiles!).map(([at, it]) => [at, times(it, load)] as const);
  return { quantiles: Object.fromEntries(knots) };
}

/** As `--set` strings. Not for a trace that is replayed as it is. */
export function loadOverrides({ resample, generator }: Workload, load: number): string[] {
  if (load === 1) return [];
  if (resample === undefined) {
    return generator.jobs.map(
      ({ size }, at) =>
        `workload.generator.jobs.${at}.size=${JSON.stringify(scaledSize(size, load))}`,
    );
  }
  const set = [`workload.resample.sandboxes=${times(resample.sandboxes, load, 1e9)}`];
  if (resample.concurrent === undefined) return set;
  return [...set, `workload.resample.concurrent=${times(resample.concurrent, load)}`];
}

export function describeScaling({ resample }: Workload): string {
  if (resample === undefined) {
    return "Load multiplies every job's size, and so its first burst. The jobs' number and times stay.";
  }
  return resample.concurrent === undefined
    ? "Load multiplies the resampled sandboxes that arrive over the same time."
    : "Load multiplies the resampled sandboxes, both in all and in flight.";
}
