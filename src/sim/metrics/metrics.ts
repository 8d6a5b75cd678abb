/** Counts what happens, in memory that does not grow with the run. */
import { suits } from "../../core/fit.ts";
import type { NodeSpec } from "../../core/model.ts";
import type { Clock } from "../engine/engine.ts";
import { Histogram } from "../histogram.ts";
import { type Ending, type Guest, Time } from "../host/guest.ts";
import { progressMs } from "../host/player.ts";
import { type LossCause, lossCauses } from "../result.ts";
import type { Scenario } from "../scenario/load.ts";
import type { Job } from "../workload/rollout.ts";
import { Balance, CloudUse } from "./nodes.ts";
import { type Column, Level, Recorder } from "./timeline.ts";

// What the rounding of a script's timers can add up to.
const roundingMs = 0.05;

export const causes = Object.keys(lossCauses) as LossCause[];
const rejections = new Set<Ending>([
  "queue-timeout",
  "queue-full",
  "quota",
  "unplaceable",
  "unconfirmed",
]);

export function isRejection(ending: Ending): boolean {
  return rejections.has(ending);
}

export class Totals {
  requested = 0;
  completed = 0;
  rejected = 0;
  offers = 0;
  refusals = 0;
  unsuited = 0;
  peakDiskMiB = 0;
  peakGpuMilli = 0;
  reclaims = 0;
  reclaimedMiB = 0;
  pauses = 0;
  resumes = 0;
  layerMounts = 0;
  layerMisses = 0;
  fetchedMiB = 0;
  diskWrittenMiB = 0;
  sandboxWrittenMiB = 0;
  warmStarts = 0;
  coldStarts = 0;
  nodeFailures = 0;
  placerFailures = 0;
  preemptions = 0;
  resumeWaitMs = 0;
  lostWorkMs = 0;
}

export interface NodeTally {
  readonly cloud: boolean;
  started: number;
  sandboxes: number;
  peakSandboxes: number;
  peakUsedMiB: number;
}

export interface ProjectTally {
  requested: number;
  started: number;
  completed: number;
  rejected: number;
  concurrent: number;
  peakConcurrent: number;
  startLatencyMs: number;
}

function sum(a: number, b: number): number {
  return a + b;
}

/** A column of how much a running count rose in each step. */
function riseOf(count: () => number): Column {
  let before = 0;
  return { take: () => -before + (before = count()), merge: sum };
}

export class Metrics {
  firstRequestAtMs = 0;
  lastEndAtMs = 0;
  readonly totals = new Totals();
  readonly losses = Object.fromEntries(causes.map((it) => [it, 0])) as Record<LossCause, number>;
  readonly nodes: NodeTally[];
  readonly projects = new Map<string, ProjectTally>();
  readonly lifetimeSeconds = new Histogram();
  readonly startLatencySeconds = new Histogram();
  readonly slowdown = new Histogram();
  readonly latencySensitiveSlowdown = new Histogram();
  readonly bestEffortSlowdown = new Histogram();
  readonly jobSeconds = new Histogram();
  readonly resumeSeconds = new Histogram();
  readonly cloud = new CloudUse();
  readonly balance: Balance;
  readonly concurrent = new Level();
  readonly paused = new Level();
  readonly waiting = new Level();
  readonly createsInSecond = new Level();
  readonly startLatencyMs = new Level();
  /** These four cover own nodes only. */
  readonly cpuRequestedMilli = new Level();
  readonly cpuDemandMilli = new Level();
  readonly memoryRequestedMiB = new Level();
  readonly memoryUsedMiB = new Level();
  readonly recorder;
  private readonly clock: Clock;
  private readonly nodeKinds: readonly NodeSpec[];
  private diskMiB = 0;
  private gpuMilli = 0;
  private secondEndsAtMs = 0;
  private createsThisSecond = 0;

  constructor(scenario: Scenario, clock: Clock) {
    this.clock = clock;
    this.nodeKinds = [...new Set(scenario.nodes.map(({ spec }) => spec))];
    this.nodes = scenario.nodes.map(({ spec: { cloud } }) => {
      return { cloud, started: 0, sandboxes: 0, peakSandboxes: 0, peakUsedMiB: 0 };
    });
    this.balance = new Balance(this.nodes, clock);
    const peakOf = (level: Level): Column => ({
      take: () => level.takePeak(clock.nowMs),
      merge: Math.max,
    });
    const areaOf = (level: Level): Column => ({
      take: () => level.takeArea(clock.nowMs),
      merge: sum,
    });
    const losses = causes.map((cause) => [cause, riseOf(() => this.losses[cause])]);
    this.recorder = new Recorder(clock, {
      concurrent: peakOf(this.concurrent),
      concurrentArea: areaOf(this.concurrent),
      paused: peakOf(this.paused),
      waiting: peakOf(this.waiting),
      createsInSecond: peakOf(this.createsInSecond),
      startLatencyMs: peakOf(this.startLatencyMs),
      cpuRequestedMilli: peakOf(this.cpuRequestedMilli),
      cpuDemandMilli: peakOf(this.cpuDemandMilli),
      memoryRequestedMiB: peakOf(this.memoryRequestedMiB),
      memoryUsedMiB: peakOf(this.memoryUsedMiB),
      memoryUsedArea: areaOf(this.memoryUsedMiB),
      creates: riseOf(() => this.startLatencySeconds.count),
      ...(Object.fromEntries(losses) as Record<LossCause, Column>),
      ...this.balance.columns(),
    });
  }

