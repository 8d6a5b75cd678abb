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
  private readonly save: () => Promise<unknown>;
  private change = deferred();
  /** Of the latest request, which is the one that the core follows. */
  private wish: "run" | "pause" = "run";
  private failure: { readonly cause: string } | null = null;

  constructor(record: SandboxRecord, save: () => Promise<unknown>) {
    this.record = record;
    this.save = save;
  }

  /** A crash may have come between the driver's step and the journal's. */
  adopt(isPaused: boolean): void {
    if (isPaused) this.record.pausedAtMs ??= Math.round(nowMs());
    else if (this.record.pausedAtMs !== null) {
      this.record.launchedAtMs = Date.now();
      this.endPause();
      void this.save();
    }
    this.state = isPaused ? "paused" : "running";
  }

  async pause(inTurn: InTurn): Promise<boolean> {
    const pausedAtMs = Math.round(nowMs());
    this.enter("pausing");
    try {
      await inTurn(async ({ instance, line }) => {
        await line.suspend(["container", "fncall"].includes(this.record.spec.backend));
        await instance.pause!().catch((error: unknown) => {
          line.resume();
          throw error;
        });
        this.record.pausedAtMs = pausedAtMs;
        await this.save();
      });
      this.enter("paused");
      return true;
    } catch (error) {
      this.record.stalledMs += Math.round(nowMs()) - pausedAtMs;
      this.failure = { cause: messageOf(error) };
      this.enter("running");
      return false;
    }
  }

  /** Gives the cause of a failure, or null. */
  async resume(inTurn: InTurn): Promise<string | null> {
    const { record } = this;
    this.enter("resuming");
    try {
      await inTurn(async ({ instance, line }) => {
        record.launchedAtMs = Date.now();
        await instance.resume!();
        this.endPause();
        line.resume();
        await this.save();
      });
      this.enter("running");
      return null;
    } catch (error) {
      return messageOf(error);
    }
  }

  /** Call it with each request to the core for a use or a pause. */
  noteWish(wish: Pauses["wish"]): void {
    if (wish === this.wish) return;
    this.wish = wish;
    this.noteChange();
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

  async untilRunning(): Promise<void> {
    while (this.checkedState() !== "running") {
      if (this.state === "paused" && this.wish === "pause") {
        throw problem("conflict", "another request has paused the sandbox meanwhile");
      }
      await this.untilChange();
    }
  }

  private endPause(): void {
    this.record.stalledMs += Math.max(0, Math.round(nowMs()) - this.record.pausedAtMs!);
    this.record.pausedAtMs = null;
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
