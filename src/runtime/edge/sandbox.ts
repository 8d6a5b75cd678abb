/** One sandbox, from its commit until nothing of it is left. Its transitions take turns. */
import type { NetworkRules } from "../../sdk/api/network.ts";
import type { SandboxInfo } from "../../sdk/api/sandboxes.ts";
import { AgentGone } from "../agent/session.ts";
import type { Ending, Instance } from "../backends/driver.ts";
import type { Network } from "../network/types.ts";
import { messageOf, ProblemError } from "../problem.ts";
import { CountedTurns, deferred, ignore, Turns } from "../promises.ts";
import { nowMs } from "../time.ts";
import { explainDeath, type Inside, openInside, type Surroundings } from "./inside.ts";
import { explainRefusal } from "./launch.ts";
import { Pauses } from "./pauses.ts";
import { Plug } from "./plug.ts";
import { protectPaths } from "./protection.ts";
import { endedProblem, infoOf, type SandboxRecord } from "./record.ts";
import type { Step } from "./step-log.ts";
import { Trajectory } from "./trajectory.ts";
import { UseKeeper } from "./use-keeper.ts";

export interface SandboxContext extends Surroundings {
  readonly network: Network;
  /** Its agent has died or fallen silent, and nobody had ordered that. */
  onDeath(sandbox: Sandbox, ending: Ending): void;
}

export class Sandbox {
  readonly record: SandboxRecord;
  readonly pauses: Pauses;
  readonly trajectory: Trajectory;
  readonly plug: Plug;
  readonly curve: UseKeeper;
  /** Snapshots and screen requests. They keep pauses and reclaims away, but not a removal. */
  readonly chores = new CountedTurns();
  /** Null until the driver has made it. */
  inside: Inside | null = null;
  usage: SandboxInfo["usage"] = null;
  activeAtMs = nowMs();
  /** Goes up when the core must hear of its use again, changed or not. */
  revision = 0;
  /** Why it did not start, if its create is to blame. */
  refusal: ProblemError | null = null;
  isRemoved = false;
  private readonly context: SandboxContext;
  private readonly transitions = new Turns();
  private readonly usable = deferred();
  private readonly concluded = deferred();
  private readonly removed = deferred();
  private isEndSaved = false;
  private hasTriedEnd = false;
  private isJournalBehind = false;

  constructor(record: SandboxRecord, context: SandboxContext) {
    this.record = record;
    this.context = context;
    this.plug = new Plug(context.network, record);
    this.curve = new UseKeeper(this, context.journal);
    this.trajectory = new Trajectory(context.journal.steps, record.id.serial, (error) =>
      this.complain("write the trajectory of", error),
    );
    this.pauses = new Pauses(record, (type) =>
      this.save("journal the pause of", type && { body: { type } }),
    );
  }

  get info(): SandboxInfo {
    const { record } = this;
    if (record.end !== null) return infoOf(record, this.isRemoved ? "ended" : "stopping");
    const state = record.readyAtMs === null ? "starting" : this.pauses.state;
    const pause = state === "paused" ? this.inside?.instance.describePause?.() : null;
    return infoOf(record, state, this.usage, pause);
  }

  get isBusy(): boolean {
    const { inside } = this;
    return (
      this.chores.count > 0 ||
      (inside !== null && (inside.commands.isBusy || inside.transfers.isBusy))
    );
  }

  /** Resolves when it takes requests, or has ended. */
  get ready(): Promise<void> {
    return this.usable.promise;
  }

  get gone(): Promise<void> {
    return this.removed.promise;
  }

  /** False if it failed; nothing of it is then left. */
  start(make: () => Promise<Instance>): Promise<boolean> {
    return this.transitions.take(async () => {
      try {
        this.record.launchedAtMs = Date.now();
        const { line, instance } = this.enter(await make());
        await line.use(() => Promise.resolve());
        await protectPaths(line, this.record.setup);
        await this.plug.apply(instance);
        await this.curve.noteLaunch(instance);
        const readyAtMs = Math.round(nowMs());
        await this.context.journal.save({ ...this.record, readyAtMs });
        this.record.readyAtMs = this.activeAtMs = readyAtMs;
        this.usable.resolve();
        return true;
      } catch (error) {
        const cause =
          error instanceof AgentGone ? (await this.explainDeath()).reason : messageOf(error);
        if (error instanceof ProblemError && error.problem.field !== undefined)
          this.refusal = error;
        const outcome = this.refusal === null ? "failed" : "stopped";
        await this.tearDown({ outcome, reason: `it could not start: ${cause}` });
        return false;
      }
    });
  }

  /** For one that an earlier run started. */
  adopt(instance: Instance): void {
    this.pauses.adopt(instance.isPaused?.() ?? false);
    const { line, commands } = this.enter(instance);
    // The journal has the last word on a change of rules that a crash cut short.
    if (this.pauses.state === "running") {
      this.inTurn(() => this.plug.apply(instance)).catch((error: unknown) =>
        this.complain("restore the network of", error),
      );
    }
    line
      .use((session) => commands.recover(session))
      .then(
        () => this.usable.resolve(),
        () => line.giveUp(),
      );
  }

  /** False if it runs on as before. */
  pause(): Promise<boolean> {
    if (this.inside !== null) void this.curve.notePause(this.inside.instance);
    return this.pauses.pause(this.inTurn.bind(this)).finally(() => this.revision++);
  }

