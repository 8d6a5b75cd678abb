/** Runs one of the core's machines on the real clock. */
import type { Machine } from "../core/machine.ts";
import type { Tick } from "../core/protocol.ts";
import { longestTimerMs, nowMs } from "./time.ts";

/** The sender may catch what is thrown, and must not leave the machine deaf behind a full inbox. */
function attempt(errors: unknown[], task: () => void): void {
  try {
    task();
  } catch (error) {
    errors.push(error);
  }
}

export class LiveMachine<Event, Command> {
  private readonly machine: Machine<Event, Command>;
  private readonly carryOut: (command: Command, cause: Event) => void;
  private readonly tick: (Event & Tick) | null;
  private readonly inbox: Event[] = [];
  private timer: NodeJS.Timeout | undefined;
  private timerAtMs = Infinity;
  private isStopped = false;

  /** `carryOut` may call `send`. `tick` is null for a machine without timers. */
  constructor(
    machine: Machine<Event, Command>,
    tick: (Event & Tick) | null,
    carryOut: (command: Command, cause: Event) => void,
  ) {
    this.machine = machine;
    this.tick = tick;
    this.carryOut = carryOut;
  }

  send(event: Event): void {
    if (this.isStopped || this.inbox.push(event) > 1) return;
    const errors: unknown[] = [];
    for (const next of this.inbox) {
      const commands: Command[] = [];
      attempt(errors, () => this.machine.handle(next, nowMs(), (it) => commands.push(it)));
      for (const command of commands) attempt(errors, () => this.carryOut(command, next));
    }
    this.inbox.length = 0;
    this.arm();
    if (errors.length > 0) throw errors[0];
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  /** An early tick does no harm, so only an earlier time needs a new timer. */
  private arm(): void {
    const { tick } = this;
    const atMs = this.machine.wakeAtMs();
    if (tick === null || atMs >= this.timerAtMs) return;
    clearTimeout(this.timer);
    this.timerAtMs = atMs;
    const delayMs = Math.min(longestTimerMs, Math.max(1, Math.ceil(atMs - nowMs())));
    this.timer = setTimeout(() => {
      this.timerAtMs = Infinity;
      this.send(tick);
    }, delayMs);
  }
}
