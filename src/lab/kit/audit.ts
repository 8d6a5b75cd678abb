/** Watches one run of a core from outside, and stops it at the first violation. */
import type { CoreService } from "../../core/core.ts";
import { InputError } from "../../core/errors.ts";
import { Books, NodeBook, type Step } from "./books.ts";
import type { InnerWatcher } from "./checker.ts";
import type { Violation } from "./invariant.ts";
import type { Judge } from "./invariants/index.ts";
import { type AnyMachine, commandsOf, Twins, type TwinSources } from "./twins.ts";
import type { PolicySettings } from "../../core/settings.ts";

export interface Cores {
  readonly real: CoreService;
  readonly follower: CoreService;
  readonly restored: CoreService;
}

const maxMessageLength = 1000;

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export class Audit implements Judge {
  readonly books: Books;
  violation: Violation | undefined;
  private readonly checked: ReadonlySet<string>;
  private readonly watchers: { readonly name: string; readonly watcher: InnerWatcher }[] = [];

  constructor(settings: PolicySettings, checked: readonly string[]) {
    this.checked = new Set(checked);
    this.books = new Books(settings, {
      started: (sandbox) => this.tell((it) => it.started?.(sandbox)),
      ended: (sandbox, outcome) => this.tell((it) => it.ended?.(sandbox, outcome)),
      rejected: (specs, reason) => this.tell((it) => it.rejected?.(specs, reason)),
    });
  }

  checks(invariant: string): boolean {
    return this.checked.has(invariant);
  }

  fail(invariant: string, message: string): void {
    if (!this.checks(invariant)) return;
    const atSeconds = Math.round(this.books.nowMs) / 1000;
    this.violation ??= {
      invariant,
      atSeconds,
      message: String(message).slice(0, maxMessageLength),
    };
  }

  add(name: string, watch: () => InnerWatcher): void {
    try {
      this.watchers.push({ name, watcher: watch() });
    } catch (error) {
      if (error instanceof InputError) throw error;
      this.blame(name, error);
    }
  }

  async finish(result: Parameters<NonNullable<InnerWatcher["finished"]>>[0]): Promise<void> {
    for (const { name, watcher } of this.watchers) {
      try {
        await watcher.finished?.(result);
      } catch (error) {
        this.blame(name, error);
      }
    }
  }

  /** The core for the simulator to drive. */
  observe({ real, follower, restored }: Cores): CoreService {
    return {
      ...real,
      node: (options) => {
        this.books.nodes[options.id] = new NodeBook(options, this.books.nowMs);
        const sources = { fresh: () => follower.node(options), restore: restored.restoreNode };
        return this.observed("node", options.id, real.node(options), sources) as never;
      },
      placer: (options) => {
        const sources = { fresh: () => follower.placer(options), restore: restored.restorePlacer };
        return this.observed("placer", options.id, real.placer(options), sources) as never;
      },
      ledger: () => {
        const sources = { fresh: () => follower.ledger(), restore: restored.restoreLedger };
        return this.observed("ledger", 0, real.ledger(), sources) as never;
      },
    };
  }

  private observed(
    kind: Step["kind"],
    id: number,
    real: AnyMachine,
    sources: TwinSources,
  ): AnyMachine {
    const twins = new Twins(
      kind === "ledger" ? "the ledger" : `${kind} ${id}`,
      real,
      sources,
      this,
    );
    return {
      wakeAtMs: () => real.wakeAtMs(),
      checkpoint: () => real.checkpoint(),
      handle: (event, nowMs, emit) => {
        const step = { kind, id, event };
        this.books.nowMs = nowMs;
        this.tell((it) => it.heard?.(step));
        this.books.heard(step);
        // Judged before they are carried out, since the simulator trusts the core.
        const commands = commandsOf(real, event, nowMs);
        for (const command of commands) {
          this.tell((it) => it.ordered?.(step, command));
          this.books.ordered(step, command);
        }
        if (this.violation === undefined) twins.follow(event, nowMs, commands);
        if (this.violation !== undefined) throw new Error(this.violation.message);
        for (const command of commands) emit(command);
      },
    };
  }

  private tell(say: (watcher: InnerWatcher) => void): void {
    for (const { name, watcher } of this.watchers) {
      try {
        say(watcher);
      } catch (error) {
        if (error instanceof InputError) throw error;
        this.blame(name, error);
      }
    }
  }

  private blame(name: string, error: unknown): void {
    if (!this.checks(name)) throw error;
    this.fail(name, messageOf(error));
  }
}
