import { parse, stringify } from "devalue";
import * as Either from "effect/Either";
import { CheckpointError } from "./errors.ts";
import type { Witness } from "./explain/witness.ts";
import { isOwnName } from "./policies/guard.ts";
import type { Policies } from "./policies/types.ts";
import type { Quota } from "./quota/projects.ts";
import type { PolicySettings } from "./settings.ts";

/** What every machine of one cluster shares. */
export interface Rules {
  readonly settings: PolicySettings;
  readonly policies: Policies;
  readonly quotas: readonly Quota[];
}

/** A pure state machine: the same events at the same times give the same commands. */
export interface Machine<Event, Command> {
  /** `nowMs` never goes back. `emit` must not call into this machine. */
  handle(event: Event, nowMs: number, emit: (command: Command) => void): void;
  /** When to send a `Tick`; `Infinity` for never. Any event may move it. */
  wakeAtMs(): number;
  /** All state, as text that the same core can restore. */
  checkpoint(): string;
}

/** What a machine's functions work on while it handles one event. */
export interface Context<State, Command> extends Rules {
  readonly state: State;
  nowMs: number;
  emit: (command: Command) => void;
  readonly witness: Witness;
}

export interface MachineKind<State, Event, Command> {
  readonly name: string;
  handle(context: Context<State, Command>, event: Event): void;
  wakeAtMs(state: State): number;
  /** The policies whose state a checkpoint holds. */
  policyNames(policies: Policies): string;
  /**
   * A saved state, made fit for other rules. `policiesDiffer` says that their state is foreign.
   * Given the settings that it ran under, the timers that are running follow too.
   */
  adapt(state: State, rules: Rules, policiesDiffer: boolean, before?: PolicySettings): State;
}

export interface RestoreOptions {
  /** The checkpoint may be from other settings. A policy that differs starts with no memory. */
  readonly changesPolicy?: boolean;
}

const checkpointVersion = 1;

interface Checkpoint {
  readonly version: number;
  readonly machine: string;
  readonly policies: string;
  readonly state: unknown;
}

export class RunningMachine<State, Event, Command> implements Machine<Event, Command> {
  private readonly kind: MachineKind<State, Event, Command>;
  private readonly context: Context<State, Command>;

  constructor(
    kind: MachineKind<State, Event, Command>,
    rules: Rules,
    state: State,
    witness: Witness = {},
  ) {
    const { settings, policies, quotas } = rules;
    // Starting as a reference lets the field keep the driver's boxed time, not box it anew.
    const nowMs = undefined as never;
    this.kind = kind;
    this.context = { settings, policies, quotas, state, nowMs, emit: () => undefined, witness };
  }

  handle(event: Event, nowMs: number, emit: (command: Command) => void): void {
    this.context.nowMs = nowMs;
    this.context.emit = emit;
    this.kind.handle(this.context, event);
  }

  wakeAtMs(): number {
    return this.kind.wakeAtMs(this.context.state);
  }

  /** For functions that only read. */
  contextAt(nowMs: number): Context<State, Command> {
    return { ...this.context, nowMs, emit: () => undefined };
  }

  /** The same machine under other rules. This one must not be used again. */
  under(rules: Rules, hasNewModule: boolean): Machine<Event, Command> {
    const { kind, context } = this;
    const names = kind.policyNames(rules.policies);
    // New code under an old name must not be handed the old code's state.
    const policiesDiffer =
      names !== kind.policyNames(context.policies) || (hasNewModule && isOwnName(names));
    const state = kind.adapt(context.state, rules, policiesDiffer, context.settings);
    return new RunningMachine(kind, rules, state, context.witness);
  }

  checkpoint(): string {
    const saved: Checkpoint = {
      version: checkpointVersion,
      machine: this.kind.name,
      policies: this.kind.policyNames(this.context.policies),
      state: this.context.state,
    };
    return stringify(saved);
  }
}

function parseCheckpoint(text: string): Partial<Checkpoint> {
  try {
    return (parse(text) as Partial<Checkpoint> | null | undefined) ?? {};
  } catch {
    return {};
  }
}

export function restoreMachine<State, Event, Command>(
  kind: MachineKind<State, Event, Command>,
  rules: Rules,
  text: string,
  { changesPolicy = false }: RestoreOptions = {},
): Either.Either<Machine<Event, Command>, CheckpointError> {
  const saved = parseCheckpoint(text);
  const policies = kind.policyNames(rules.policies);
  const refuse = (message: string): Either.Either<never, CheckpointError> =>
    Either.left(new CheckpointError({ message }));
  if (saved.version === undefined || typeof saved.state !== "object" || saved.state === null) {
    return refuse("this is not a whole checkpoint");
  }
  if (saved.version !== checkpointVersion) {
    return refuse(`the checkpoint has format ${saved.version}, not ${checkpointVersion}`);
  }
  if (saved.machine !== kind.name) return refuse(`expected a ${kind.name}, got a ${saved.machine}`);
  const policiesDiffer = saved.policies !== policies;
  if (policiesDiffer && !changesPolicy) {
    return refuse(`the checkpoint was made under "${saved.policies}", not "${policies}"`);
  }
  const state = saved.state as State;
  const adapted = changesPolicy ? kind.adapt(state, rules, policiesDiffer) : state;
  return Either.right(new RunningMachine(kind, rules, adapted));
}
