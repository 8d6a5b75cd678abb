/** The queue of one driver's reclaims. The launcher's processes do the work, and not our threads. */
import { availableParallelism } from "node:os";
import type { Launcher } from "../oci/launcher.ts";

/** A reclaim keeps a core busy. */
const reclaimsAtOnce = Math.min(16, Math.ceil(availableParallelism() / 2));

export class Reclaimer {
  readonly ask: Launcher["ask"];
  readonly #waiters = new Set<() => void>();
  #running = 0;
  #isClosed = false;

  constructor(ask: Launcher["ask"]) {
    this.ask = ask;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** Leaves the queue at once, with the task not done, if `signal` aborts. */
  async inTurn(signal: AbortSignal, task: () => Promise<unknown>): Promise<void> {
    if (signal.aborted) return;
    if (this.#running < reclaimsAtOnce) this.#running++;
    else if (!(await this.#wait(signal))) return;
    try {
      if (!this.#isClosed) await task();
    } finally {
      const [next] = this.#waiters;
      if (next === undefined) this.#running--;
      else next();
    }
  }

  close(): void {
    this.#isClosed = true;
  }

  #wait(signal: AbortSignal): Promise<boolean> {
    return new Promise((resolve) => {
      const settle = (hasTurn: boolean): void => {
        this.#waiters.delete(enter);
        signal.removeEventListener("abort", leave);
        resolve(hasTurn);
      };
      const [enter, leave] = [() => settle(true), () => settle(false)];
      this.#waiters.add(enter);
      signal.addEventListener("abort", leave);
    });
  }
}
