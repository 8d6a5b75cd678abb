/** One job's client: it thinks between tool calls, and stands still while it is preempted. */
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Clock } from "../../sim/engine/engine.ts";
import type { Scenario } from "../../sim/scenario/load.ts";
import { maxVainRestarts, type Preemptions } from "../../sim/workload/preemptions.ts";
import type { Job, Rollout } from "../../sim/workload/rollout.ts";
import type { Clients } from "./site.ts";
import type { Tally } from "./tally.ts";

/** What the trainers of one run share. */
export interface Stage {
  readonly scenario: Scenario;
  readonly clock: Clock;
  readonly tally: Tally;
  readonly preemptions: Preemptions;
  /** Aborts when the run fails or is interrupted. */
  readonly signal: AbortSignal;
  /** On every sandbox of the run. */
  readonly labels: Readonly<Record<string, string>>;
  /** The run lasts until this is done, and fails with it. */
  track(work: Promise<unknown>): void;
  submitAgain(job: Job, rollout: Rollout): void;
}

export class Trainer {
  readonly stage: Stage;
  readonly job: Job;
  readonly clients: Clients;
  /** In the cluster, where another's job may have the scenario's. */
  readonly name: string | undefined;
  /** How to stop each running rollout, for a trainer that restarts them. */
  readonly running = new Map<Rollout, AbortController>();
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private isWatched = false;
  private awaySinceMs = 0;
  private pastAwayMs = 0;
  private lastOrder: Promise<unknown> = Promise.resolve();

  constructor(stage: Stage, job: Job, clients: Clients, name: string) {
    this.stage = stage;
    this.job = job;
    this.clients = clients;
    this.name = job.name === "" ? undefined : name;
  }

  /** Time that stands still while it is away. */
  get ownMs(): number {
    return (this.job.isAway ? this.awaySinceMs : this.stage.clock.nowMs) - this.pastAwayMs;
  }

  get pausesNow(): boolean {
    return this.job.isAway && this.stage.scenario.trainers.onPreempt === "pause";
  }

  noteRequested(): void {
    if (!this.isWatched && this.stage.preemptions.strike(this.job)) this.runUntilPreempted();
  }

  /** Resolves when it is there, and has thought for so long. */
  async think(forMs: number, signal: AbortSignal): Promise<void> {
    const untilMs = this.ownMs + forMs;
    while (this.job.isAway || this.ownMs < untilMs) {
      if (this.job.isAway) await once(this.changes, "back", { signal });
      else await sleep(untilMs - this.ownMs, undefined, { signal });
    }
  }

  private runUntilPreempted(): void {
    const { clock, preemptions } = this.stage;
    this.isWatched = true;
    clock.at(clock.nowMs + preemptions.drawRunMs(this.job), () => this.preempt());
  }

  private preempt(): void {
    const { job, stage } = this;
    // A trace's job may have ended long ago. Its next row sets the timer again.
    this.isWatched = job.open > 0;
    if (!this.isWatched) return;
    const { clock, preemptions, scenario, tally } = stage;
    tally.preemptions++;
    job.vainRestarts++;
    job.isAway = true;
    this.awaySinceMs = clock.nowMs;
    const thrownAway = scenario.trainers.onPreempt === "restart" ? [...this.running] : [];
    const redo = job.vainRestarts <= maxVainRestarts ? thrownAway.map(([it]) => it) : [];
    for (const [, controller] of thrownAway) controller.abort();
    if (redo.length > 0) stage.track(once(this.changes, "back", { signal: stage.signal }));
    clock.at(clock.nowMs + preemptions.drawAwayMs(job), () => this.comeBack(redo));
    this.order("pause");
  }

  private comeBack(redo: readonly Rollout[]): void {
    const { job, stage } = this;
    this.pastAwayMs += stage.clock.nowMs - this.awaySinceMs;
    job.isAway = false;
    this.order("resume");
    for (const rollout of redo) stage.submitAgain(job, rollout);
    this.changes.emit("back");
    this.runUntilPreempted();
    job.refill?.();
  }

  private order(action: "pause" | "resume"): void {
    if (this.stage.scenario.trainers.onPreempt !== "pause") return;
    this.lastOrder = this.lastOrder.then(() => this.clients.dsec.job(this.name!)[action]());
    this.stage.track(this.lastOrder);
  }
}