  noteRequested({ job }: Guest): void {
    if (this.totals.requested++ === 0) this.firstRequestAtMs = this.clock.nowMs;
    this.projectOf(job).requested++;
    this.waiting.add(1, this.clock.nowMs);
  }

  noteReady(guest: Guest): void {
    const { nowMs } = this.clock;
    const latencyMs = nowMs - guest.get(Time.requestedAt);
    const project = this.projectOf(guest.job);
    const node = guest.host!.tally;
    this.startLatencySeconds.record(latencyMs / 1000);
    this.startLatencyMs.stepPeak = Math.max(this.startLatencyMs.stepPeak, latencyMs);
    if (nowMs >= this.secondEndsAtMs) {
      this.secondEndsAtMs = 1000 * (Math.floor(nowMs / 1000) + 1);
      this.createsThisSecond = 0;
    }
    this.createsInSecond.stepPeak = Math.max(
      this.createsInSecond.stepPeak,
      ++this.createsThisSecond,
    );
    this.waiting.add(-1, nowMs);
    this.countLive(guest, project, 1);
    project.started++;
    project.startLatencyMs += latencyMs;
    project.peakConcurrent = Math.max(project.peakConcurrent, project.concurrent);
    node.started++;
    node.peakSandboxes = Math.max(node.peakSandboxes, node.sandboxes);
  }

  /** After all of one node's changes at one instant. */
  noteUse(node: NodeTally, usedMiB: number): void {
    if (usedMiB > node.peakUsedMiB) node.peakUsedMiB = usedMiB;
    this.cpuDemandMilli.observe(this.clock.nowMs);
    this.memoryUsedMiB.observe(this.clock.nowMs);
  }

  notePause(isPaused: boolean): void {
    this.totals[isPaused ? "pauses" : "resumes"]++;
    this.paused.add(isPaused ? 1 : -1, this.clock.nowMs);
  }

  noteResumeWait(waitMs: number): void {
    this.totals.resumeWaitMs += waitMs;
    this.resumeSeconds.record(waitMs / 1000);
  }

  noteCompleted(guest: Guest): void {
    const durationMs = guest.get(Time.duration);
    const tookMs = this.clock.nowMs - guest.get(Time.readyAt) - guest.get(Time.away);
    // Timers fall on whole microseconds, which would show in anything shorter.
    if (durationMs < 1) return;
    const slowdown = Math.abs(tookMs - durationMs) < roundingMs ? 1 : tookMs / durationMs;
    this.slowdown.record(slowdown);
    (guest.isBestEffort ? this.bestEffortSlowdown : this.latencySensitiveSlowdown).record(slowdown);
  }

  noteEnded(guest: Guest, ending: Ending): void {
    const { nowMs } = this.clock;
    const project = this.projectOf(guest.job);
    this.lastEndAtMs = nowMs;
    if (guest.get(Time.readyAt) < 0) this.waiting.add(-1, nowMs);
    else {
      this.lifetimeSeconds.record((nowMs - guest.get(Time.readyAt)) / 1000);
      this.countLive(guest, project, -1);
      if (guest.isSwappedOut) this.paused.add(-1, nowMs);
    }
    if (ending === "completed") {
      this.totals.completed++;
      project.completed++;
      return;
    }
    this.losses[ending]++;
    this.totals.lostWorkMs += progressMs(guest);
    if (!isRejection(ending)) return;
    if (ending === "unplaceable" && !this.suitsSomeNode(guest)) this.totals.unsuited++;
    this.totals.rejected++;
    project.rejected++;
  }

  noteJobClosed(job: Job): void {
    if (job.name !== "") this.jobSeconds.record((job.lastEndAtMs - job.firstRequestAtMs) / 1000);
  }

  private suitsSomeNode({ spec }: Guest): boolean {
    const diskMiB = spec.layers.reduce((total, layer) => total + layer.diskMiB, spec.diskMiB);
    return this.nodeKinds.some((node) => suits(node, spec) && diskMiB <= node.diskMiB);
  }

  private countLive({ host, spec }: Guest, project: ProjectTally, sign: 1 | -1): void {
    const { nowMs } = this.clock;
    this.concurrent.add(sign, nowMs);
    project.concurrent += sign;
    host!.tally.sandboxes += sign;
    if (host!.tally.cloud) return this.cloud.note(host!.tally, sign, nowMs);
    this.cpuRequestedMilli.add(sign * spec.cpuMilli, nowMs);
    this.memoryRequestedMiB.add(sign * spec.memoryMiB, nowMs);
    const { totals } = this;
    totals.peakDiskMiB = Math.max(totals.peakDiskMiB, (this.diskMiB += sign * spec.diskMiB));
    totals.peakGpuMilli = Math.max(totals.peakGpuMilli, (this.gpuMilli += sign * spec.gpuMilli));
  }

  private projectOf({ project }: Job): ProjectTally {
    let tally = this.projects.get(project);
    if (tally === undefined) {
      tally = {
        requested: 0,
        started: 0,
        completed: 0,
        rejected: 0,
        concurrent: 0,
        peakConcurrent: 0,
        startLatencyMs: 0,
      };
      this.projects.set(project, tally);
    }
    return tally;
  }
}
