/** Counts what the clients of a live run see, in memory that does not grow with it. */
import type { Clock } from "../../sim/engine/engine.ts";
import { Histogram } from "../../sim/histogram.ts";
import { type Column, Level, Recorder } from "../../sim/metrics/timeline.ts";
import type { LoadResult, RunFigures } from "./result.ts";

export interface Ending {
  readonly kind: "completed" | "rejected" | "killed" | "lost";
  /** An outcome, or a refusal's code. */
  readonly cause: string;
}

export class Tally {
  readonly sandboxes = { requested: 0, started: 0, completed: 0, rejected: 0, killed: 0, lost: 0 };
  readonly concurrent = new Level();
  readonly slowdown = new Histogram();
  readonly jobSeconds = new Histogram();
  preemptions = 0;
  private readonly clock: Clock;
  private readonly endings: Record<string, number> = {};
  private readonly startLatencySeconds = new Histogram();
  private readonly lifetimeSeconds = new Histogram();
  private readonly waiting = new Level();
  private readonly memoryGiB = new Level();
  private readonly latestStartSeconds = new Level();
  private readonly recorder;
  private firstRequestAtMs = 0;
  private lastEndAtMs = 0;

  constructor(clock: Clock) {
    this.clock = clock;
    const peakOf = (level: Level): Column => ({
      take: () => level.takePeak(clock.nowMs),
      merge: Math.max,
    });
    this.recorder = new Recorder(clock, {
      concurrent: peakOf(this.concurrent),
      waiting: peakOf(this.waiting),
      memoryUsedGiB: peakOf(this.memoryGiB),
      maxStartLatencySeconds: peakOf(this.latestStartSeconds),
    });
  }

  noteRequested(atMs: number): void {
    if (this.sandboxes.requested++ === 0) this.firstRequestAtMs = atMs;
    this.waiting.add(1, atMs);
  }

  noteReady(requestedAtMs: number, readyAtMs: number): void {
    const { latestStartSeconds, clock } = this;
    const seconds = (readyAtMs - requestedAtMs) / 1000;
    this.sandboxes.started++;
    this.startLatencySeconds.record(seconds);
    latestStartSeconds.stepPeak = Math.max(latestStartSeconds.stepPeak, seconds);
    this.waiting.add(-1, clock.nowMs);
    this.concurrent.add(1, clock.nowMs);
  }

  noteEnded(readyAtMs: number | null, { kind, cause }: Ending): void {
    const { nowMs } = this.clock;
    this.lastEndAtMs = nowMs;
    this.sandboxes[kind]++;
    if (kind !== "completed") this.endings[cause] = (this.endings[cause] ?? 0) + 1;
    (readyAtMs === null ? this.waiting : this.concurrent).add(-1, nowMs);
    if (readyAtMs !== null) this.lifetimeSeconds.record((nowMs - readyAtMs) / 1000);
  }

  noteMemory(usedMiB: number): void {
    this.memoryGiB.add(usedMiB / 1024 - this.memoryGiB.value, this.clock.nowMs);
  }

  /** Call it once, at the end. */
  summarise(): RunFigures & Pick<LoadResult, "endings"> {
    const { recorder } = this;
    recorder.endStep();
    return {
      sandboxes: this.sandboxes,
      endings: this.endings,
      peakConcurrent: this.concurrent.peak,
      startLatencySeconds: this.startLatencySeconds.summary(),
      lifetimeSeconds: this.lifetimeSeconds.summary(),
      slowdown: this.slowdown.summary(),
      finishSeconds: (this.lastEndAtMs - this.firstRequestAtMs) / 1000,
      jobCompletionSeconds: this.jobSeconds.summary(),
      resources: { peakMemoryUsedGiB: this.memoryGiB.peak },
      trainers: { preemptions: this.preemptions },
      timeline: { stepSeconds: recorder.stepMs / 1000, ...recorder.values },
    };
  }
}
