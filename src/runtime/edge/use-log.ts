/** Turns the readings of one sandbox's counters into its curve. */
import type { Use } from "../backends/driver.ts";
import { extend, memoryMiBOf, type Span } from "./use-curve.ts";

/** All that a later run needs to go on. */
export interface KeptUse {
  readonly spans: Span[];
  /** The running time that they cover. */
  untilMs: number;
  /** The CPU counter at that time. */
  counterMs: number;
}

export class UseLog {
  readonly kept: KeptUse;
  private counter: "unknown" | "inherited" | "known";
  /** The time and the memory of a reading that gave no rate, and so no span yet. */
  private gapEndMs = 0;
  private heldMiB = 0;
  private wasBusy = false;

  /** `from` is what an earlier run kept, or the counter when it became ready, or null if unknown. */
  constructor(from: KeptUse | number | null) {
    const isKept = typeof from === "object" && from !== null;
    this.kept = isKept ? from : { spans: [], untilMs: 0, counterMs: from ?? 0 };
    this.counter = isKept ? "inherited" : from === null ? "unknown" : "known";
  }

  /** `isIdle` is of all the time since the last reading. */
  note(runningMs: number, { cpuMs, memoryMiB }: Use, isIdle: boolean): void {
    const { kept } = this;
    const counterMs = Math.round(cpuMs);
    // A VM's counter may start anew with the daemon. The next span's rate then stands for the gap.
    if (
      this.counter === "unknown" ||
      (this.counter === "inherited" && counterMs < kept.counterMs)
    ) {
      this.counter = "known";
      this.gapEndMs = runningMs;
      [kept.counterMs, this.heldMiB, this.wasBusy] = [counterMs, memoryMiB, !isIdle];
      return;
    }
    this.counter = "known";
    const measuredMs = runningMs - Math.max(kept.untilMs, this.gapEndMs);
    if (measuredMs <= 0) return void (this.wasBusy ||= !isIdle);
    // Within a run it only dips, while a VM has no cgroup to read.
    const cores = Math.max(0, counterMs - kept.counterMs) / measuredMs;
    const gapMs = runningMs - measuredMs - kept.untilMs;
    if (gapMs > 0) this.add(gapMs, cores, this.heldMiB, !this.wasBusy);
    this.add(measuredMs, cores, memoryMiB, isIdle && (gapMs > 0 || !this.wasBusy));
    kept.counterMs = Math.max(kept.counterMs, counterMs);
    this.wasBusy = false;
  }

  /** By its end its programs may be gone or swapped out, so memory does not fall here. */
  noteLast(runningMs: number, { cpuMs, memoryMiB }: Use, isIdle: boolean): void {
    const { spans, untilMs } = this.kept;
    const last = spans.at(-1);
    const beforeMiB = last && this.gapEndMs <= untilMs ? memoryMiBOf(last) : this.heldMiB;
    this.note(runningMs, { cpuMs, memoryMiB: Math.max(memoryMiB, beforeMiB) }, isIdle);
  }

  /** What the counter has gained since the last reading is not to count. */
  skipTo(counterMs: number): void {
    this.counter = "known";
    this.kept.counterMs = Math.round(counterMs);
  }

  private add(ms: number, cores: number, memoryMiB: number, isIdle: boolean): void {
    extend(this.kept.spans, [ms, Math.round(cores * ms), Math.round(memoryMiB * ms), isIdle]);
    this.kept.untilMs += ms;
  }
}