  /** False if it could not. It then stays paused if it is whole, and otherwise has ended. */
  async resume(): Promise<boolean> {
    const replug = ({ instance }: Inside): Promise<void> =>
      this.plug.apply(instance).then(() => this.curve.noteLaunch(instance));
    const failure = await this.pauses.resume(this.inTurn.bind(this), replug);
    this.revision++;
    if (failure !== null && this.pauses.state !== "paused")
      await this.stop({ outcome: "failed", reason: `it could not be resumed: ${failure}` });
    return failure === null;
  }

  async reclaim(): Promise<boolean> {
    // It would wait for the chore, and the core orders no stop until it is done.
    const isDone = await this.inTurn(async ({ instance }) => {
      if (this.chores.count > 0) return false;
      await instance.reclaim?.();
      return true;
    }).catch(() => false);
    this.revision++;
    return isDone;
  }

  /** False if it has been paused meanwhile, and nothing was done. */
  setNetwork(
    rules: NetworkRules,
    key: string | undefined,
    isRepeat: () => Promise<boolean>,
  ): Promise<boolean> {
    return this.inTurn(async ({ instance }) => {
      if (this.record.pausedAtMs !== null) return false;
      if (await isRepeat()) return true;
      await this.plug.flush();
      await this.plug.apply(instance, rules);
      this.record.network = rules;
      await this.context.journal.save(this.record, { body: { type: "network", rules }, key });
      return true;
    });
  }

  /** A driver also fails when its sandbox dies, which may be the task's doing. That is told first. */
  async failIfDead(): Promise<void> {
    await this.use(({ line }) => line.useUnlessSuspended((agent) => agent.ping()));
  }

  /** False if something of it could not be removed; it may then be called again. */
  stop(ending: Ending): Promise<boolean> {
    return this.transitions.take(() => this.tearDown(ending));
  }

  /** Resolves when no transition is under way. */
  atRest(): Promise<void> {
    return this.transitions.take(() => Promise.resolve());
  }

  /** False while the journal cannot take it, as on a full disk. It warns once. */
  async saveEnd(): Promise<boolean> {
    this.isEndSaved ||= await this.save(this.hasTriedEnd ? null : "journal the end of");
    this.hasTriedEnd = true;
    return this.isEndSaved;
  }

  /** After a failed write, or a restart would act on a wish that no longer holds. */
  async catchUpJournal(): Promise<void> {
    if (this.isJournalBehind && this.record.end === null) await this.save(null);
  }

  /** The core no longer counts it. */
  forget(): void {
    this.isRemoved = true;
    this.removed.resolve();
  }

  /** Runs a task that needs the agent. If the sandbox ends under it, the error says how. */
  async use<A>(task: (inside: Inside) => Promise<A>): Promise<A> {
    await this.ready;
    if (this.record.end !== null) throw endedProblem(this.record);
    try {
      return await task(this.inside!);
    } catch (error) {
      if (!(error instanceof AgentGone)) throw explainRefusal(error);
      await this.concluded.promise;
      throw endedProblem(this.record);
    } finally {
      this.noteActivity();
    }
  }

  noteActivity(): void {
    this.activeAtMs = nowMs();
  }

  private inTurn<A>(work: (inside: Inside) => Promise<A>): Promise<A> {
    return this.transitions.take(() =>
      this.record.end === null ? work(this.inside!) : Promise.reject(endedProblem(this.record)),
    );
  }

  private async save(deed: string | null, step?: Step): Promise<boolean> {
    try {
      await this.context.journal.save(this.record, step);
      this.isJournalBehind = false;
      return true;
    } catch (error) {
      this.isJournalBehind = true;
      if (deed !== null) this.complain(deed, error);
      return false;
    }
  }

  private enter(instance: Instance): Inside {
    const onGone = (): void => void this.noteDeath();
    return (this.inside = openInside(instance, this, this.context, this.concluded.promise, onGone));
  }

  private explainDeath(): Promise<Ending> {
    return explainDeath(this, this.context);
  }

  private async noteDeath(): Promise<void> {
    await this.atRest();
    if (this.record.end === null) this.context.onDeath(this, await this.explainDeath());
  }

  private async conclude(ending: Ending): Promise<void> {
    const { record, inside } = this;
    record.end = { ...ending, atMs: Math.round(nowMs()) };
    this.pauses.noteChange();
    if (inside !== null) await this.curve.noteEnd(inside.instance);
    // Its commands' results are about to tell of the end, which no crash may then undo.
    if (inside?.commands.isBusy) await this.save(null);
    if (record.pausedAtMs === null) await inside?.commands.takeLastLook();
    inside?.line.close();
    this.concluded.resolve();
    this.usable.resolve();
    await inside?.commands.settled();
    await this.plug.flush().catch(ignore);
    this.trajectory.close();
    record.outputBytes += this.trajectory.spentBytes;
  }

  /** The outcome is journaled first, so that a crash half-way cannot turn it into a loss. */
  private async tearDown(ending: Ending): Promise<boolean> {
    if (this.record.end === null) await this.conclude(ending);
    await this.saveEnd();
    try {
      await this.inside?.instance.remove();
      await this.plug.pull();
      return true;
    } catch (error) {
      this.complain("remove", error);
      return false;
    }
  }

  private complain(deed: string, error: unknown): void {
    this.context.warn(`cannot ${deed} ${this.info.id}: ${messageOf(error)}`);
  }
}
