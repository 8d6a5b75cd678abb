/**
 * Paces a process's writes to its links. A burst gives each of many links a frame or two in every
 * turn, and a write costs more than its frames. So a wide round of writes is followed by a rest, in
 * which frames gather. A few busy links never wait.
 */

const wideFromLinks = 16;
const restMsPerLink = 0.1;
const longestRestMs = 10;

let due: (() => void)[] = [];
let restsUntilMs = 0;

function flushAll(): void {
  const round = due;
  due = [];
  for (const flush of round) flush();
  if (round.length < wideFromLinks) return;
  restsUntilMs = performance.now() + Math.min(longestRestMs, round.length * restMsPerLink);
}

export function flushSoon(flush: () => void): void {
  if (due.push(flush) > 1) return;
  const restMs = restsUntilMs - performance.now();
  if (restMs > 0) setTimeout(flushAll, restMs);
  else setImmediate(flushAll);
}
