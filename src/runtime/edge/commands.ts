/**
 * The commands of one live sandbox. Each is journaled before the agent hears of it, and its result
 * is journaled before the agent may forget it. So a crash at any point neither repeats nor loses one.
 */
import type { CommandRequest, SignalName } from "../../sdk/api/commands.ts";
import { limits } from "../../sdk/api/limits.ts";
import { AgentGone, type AgentSession, type Launch } from "../agent/session.ts";
import type { GivenFile, RunningCommand } from "../link/messages.ts";
import { messageOf, problem } from "../problem.ts";
import { ignore } from "../promises.ts";
import { nowMs, within } from "../time.ts";
import type { AgentLine } from "./agent-line.ts";
import type { CommandHeader, CommandResult } from "./command-log.ts";
import type { ResultWithHits } from "./hits.ts";
import {
  endOfCommand,
  explainRefusal,
  launchOfCommand,
  tooManyCommands,
  unlessOver,
} from "./launch.ts";
import { endedProblem } from "./record.ts";
import { cutShort, findFinished, noOutput, withStall, withTrust } from "./results.ts";
import { blame, type SettlingContext, storeResult } from "./settling.ts";
import type { Step } from "./step-log.ts";
import type { Trajectory } from "./trajectory.ts";

const summaryLength = 200;
const lastLookMs = 1000;
const sigkill = 9;

/** A command that has started. Its result comes once it is in the journal, and never fails. */
export interface Begun {
  readonly header: CommandHeader;
  readonly result: Promise<CommandResult>;
  /** Known only to the edge that started it. */
  readonly pid?: number | undefined;
}

interface Entry {
  readonly shell: string | null;
  begun: Promise<Begun>;
  number: number | null;
  request?: CommandRequest | null;
  pid?: number;
  /** Set while it waits its turn in a shell. */
  withdraw: (() => void) | null;
  lastLook: Omit<ResultWithHits, "end">;
}

export interface CommandsContext extends SettlingContext {
  readonly line: AgentLine;
  readonly trajectory: Trajectory;
  /** Resolves once the events of a command that has ended are in the trajectory. Never fails. */
  readonly noteEvents: (command: string, result: ResultWithHits) => Promise<void>;
  /** Resolves once `sandbox.end` is set. */
  readonly concluded: Promise<void>;
  readonly noteActivity: () => void;
}

function over({ begun }: Entry): Promise<unknown> {
  return begun.then(({ result }) => result, ignore);
}

async function awaitTurn(entry: Entry, ahead: readonly Entry[]): Promise<void> {
  const isWithdrawn = await new Promise<boolean>((resolve) => {
    entry.withdraw = () => resolve(true);
    void Promise.all(ahead.map(over)).then(() => resolve(false));
  });
  entry.withdraw = null;
  if (isWithdrawn) throw problem("conflict", "it was killed before its turn in the shell");
}

export class Commands {
  private readonly context: CommandsContext;
  private readonly running = new Map<string, Entry>();

  constructor(context: CommandsContext) {
    this.context = context;
  }

  get isBusy(): boolean {
    return this.running.size > 0;
  }

  /** Starts the command, or joins the one that has its id. */
  run(
    id: string,
    fingerprint: string,
    request: CommandRequest,
    files: readonly GivenFile[],
  ): Promise<Begun> {
    const { shell = null, command, argv } = request;
    let entry = this.running.get(id);
    if (entry === undefined) {
      const launch = launchOfCommand(request, files, this.context.sandbox.setup);
      const summary = (command ?? argv?.join(" ") ?? "").slice(0, summaryLength);
      const ahead =
        shell === null ? [] : [...this.running.values()].filter((it) => it.shell === shell);
      if (this.running.size >= limits.commandsAtOnce) throw tooManyCommands();
      entry = this.track(id, shell, async (own) => {
        own.request = request.stdin === undefined ? request : { ...request, stdin: undefined };
        if (ahead.length > 0) await awaitTurn(own, ahead);
        const steps = (): Step[] => this.context.trajectory.stepsOfCommand(id, request, files);
        return this.begin(own, launch, { id, fingerprint, summary, shell }, steps);
      });
    }
    return entry.begun;
  }

  /** Null unless it runs, or is about to. */
  async find(id: string): Promise<Begun | null> {
    return (await this.running.get(id)?.begun.catch(ignore)) ?? null;
  }

  /** Oldest first. It leaves out what ends meanwhile. */
  async describeAll(): Promise<RunningCommand[]> {
    const { line, trajectory } = this.context;
    const all = [...this.running].map(async ([id, entry]) => {
      const { number } = entry;
      if (number === null) return [];
      const description = await line.use((it) => it.describe(number)).catch(unlessOver);
      if (!description) return [];
      entry.request ??= await trajectory.log.findRequest(trajectory.serial, id);
      return [{ id, request: entry.request, ...description }];
    });
    return (await Promise.all(all)).flat();
  }

