/** Plays a scenario's workload against a live cluster, in real time. */
import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../core/errors.ts";
import { scheduleFailures } from "../../sim/failures.ts";
import type { Scenario } from "../../sim/scenario/load.ts";
import type { Trace } from "../../sim/trace/open.ts";
import { holdBack, runJobs } from "../../sim/workload/job-loop.ts";
import { type OpenWorkload, withWorkload } from "../../sim/workload/open.ts";
import { Preemptions } from "../../sim/workload/preemptions.ts";
import { Replay, requestsOf } from "../../sim/workload/replay.ts";
import {
  durationOf,
  emptyScript,
  type Job,
  type Rollout,
  type Sink,
} from "../../sim/workload/rollout.ts";
import { RealClock } from "./clock.ts";
import { unplayedNote } from "./playable.ts";
import type { LoadResult } from "./result.ts";
import { checkPlayable, playGroup } from "./rollouts.ts";
import type { Site } from "./site.ts";
import { type Ending, Tally } from "./tally.ts";
import { type Stage, Trainer } from "./trainer.ts";

/** Each holds a connection or two. */
export const maxOpenSandboxes = 20_000;

export interface LoadProgress {
  /** From 0 to 1. */
  readonly share: number;
  readonly seconds: number;
  readonly concurrent: number;
}

export interface LoadOptions {
  readonly signal: AbortSignal;
  readonly onProgress?: ((progress: LoadProgress) => void) | undefined;
}

interface Planned extends Rollout {
  readonly job: Job;
}

class Load implements Sink, Stage {
  readonly scenario: Scenario;
  readonly clock = new RealClock((error) => this.ending.abort(error));
  readonly tally = new Tally(this.clock);
  readonly preemptions: Preemptions;
  readonly labels = { "dsec/load": randomBytes(4).toString("hex") };
  /** With the reason for a failure, or else with the run itself. */
  readonly ending = new AbortController();
  readonly signal = this.ending.signal;
  readonly projects = new Set<string>();
  readonly underWay = new Set<Promise<unknown>>();
  private readonly site: Site;
  private readonly trainers = new Map<Job, Trainer>();
  private jobs = 0;
  private open = 0;
  private isFed = false;

  constructor(scenario: Scenario, site: Site) {
    this.scenario = scenario;
    this.site = site;
    this.preemptions = new Preemptions(scenario);
    setMaxListeners(0, this.signal);
  }

  newRollout(job: Job): Planned {
    job.noteRequested(this.clock.nowMs);
    if (++this.open <= maxOpenSandboxes) {
      return { ...emptyScript(), job, spec: undefined as never, stream: 0 };
    }
    const limit = `${maxOpenSandboxes} sandboxes open at once, which is a live load's limit`;
    throw new InputError({ message: `the workload has more than ${limit}` });
  }

  submit(rollouts: Rollout[]): void {
    const { job } = rollouts[0] as Planned;
    for (const { spec } of rollouts) checkPlayable(spec);
    this.track(playGroup(this.trainerOf(job), rollouts, (it, end) => this.settle(job, it, end)));
  }

  submitAgain(job: Job, rollout: Rollout): void {
    this.submit([Object.assign(this.newRollout(job), rollout)]);
  }

  closeJob(job: Job): void {
    if (job.name !== "")
      this.tally.jobSeconds.record((job.lastEndAtMs - job.firstRequestAtMs) / 1000);
    this.trainers.delete(job);
  }

  finish(): void {
    this.isFed = true;
    this.stopIfDone();
  }

  track(work: Promise<unknown>): void {
    const tracked: Promise<unknown> = work.then(
      () => this.underWay.delete(tracked) && this.stopIfDone(),
      (error: unknown) => this.ending.abort(error),
    );
    this.underWay.add(tracked);
  }

  private stopIfDone(): void {
    if (this.isFed && this.underWay.size === 0) this.ending.abort(this);
  }

  private trainerOf(job: Job): Trainer {
    let trainer = this.trainers.get(job);
    if (trainer === undefined) {
      const name = `load-${this.labels["dsec/load"]}-${++this.jobs}`;
      this.projects.add(job.project);
      trainer = new Trainer(this, job, this.site.clientsOf(job.project), name);
      this.trainers.set(job, trainer);
    }
    return trainer;
  }

  private settle(job: Job, rollout: Rollout, { kind }: Ending): void {
    const { clock } = this;
    if (kind === "rejected") holdBack(clock, job, durationOf(rollout));
    this.open--;
    job.noteEnded(clock.nowMs, kind === "completed");
    if (!this.signal.aborted) job.refill?.();
  }
}

async function replay(load: Load, trace: Trace, rows: Replay): Promise<void> {
  const { clock, signal } = load;
  for await (const requests of requestsOf(trace.batches())) {
    for (const request of requests) {
      const earlyMs = request[0]!.arrivalSeconds * 1000 - clock.nowMs;
      if (earlyMs > 0) await sleep(earlyMs, undefined, { signal });
      rows.submit(request);
    }
  }
  load.finish();
}

function scheduleCrashes(load: Load, { power }: Site): void {
  if (power === undefined) return;
  const { scenario, clock, ending } = load;
  const down = new Set<number>();
  const fail = (error: unknown): void => ending.abort(error);
  const crash = (node: number): void => {
    if (down.has(node)) return;
    down.add(node);
    power.cut(node).catch(fail);
    clock.at(clock.nowMs + scenario.failures.nodeRepair, () => {
      power.restore(node).then(() => down.delete(node), fail);
    });
  };
  const listUp = (): number[] => [...scenario.nodes.keys()].filter((it) => !down.has(it));
  const placers = { listUp: () => [], crash: () => undefined };
  scheduleFailures(scenario, clock, { nodes: { listUp, crash }, placers });
}

async function play(
  scenario: Scenario,
  site: Site,
  { source, expectedSandboxes, description, notes }: OpenWorkload,
  { signal, onProgress }: LoadOptions,
): Promise<LoadResult> {
  const load = new Load(scenario, site);
  const { clock, tally, ending, labels } = load;
  const rows = new Replay(scenario, load);
  try {
    scheduleCrashes(load, site);
    if ("batches" in source) load.track(replay(load, source, rows));
    else runJobs(load, source);
    while (!load.signal.aborted) {
      signal.throwIfAborted();
      tally.noteMemory(await site.lookAtMemoryMiB());
      const { completed, rejected, killed, lost } = tally.sandboxes;
      const share = Math.min(1, (completed + rejected + killed + lost) / expectedSandboxes);
      onProgress?.({ share, seconds: clock.nowMs / 1000, concurrent: tally.concurrent.value });
    }
    if (load.signal.reason !== load) throw load.signal.reason;
  } catch (error) {
    ending.abort(error);
    await Promise.allSettled(
      [...load.projects].map((it) => site.clientsOf(it).dsec.removeMany({ labels })),
    );
    throw error;
  } finally {
    clock.stop();
  }
  rows.closeJobs();
  const { name, seed, detail } = scenario;
  return {
    formatVersion: 1,
    scenario: { name, seed, detail, workload: description },
    ...tally.summarise(),
    notes: [...notes, ...site.notes, unplayedNote],
  };
}

/** After a failure or an abort it removes its sandboxes. */
export function runLoad(scenario: Scenario, site: Site, options: LoadOptions): Promise<LoadResult> {
  return withWorkload(scenario, (workload) => play(scenario, site, workload, options));
}
