/**
 * Two more copies of a machine, each with its own copy of the user's module, hear what it hears.
 * One follows it from the start. The other joins now and then from a checkpoint, and so lacks all
 * that a checkpoint does not hold.
 */
import * as Effect from "effect/Effect";
import type { Machine } from "../../core/machine.ts";
import type { Command } from "../../core/protocol.ts";
import type { Event } from "./books.ts";
import { differenceOf } from "./difference.ts";
import type { InvariantName, Judge } from "./invariants/index.ts";

export type AnyMachine = Machine<Event, Command>;

export interface TwinSources {
  fresh(): AnyMachine;
  restore(checkpoint: string): Effect.Effect<AnyMachine, Error>;
}

const firstJoinAtStep = 4;

export function commandsOf(machine: AnyMachine, event: Event, nowMs: number): Command[] {
  const commands: Command[] = [];
  machine.handle(event, nowMs, (command) => void commands.push(command));
  return commands;
}

function disagreement(real: readonly Command[], twin: readonly Command[]): string | undefined {
  for (let at = 0; at < Math.max(real.length, twin.length); at++) {
    const [tag, twinTag] = [real[at]?._tag ?? "nothing", twin[at]?._tag ?? "nothing"];
    if (tag !== twinTag) return `${twinTag} in place of ${tag}`;
    const change = differenceOf(real[at], twin[at]);
    if (change) return `${tag}${change.path} = ${change.right} in place of ${change.left}`;
  }
  return undefined;
}

export class Twins {
  private readonly name: string;
  private readonly real: AnyMachine;
  private readonly sources: TwinSources;
  private readonly judge: Judge;
  private readonly follower: AnyMachine | null;
  private restored: AnyMachine | null = null;
  private steps = 0;
  private joinsAtStep = firstJoinAtStep;
  private leavesAtStep = 0;

  constructor(name: string, real: AnyMachine, sources: TwinSources, judge: Judge) {
    this.name = name;
    this.real = real;
    this.sources = sources;
    this.judge = judge;
    this.follower = judge.checks("deterministic") ? sources.fresh() : null;
  }

  /** After the real machine has handled the event. */
  follow(event: Event, nowMs: number, commands: readonly Command[]): void {
    const compare = (twin: AnyMachine | null, invariant: InvariantName, how: string): void => {
      if (twin === null) return;
      const found =
        disagreement(commands, commandsOf(twin, event, nowMs)) ??
        (twin.wakeAtMs() === this.real.wakeAtMs() ? undefined : "another time to wake");
      if (found !== undefined) this.judge.fail(invariant, `${how}, ${this.name} gives ${found}`);
    };
    compare(this.follower, "deterministic", "told the same events again");
    compare(this.restored, "restorable", "restored from a checkpoint");
    if (++this.steps === this.leavesAtStep) this.restored = null;
    if (this.steps !== this.joinsAtStep || !this.judge.checks("restorable")) return;
    this.restored = Effect.runSync(this.sources.restore(this.real.checkpoint()));
    // Ever further apart, as checkpoints cost far more than events.
    this.leavesAtStep = 2 * this.steps;
    this.joinsAtStep = 3 * this.steps;
  }
}
