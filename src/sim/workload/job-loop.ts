/** One job: a first burst, then a new prompt whenever a group's worth has ended. */
import type { Job, Rollout, Sink } from "./rollout.ts";

export interface JobPlan {
  readonly job: Job;
  readonly size: number;
  readonly inFlight: number;
  readonly submitsPerSecond: number;
  readonly group: number;
  readonly wholeGroups: boolean;
  /** Fills in the job's rollouts, in order. */
  fill(rollout: Rollout, index: number): void;
}

// The first burst goes out in slices, as from a client that batches.
const sliceMs = 10;

export function runJob(sink: Sink, plan: JobPlan, onClosed: () => void): void {
  const { job, size, group } = plan;
  const startedAtMs = sink.clock.nowMs;
  const inFlight = Math.min(size, Math.max(group, plan.inFlight));
  let submitted = 0;
  let allowed = 0;

  const next = (): Rollout => {
    const rollout = sink.newRollout(job);
    plan.fill(rollout, submitted++);
    return rollout;
  };
  job.refill = () => {
    while (submitted < size && !job.isAway) {
      const count = Math.min(group, size - submitted);
      if (job.open + job.heldBack + count > allowed) return;
      if (plan.wholeGroups) sink.submit(Array.from({ length: count }, next));
      else for (let member = 0; member < count; member++) sink.submit([next()]);
    }
    if (job.open > 0 || job.isAway) return;
    job.refill = null;
    sink.closeJob(job);
    onClosed();
  };
  const ramp = (): void => {
    const due = (plan.submitsPerSecond * (sink.clock.nowMs - startedAtMs)) / 1000;
    allowed = Math.min(inFlight, group + Math.round(due));
    job.refill?.();
    const gapMs = Math.max(sliceMs, (1000 * group) / plan.submitsPerSecond);
    if (allowed < inFlight) sink.clock.at(sink.clock.nowMs + gapMs, ramp);
  };
  ramp();
}

/** A rejected rollout keeps its place. A refill at once would use up the job in rejections. */
export function holdBack(clock: Sink["clock"], job: Job, forMs: number): void {
  if (job.refill === null) return;
  job.heldBack++;
  clock.at(clock.nowMs + forMs, () => {
    job.heldBack--;
    job.refill?.();
  });
}

export interface JobStream {
  /** Ascending. */
  readonly startsMs: Iterator<number, void>;
  plan(index: number): JobPlan;
}

/** Starts each stream's jobs at their times, and finishes the sink after the last has closed. */
export function runJobs(sink: Sink, streams: readonly JobStream[]): void {
  let unfinished = streams.length;
  const settleOne = (): void => {
    if (--unfinished === 0) sink.finish();
  };
  const scheduleNext = (stream: JobStream, index: number): void => {
    const start = stream.startsMs.next();
    if (start.done === true) return settleOne();
    sink.clock.at(start.value, () => {
      unfinished++;
      runJob(sink, stream.plan(index), settleOne);
      scheduleNext(stream, index + 1);
    });
  };
  for (const stream of streams) scheduleNext(stream, 0);
}