  /** False unless it waits for its shell. A signal that would end it then keeps it from starting. */
  signalIfQueued(id: string, signal: SignalName): boolean {
    const withdraw = this.running.get(id)?.withdraw ?? null;
    if (signal !== "SIGSTOP" && signal !== "SIGCONT") withdraw?.();
    return withdraw !== null;
  }

  /** After a restart: takes up what the agent holds, and clears away the rest. */
  async recover({ greeting }: AgentSession): Promise<void> {
    const { sandbox, log, line } = this.context;
    const { serial } = sandbox.id;
    const held = new Set(greeting.held);
    for (const header of await log.unfinished(serial)) {
      // The agent forgets only what the journal has, so this one never reached it.
      if (!held.delete(header.number))
        await log.drop(serial, header.id, "the daemon stopped first");
      else this.track(header.id, header.shell, (own) => Promise.resolve(this.follow(own, header)));
    }
    for (const number of held) {
      const isTransfer = !(await log.hasNumber(serial, number));
      line
        .use(async (session) => {
          if (isTransfer) await session.signal(number, sigkill).then(() => session.collect(number));
          await session.acknowledge(number);
        })
        .catch(ignore);
    }
  }

  /** Saves what running commands have written, as their sandbox is about to go. */
  async takeLastLook(): Promise<void> {
    if (!this.isBusy) return;
    const looks = [...this.running.values()].map(async (entry) => {
      const { number } = entry;
      if (number !== null) entry.lastLook = await this.context.line.use((it) => it.peek(number));
    });
    await within(lastLookMs, Promise.allSettled(looks));
  }

  async settled(): Promise<void> {
    await Promise.all([...this.running.values()].map(over));
  }

  private track(id: string, shell: string | null, begin: (own: Entry) => Promise<Begun>): Entry {
    const entry = { shell, number: null, withdraw: null, lastLook: noOutput } as Entry;
    this.running.set(id, entry);
    entry.begun = begin(entry);
    void over(entry).then(() => {
      this.running.delete(id);
      this.context.noteActivity();
    });
    return entry;
  }

  private async begin(
    entry: Entry,
    launch: Launch,
    request: Omit<CommandHeader, "number" | "startedAtMs" | "stalledBeforeMs">,
    steps: () => Step[],
  ): Promise<Begun> {
    const { sandbox, line, log } = this.context;
    const { serial } = sandbox.id;
    const header = { ...request, number: 0, startedAtMs: Math.round(nowMs()), stalledBeforeMs: 0 };
    let isNew = false;
    const claim = async (number: number): Promise<boolean> => {
      header.number = number;
      header.stalledBeforeMs = sandbox.stalledMs;
      isNew =
        sandbox.end === null && (await log.begin(serial, sandbox.spec.project, header, steps));
      return isNew;
    };
    try {
      await line.start(launch, claim, { hearPid: (pid) => (entry.pid = pid), willCollect: true });
    } catch (error) {
      if (error instanceof AgentGone) {
        // An edge that is stopping must not answer: the next one drops what never reached the agent.
        await this.context.concluded;
        // It may have started, so it ends as its sandbox does.
        return this.follow(entry, header);
      }
      // Such as a user who is missing from an /etc/passwd that could not be read.
      const fault = this.context.layerFault(header.startedAtMs);
      const refusal = fault === null ? explainRefusal(error, launch) : problem("internal", fault);
      if (isNew) await log.drop(serial, request.id, messageOf(refusal));
      throw refusal;
    }
    if (isNew) return this.follow(entry, header);
    const earlier = await findFinished(log, sandbox, request.id);
    if (earlier === null) throw endedProblem(sandbox);
    return { header: earlier.header, result: Promise.resolve(earlier.result) };
  }

  private follow(entry: Entry, header: CommandHeader): Begun {
    entry.number = header.number;
    return { header, result: this.collect(entry, header), pid: entry.pid };
  }

  private async collect(entry: Entry, header: CommandHeader): Promise<CommandResult> {
    const { sandbox, line, concluded } = this.context;
    let result: ResultWithHits;
    try {
      const { end, ...rest } = await line.use((it) => it.collect(header.number));
      const own = withStall(endOfCommand(end), sandbox.stalledMs - header.stalledBeforeMs);
      result = { end: withTrust(blame(own, header, this.context), sandbox), ...rest };
    } catch (error) {
      // An agent that denies a command which it started cannot be trusted with any other.
      if (!(error instanceof AgentGone)) line.giveUp();
      await concluded;
      result = { end: cutShort(sandbox, header)!, ...entry.lastLook };
    }
    await this.context.noteEvents(header.id, result);
    await storeResult(header, result, this.context);
    line.acknowledgeSoon(header.number);
    return result;
  }
}
