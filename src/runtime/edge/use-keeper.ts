/** Says which readings go into one sandbox's curve, and when that goes into the journal. */
import type { Instance, Use } from "../backends/driver.ts";
import { hasOwnKernel } from "../link/messages.ts";
import { ignore } from "../promises.ts";
import { nowMs, within } from "../time.ts";
import type { Journal } from "./journal.ts";
import { runningMsOf, type SandboxRecord } from "./record.ts";
import { UseLog } from "./use-log.ts";

// What a crash flattens. A node of 3,000 sandboxes then writes ten rows a second.
const savePeriodMs = 300_000;
// A removal does not wait for a slow engine.
const lastReadingWaitMs = 50;

interface Owner {
  readonly record: SandboxRecord;
  readonly activeAtMs: number;
  readonly isBusy: boolean;
}

export class UseKeeper {
  private readonly owner: Owner;
  private readonly journal: Journal;
  /** Made late, since most calls end before any sample. */
  private log: UseLog | null = null;
  private counterAtReadyMs: number | null;
  private readAtMs = 0;
  private wasBusy = false;
  private savedUntilMs = 0;

  constructor(owner: Owner, journal: Journal) {
    this.owner = owner;
    this.journal = journal;
    // A container's cgroup is new. A call's has served others, and to read it would slow each call.
    this.counterAtReadyMs = owner.record.spec.backend === "container" ? 0 : null;
  }

  /** After a start or a resume. A VM's boot, saving and restoring are no use of the task's. */
  async noteLaunch(instance: Instance): Promise<void> {
    const use = this.isVm ? await instance.measure().catch(ignore) : undefined;
    if (use === undefined) return;
    if (this.owner.record.use === undefined) this.counterAtReadyMs = use.cpuMs;
    else this.open().skipTo(use.cpuMs);
  }

  /** As a pause begins, since a VM's counter is then skipped. */
  async notePause(instance: Instance): Promise<void> {
    const use = this.isVm ? await instance.measure().catch(ignore) : undefined;
    if (use !== undefined) this.noteSample(use);
  }

  /** Not in a pause, whose memory is not what it runs with. */
  noteSample(use: Use): void {
    const { record } = this.owner;
    if (record.end !== null) return;
    const log = this.open();
    log.note(runningMsOf(record, Math.round(nowMs())), use, this.takeIdleness());
    if (log.kept.untilMs - this.savedUntilMs >= savePeriodMs) void this.save();
  }

  /** Call it as soon as it has an end. Without any sample, its memory would be a guess. */
  async noteEnd(instance: Instance): Promise<void> {
    const { record } = this.owner;
    if (record.use === undefined || (this.isVm && record.pausedAtMs !== null)) return;
    const isIdle = this.takeIdleness();
    const use = await within(lastReadingWaitMs, instance.measure().catch(ignore));
    if (use !== undefined) this.open().noteLast(runningMsOf(record, record.end!.atMs), use, isIdle);
  }

  /** After a failure the curve still goes in with the next change of its record. */
  async save(): Promise<void> {
    const { id, use } = this.owner.record;
    if (use === undefined || use.untilMs === this.savedUntilMs) return;
    this.savedUntilMs = use.untilMs;
    await this.journal.saveUse(id.serial, use).catch(ignore);
  }

  private get isVm(): boolean {
    return hasOwnKernel(this.owner.record.spec.backend);
  }

  private open(): UseLog {
    const { record } = this.owner;
    this.log ??= new UseLog(record.use ?? this.counterAtReadyMs);
    record.use = this.log.kept;
    return this.log;
  }

  private takeIdleness(): boolean {
    const { record, activeAtMs, isBusy } = this.owner;
    const isQuiet = activeAtMs <= Math.max(this.readAtMs, record.readyAtMs!);
    const isIdle = isQuiet && !isBusy && !this.wasBusy;
    [this.readAtMs, this.wasBusy] = [nowMs(), isBusy];
    return isIdle;
  }
}
