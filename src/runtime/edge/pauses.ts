/** Carries out one sandbox's pauses and resumes as the core orders them, and tells those who wait. */
import { messageOf, problem } from "../problem.ts";
import { deferred } from "../promises.ts";
import { nowMs } from "../time.ts";
import { endedProblem, type SandboxRecord } from "./record.ts";
import type { Inside } from "./inside.ts";

type InTurn = (work: (inside: Inside) => Promise<void>) => Promise<void>;

export class Pauses {
  state: "running" | "pausing" | "paused" | "resuming" = "running";
  private readonly record: SandboxRecord;
  private readonly save: (step?: "paused" | "resumed") => Promise<unknown>;
  private change = deferred();
  private hurried = deferred();
  /** Of the latest request, which is the one that the core follows. */
  private wish: "run" | "pause" = "run";
  private failure: { readonly cause: string } | null = null;
  private resumeFailure = "";
  private rollbacks = 0;
  /** What `pausedBy` was before a resume was asked for, in case that fails. */
  private formerPauser: SandboxRecord["pausedBy"];

  constructor(record: SandboxRecord, save: Pauses["save"]) {
    this.record = record;
    this.save = save;
  }

  /** A crash may have come between the driver's step and the journal's. */
  adopt(isPaused: boolean): void {
    this.state = isPaused ? "paused" : "running";
    if (isPaused === (this.record.pausedAtMs !== null)) return;
    if (isPaused) this.record.pausedAtMs = Math.round(nowMs());
    else {
      this.record.launchedAtMs = Date.now();
      this.endPause();
    }
    void this.save(isPaused ? "paused" : "resumed");
  }

  async pause(inTurn: InTurn): Promise<boolean> {
    const pausedAtMs = Math.round(nowMs());
    this.enter("pausing");
    const hurried = (this.hurried = deferred());
    try {
      await inTurn(async ({ instance, line }) => {
        await line.suspend(["container", "fncall"].includes(this.record.spec.backend));
        const paused = instance.pause!();
        void hurried.promise.then(() => this.state === "pausing" && instance.hurryPause?.());
        await paused.catch((error: unknown) => {
          line.resume();
          throw error;
        });
        this.record.pausedAtMs = pausedAtMs;
        await this.save("paused");
      });
      this.enter("paused");
      return true;
    } catch (error) {
      this.record.stalledMs += Math.round(nowMs()) - pausedAtMs;
      this.notePausedBy(undefined);
      this.failure = { cause: messageOf(error) };
      this.enter("running");
      return false;
    }
  }

  /** Gives the cause of a failure, or null. After one, `state` says whether it is whole and paused. */
  async resume(inTurn: InTurn, replug: (inside: Inside) => Promise<void>): Promise<string | null> {
    const { record } = this;
    this.enter("resuming");
    try {
      await inTurn(async (inside) => {
        const { instance, line } = inside;
        record.launchedAtMs = Date.now();
        await instance.resume!().catch((error: unknown) => {
          if (instance.isPaused!()) this.state = "paused";
          throw error;
        });
        await replug(inside);
        this.endPause();
        line.resume();
        await this.save("resumed");
      });
      this.enter("running");
      return null;
    } catch (error) {
      return (this.resumeFailure = messageOf(error));
    }
  }

  /** The core has dropped the wish to run, so those who wait for that must hear of it. */
  noteRollback(): void {
    this.wish = "pause";
    this.rollbacks++;
    if (this.record.pausedBy === "lack-of-room") this.notePausedBy(this.formerPauser);
    this.noteChange();
  }

  /** A use or a removal is not to wait until a pause under way has freed its memory. */
  hurry(): void {
    this.hurried.resolve();
  }

  /** Call it with each request to the core for a use or a pause. */
  noteWish(wish: Pauses["wish"]): void {
    const isHalted = this.state === "pausing" || this.record.pausedAtMs !== null;
    if (wish === "run") this.notePausedBy(isHalted ? "lack-of-room" : undefined);
    else if (this.record.pausedBy === "lack-of-room") this.notePausedBy(undefined);
    if (wish === this.wish) return;
    this.wish = wish;
    this.noteChange();
  }

  /** It is journaled ahead of the deed, so that a restart can ask the core again. */
  notePausedBy(pausedBy: SandboxRecord["pausedBy"]): void {
    if (pausedBy === this.record.pausedBy || this.record.end !== null) return;
    if (pausedBy === "lack-of-room") this.formerPauser = this.record.pausedBy;
    this.record.pausedBy = pausedBy;
    void this.save();
  }

  noteChange(): void {
    this.change.resolve();
    this.change = deferred();
  }

  untilChange(): Promise<void> {
    return this.change.promise;
  }

  /** Call it right after asking the core for the pause. */
  async untilPaused(): Promise<void> {
    const { failure } = this;
    while (this.checkedState() !== "paused") {
      if (this.failure !== failure) {
        throw problem("internal", `the pause failed, and it runs on: ${this.failure!.cause}`);
      }
      if (this.state === "running" && this.wish === "run") {
        throw problem("conflict", "another request has used the sandbox meanwhile, so it runs on");
      }
      await this.untilChange();
    }
  }

  /** Waits out any later pause too. Resolves as well if the sandbox ends. */
  async untilAwake(): Promise<void> {
    const { rollbacks } = this;
    while (this.state !== "running" && this.record.end === null) {
      this.checkResumed(rollbacks);
      await this.untilChange();
    }
  }

  unlessResumeFails<A>(work: Promise<A>): Promise<A> {
    if (this.state === "running") return work;
    return Promise.race([work, this.untilAwake().then(() => work)]);
  }

  async untilRunning(): Promise<void> {
    const { rollbacks } = this;
    while (this.checkedState() !== "running") {
      this.checkResumed(rollbacks);
      if (this.state === "paused" && this.wish === "pause") {
        throw problem("conflict", "another request has paused the sandbox meanwhile");
      }
      await this.untilChange();
    }
  }

  private checkResumed(rollbacksBefore: number): void {
    if (this.rollbacks === rollbacksBefore) return;
    throw problem("unavailable", `the resume failed, and it stays paused: ${this.resumeFailure}`);
  }

  private endPause(): void {
    this.record.stalledMs += Math.max(0, Math.round(nowMs()) - this.record.pausedAtMs!);
    this.record.pausedAtMs = null;
    if (this.record.pausedBy === "lack-of-room") this.record.pausedBy = undefined;
  }

  private checkedState(): Pauses["state"] {
    if (this.record.end !== null) throw endedProblem(this.record);
    return this.state;
  }

  private enter(state: Pauses["state"]): void {
    this.state = state;
    this.noteChange();
  }
}
