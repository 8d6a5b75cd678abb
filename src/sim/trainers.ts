/** The GPU side of each job: when it is preempted, what it does, and how long its GPUs wait. */
import { type Actor, snap } from "./engine/engine.ts";
import { type Guest, Time } from "./host/guest.ts";
import type { Host } from "./host/host.ts";
import { goIdle, holdStep, runStep } from "./host/player.ts";
import { maxVainRestarts, Preemptions } from "./workload/preemptions.ts";
import { copyOf, type Job, type Rollout } from "./workload/rollout.ts";
import type { World } from "./world.ts";

/** Fires when the trainer is preempted, and again when it is back. */
interface Trainer extends Actor {
  readonly job: Job;
  /** Its guests, among slots that have since gone to others. */
  slots: number[];
  changedAtMs: number;
  /** What it threw away, and will run again. */
  redo: Rollout[];
}

export class Trainers {
  /** Trainers that will submit again when they are back. */
  pendingRedo = 0;
  private readonly world: World;
  private readonly trainers = new Map<Job, Trainer>();
  private readonly preemptions: Preemptions;

  constructor(world: World) {
    this.world = world;
    this.preemptions = new Preemptions(world.scenario);
  }

  noteRequested(guest: Guest): void {
    const { job } = guest;
    if (!this.preemptions.strike(job)) return;
    const trainer = this.trainers.get(job) ?? this.add(job);
    if (trainer.slots.push(guest.slot) > 4 * job.open + 1024) this.guestsOf(trainer);
  }

  noteReadyWhileAway(host: Host, { serial }: Guest): void {
    if (this.world.scenario.trainers.onPreempt === "pause") {
      host.tell({ _tag: "Ask", serial, action: "pause" });
    }
  }

  /** Its trainer waits for it no longer. */
  endWait(guest: Guest): void {
    if (!guest.isAwaited) return;
    guest.isAwaited = false;
    const backAtMs = this.trainers.get(guest.job)!.changedAtMs;
    this.world.metrics.noteResumeWait(this.world.engine.nowMs - backAtMs);
  }

  forget(job: Job): void {
    const trainer = this.trainers.get(job);
    if (trainer === undefined) return;
    this.world.engine.schedule(trainer, Infinity);
    this.trainers.delete(job);
  }

  private add(job: Job): Trainer {
    const trainer: Trainer = {
      heapIndex: -1,
      fire: () => (job.isAway ? this.comeBack(trainer) : this.preempt(trainer)),
      job,
      slots: [],
      changedAtMs: 0,
      redo: [],
    };
    this.trainers.set(job, trainer);
    this.runUntilPreempted(trainer);
    return trainer;
  }

  private runUntilPreempted(trainer: Trainer): void {
    const { engine } = this.world;
    engine.schedule(trainer, snap(engine.nowMs + this.preemptions.drawRunMs(trainer.job)));
  }

  private guestsOf(trainer: Trainer): Guest[] {
    const guests = [...new Set(trainer.slots)]
      .map((slot) => this.world.guests.bySlot[slot]!)
      .filter((guest) => guest.job === trainer.job && guest.stage !== "free");
    trainer.slots = guests.map((guest) => guest.slot);
    return guests;
  }

  private preempt(trainer: Trainer): void {
    const { engine, scenario, metrics } = this.world;
    const { job } = trainer;
    // A trace's job may have ended long ago. Its next row brings a new trainer.
    if (job.open === 0) return this.forget(job);
    const { onPreempt } = scenario.trainers;
    const live = this.guestsOf(trainer).filter((guest) => guest.stage === "live");
    for (const guest of live) this.endWait(guest);
    metrics.totals.preemptions++;
    job.isAway = true;
    job.vainRestarts++;
    trainer.changedAtMs = engine.nowMs;
    engine.schedule(trainer, snap(engine.nowMs + this.preemptions.drawAwayMs(job)));
    for (const guest of live) {
      holdStep(guest.host!, guest);
      goIdle(guest.host!, guest);
      if (onPreempt === "restart") this.throwAway(trainer, guest);
    }
    this.tellHosts(job, live, onPreempt === "pause" ? "pause" : null);
  }

  private throwAway(trainer: Trainer, guest: Guest): void {
    const { spec, stream, serial } = guest;
    if (trainer.job.vainRestarts <= maxVainRestarts) {
      if (trainer.redo.length === 0) this.pendingRedo++;
      trainer.redo.push({ ...copyOf(guest), spec, stream });
    }
    guest.stage = "halted";
    guest.ending = "preempted";
    guest.host!.tell({ _tag: "Ask", serial, action: "stop" });
  }

  private comeBack(trainer: Trainer): void {
    const { world } = this;
    const { job } = trainer;
    const { nowMs } = world.engine;
    const live = this.guestsOf(trainer).filter((guest) => guest.stage === "live");
    job.isAway = false;
    for (const guest of live) {
      const awayMs = nowMs - Math.max(trainer.changedAtMs, guest.get(Time.readyAt));
      guest.set(Time.away, guest.get(Time.away) + awayMs);
      guest.isAwaited = guest.isFrozen;
      runStep(guest.host!, guest);
    }
    trainer.changedAtMs = nowMs;
    this.tellHosts(job, live, world.scenario.trainers.onPreempt === "pause" ? "resume" : null);
    if (trainer.redo.length > 0) this.pendingRedo--;
    for (const rollout of trainer.redo.splice(0)) {
      world.submit([Object.assign(world.newRollout(job), rollout)]);
    }
    this.runUntilPreempted(trainer);
    job.refill?.();
  }

  private tellHosts(
    { project, name }: Job,
    guests: Guest[],
    action: "pause" | "resume" | null,
  ): void {
    for (const host of new Set(guests.map((guest) => guest.host!))) {
      if (action === null) host.stir();
      else host.receive({ _tag: "AskJob", project, job: name, action });
    }
  }
}
