/** Gives the steps 1, 1, 2, 4, as a known answer is seldom off by more than one. */
export const stepFromKnown = 0.5;

export interface Search {
  readonly least: number;
  readonly most: number;
  readonly guess: number;
  /** Each step is twice the last, rounded up. */
  readonly firstStep: number;
  /** The longest step from a position. */
  readonly maxStep: (from: number) => number;
  /** Mostly false below some position and true from it on. */
  readonly meets: (position: number) => Promise<boolean>;
  /** Asked after each miss on the way up, while nothing has met. */
  readonly givesUp?: (position: number) => Promise<boolean>;
}

/**
 * A position that was tried and met, where the one below was tried and missed or is out of range.
 * That holds however unevenly `meets` changes. Null if none met.
 */
export async function findEdge(search: Search): Promise<number | null> {
  const { least, most, meets, maxStep, givesUp } = search;
  let missed = least - 1;
  let met = most + 1;
  let at = Math.min(most, Math.max(least, search.guess));
  for (let step = search.firstStep; met - missed > 1; step *= 2) {
    if (await meets(at)) met = at;
    else missed = at;
    const stride = Math.min(Math.ceil(step), maxStep(at));
    if (met > most) {
      if (await givesUp?.(at)) return null;
      at = Math.min(most, at + stride);
    } else if (missed < least) at = Math.max(least, at - stride);
    else at = Math.floor((missed + met) / 2);
  }
  return met > most ? null : met;
}
