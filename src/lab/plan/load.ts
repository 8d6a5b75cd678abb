/** What "more load" means for each kind of workload. */
import { maxJobSize, type Workload } from "../../sim/scenario/workload.ts";

function times(count: number, load: number, most = maxJobSize): number {
  return Math.min(most, Math.max(1, Math.round(count * load)));
}

/** As `--set` strings. Not for a trace that is replayed as it is. */
export function loadOverrides({ resample, generator }: Workload, load: number): string[] {
  if (load === 1) return [];
  if (resample?.sandboxes === undefined) {
    return [`workload.generator.scale=${Number((generator.scale * load).toPrecision(12))}`];
  }
  const set = [`workload.resample.sandboxes=${times(resample.sandboxes, load, 1e9)}`];
  if (resample.concurrent === undefined) return set;
  return [...set, `workload.resample.concurrent=${times(resample.concurrent, load)}`];
}

export function describeScaling({ resample }: Workload): string {
  if (resample?.sandboxes === undefined) {
    return "Load multiplies every job's size, and so its first burst. The jobs' number and times stay.";
  }
  return resample.concurrent === undefined
    ? "Load multiplies the resampled sandboxes that arrive over the same time."
    : "Load multiplies the resampled sandboxes, both in all and in flight.";
}
