/** The least that any event loop does: pop the earliest timer and push it again, with no model. */
import { makeRandom, uniform } from "../src/core/support/random.ts";
import { TimerHeap } from "../src/sim/engine/timer-heap.ts";

export function bareEventsPerSecond(timers: number, events: number): number {
  const random = makeRandom(1, 0);
  const heap = new TimerHeap();
  const gap = (): number => -Math.log(1 - uniform(random));
  for (let timer = 0; timer < timers; timer++) heap.push(gap(), timer);
  const beganAtMs = performance.now();
  for (let event = 0; event < events; event++) {
    const now = heap.earliest();
    heap.push(now + gap(), heap.pop());
  }
  return (1000 * events) / (performance.now() - beganAtMs);
}
