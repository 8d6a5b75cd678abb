/**
 * An upper bound on a time-weighted percentile of one sandbox's use, in constant room. It keeps the
 * two highest levels with their times, and the highest of all the rest.
 */
export interface Percentile {
  top: number;
  topMs: number;
  second: number;
  secondMs: number;
  rest: number;
  totalMs: number;
  /** When the current level began; negative before the first. */
  sinceMs: number;
  /** Never below the current level, however long that lasts, so it needs no timer. */
  bound: number;
}

export function makePercentile(): Percentile {
  return { top: 0, topMs: 0, second: 0, secondMs: 0, rest: 0, totalMs: 0, sinceMs: -1, bound: 0 };
}

export function clearPercentile(it: Percentile): void {
  it.top = it.topMs = it.second = it.secondMs = it.rest = it.totalMs = it.bound = 0;
  it.sinceMs = -1;
}

function addSpell(it: Percentile, level: number, spellMs: number): void {
  it.totalMs += spellMs;
  if (level === it.top) it.topMs += spellMs;
  else if (level === it.second) it.secondMs += spellMs;
  else if (level < it.second) it.rest = Math.max(it.rest, level);
  else {
    it.rest = Math.max(it.rest, it.second);
    const isTop = level > it.top;
    it.second = isTop ? it.top : level;
    it.secondMs = isTop ? it.topMs : spellMs;
    if (isTop) {
      it.top = level;
      it.topMs = spellMs;
    }
  }
}

/** Use moves from one level to another. `rank` is from 0 to 1. */
export function changeLevel(
  it: Percentile,
  rank: number,
  from: number,
  to: number,
  atMs: number,
): void {
  if (it.sinceMs >= 0 && atMs > it.sinceMs) addSpell(it, from, atMs - it.sinceMs);
  it.sinceMs = atMs;
  const allowedMs = (1 - rank) * it.totalMs;
  const belowTop = it.topMs + it.secondMs > allowedMs ? it.second : it.rest;
  it.bound = Math.max(to, it.topMs > allowedMs ? it.top : belowTop);
}
