import { setTimeout as sleep } from "node:timers/promises";
import { hasCode } from "./error.ts";

const firstDelayMs = 20;
const maxDelayMs = 1000;
const frozenMs = 10_000;

/** Decides whether one request is sent again, and when. */
export class Retry {
  /** Set by a try that must be the last, as when it used up a body that cannot be had again. */
  isFinal = false;
  /** Whether a try broke off after the gateway may have acted on it. */
  mayHaveActed = false;
  /** The gateways that have failed it, by their index, and whether there is another. */
  readonly failedAt = new Set<number>();
  lastFailedAt: number | undefined;
  hasOtherGateway = false;
  /** How many of its answers were 503. */
  outages = 0;
  /** For a caller that has somewhere else to go. */
  stopsAt: (error: unknown) => boolean = () => false;
  readonly #retryMs: number;
  readonly #signal: AbortSignal | undefined;
  #failures = 0;
  #switches = 0;
  #awaySinceMs: number | undefined;
  #refusedSinceMs: number | undefined;

  constructor(retryMs: number, signal: AbortSignal | undefined) {
    this.#retryMs = retryMs;
    this.#signal = signal;
  }

  /** The gateway is alive, so the next outage gets the whole of `retryMs`. */
  noteProgress(): void {
    this.#awaySinceMs = undefined;
    this.#failures = 0;
  }

  /** Waits until the next try is due, or throws if there is to be none. */
  async after(error: unknown): Promise<void> {
    this.#signal?.throwIfAborted();
    if (this.isFinal || !hasCode(error, "unreachable", "unavailable", "busy")) throw error;
    if (this.stopsAt(error)) throw error;
    if (this.hasOtherGateway && error.code !== "busy" && this.#switches++ < this.failedAt.size)
      return;
    const nowMs = performance.now();
    // Heartbeats in a queue that ends in a refusal are no progress.
    const sinceMs =
      error.code === "unreachable"
        ? (this.#awaySinceMs ??= nowMs)
        : (this.#refusedSinceMs ??= nowMs);
    const leftMs = sinceMs + this.#retryMs - nowMs;
    const askedMs = error.retryAfterMs ?? 0;
    if (leftMs <= askedMs) throw error;
    // Jitter, so that thousands of rollouts do not return at the same moment.
    const backoffMs = Math.min(maxDelayMs, firstDelayMs * 2 ** this.#failures++);
    const delayMs = Math.min(leftMs, askedMs + backoffMs * (0.5 + Math.random() / 2));
    await sleep(delayMs, undefined, { signal: this.#signal }).catch(() => undefined);
    // A rollout's worker may have been paused for hours, which is no outage of the gateway.
    if (performance.now() - nowMs > delayMs + frozenMs) this.noteDelivery();
    this.#signal?.throwIfAborted();
  }

  /** A stream that delivers is no longer being refused either. */
  noteDelivery(): void {
    this.noteProgress();
    this.#refusedSinceMs = undefined;
  }
}
