/** When jobs start: an even rate over each period, with surges on top. */
import { type Random, uniform } from "../../core/support/random.ts";
import { snap } from "../engine/engine.ts";
import type { Generator, JobClass } from "../scenario/workload.ts";

type Timing = Pick<Generator, "period" | "repeat" | "sampling"> &
  Pick<JobClass, "count" | "surges">;

/** The time by which a given share of a period's jobs has started. */
function timeOfShare({ period, surges }: Timing): (share: number) => number {
  const evenShare = Math.max(0, 1 - surges.reduce((sum, { share }) => sum + share, 0));
  const shareBy = (ms: number): number =>
    surges.reduce(
      (sum, { at, lasts, share }) => sum + share * Math.min(1, Math.max(0, (ms - at) / lasts)),
      (evenShare * ms) / period,
    );
  const cornersMs = [0, period, ...surges.flatMap(({ at, lasts }) => [at, at + lasts])];
  cornersMs.sort((a, b) => a - b);
  const shares = cornersMs.map(shareBy);
  return (share) => {
    const next = shares.findIndex((it) => it > share);
    if (next < 0) return period;
    const along = (share - shares[next - 1]!) / (shares[next]! - shares[next - 1]!);
    return cornersMs[next - 1]! + along * (cornersMs[next]! - cornersMs[next - 1]!);
  };
}

export function* startTimesMs(timing: Timing, random: Random): IterableIterator<number, void> {
  const { count, period } = timing;
  const timeOf = timeOfShare(timing);
  for (let round = 0; round < timing.repeat; round++) {
    let share = 0;
    for (let index = 0; index < count; index++) {
      // Sorted uniform draws, one at a time, are a Poisson process with a given count.
      if (timing.sampling === "poisson")
        share = 1 - (1 - share) * uniform(random) ** (1 / (count - index));
      else share = (index + uniform(random)) / count;
      yield snap(round * period + timeOf(share));
    }
  }
}
