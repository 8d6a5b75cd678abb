/** The simulator's clock in real time, so that its workloads and statistics run live as they are. */
import type { Actor, Clock } from "../../sim/engine/engine.ts";

// A longer delay makes Node's timer fire at once.
const longestDelayMs = 2 ** 31 - 1;

export class RealClock implements Clock {
  private readonly beganAtMs = performance.now();
  private readonly timers = new Map<Actor, NodeJS.Timeout>();
  private readonly onError: (error: unknown) => void;
  private isStopped = false;

  constructor(onError: (error: unknown) => void) {
    this.onError = onError;
  }

  get nowMs(): number {
    return performance.now() - this.beganAtMs;
  }

  schedule(actor: Actor, atMs: number): void {
    clearTimeout(this.timers.get(actor));
    this.timers.delete(actor);
    if (atMs === Infinity || this.isStopped) return;
    const fire = (): void => {
      // Node's timers may be a millisecond early.
      if (this.nowMs < atMs) return this.schedule(actor, atMs);
      this.timers.delete(actor);
      try {
        actor.fire();
      } catch (error) {
        this.onError(error);
      }
    };
    this.timers.set(actor, setTimeout(fire, Math.min(longestDelayMs, atMs - this.nowMs)));
  }

  at(atMs: number, fire: () => void): void {
    this.schedule({ heapIndex: -1, fire }, atMs);
  }

  /** Nothing fires from now on. */
  stop(): void {
    this.isStopped = true;
    for (const timer of this.timers.values()) clearTimeout(timer);
  }
}
