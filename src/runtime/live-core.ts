/** A daemon's core, whose policy and quotas can change under its running machines. */
import * as Effect from "effect/Effect";
import { join } from "node:path";
import type { PolicyModule } from "../config/policy-module.ts";
import { Core, coreLayer, type CoreService } from "../core/core.ts";
import type { Machine } from "../core/machine.ts";
import { type Limits, withLimits } from "../core/quota/delegation.ts";
import type { PolicySettings } from "../core/settings.ts";
import { warnOfFaults } from "./policy-warnings.ts";
import type { Warn } from "./problem.ts";
import { ignore } from "./promises.ts";
import type { RecordedKind } from "./recording/format.ts";
import { type RecordedMachine, recordMachine } from "./recording/recorder.ts";
import type { Surroundings } from "./resources.ts";
import { nowMs } from "./time.ts";

export interface LivePolicy {
  readonly settings: PolicySettings;
  /** What `settings.module` names, loaded. */
  readonly module?: PolicyModule | undefined;
  /** The cluster's number for it. */
  readonly version?: number;
}

type Recording<Event, Command> = (it: Machine<Event, Command>) => RecordedMachine<Event, Command>;

/** Stands for one machine, whichever rules it is under. Each change begins a new recorded segment. */
export class KeptMachine<Event, Command> implements Machine<Event, Command> {
  /** What it hears directly is not recorded, so `replace` must follow. */
  bare: Machine<Event, Command>;
  private readonly record: Recording<Event, Command> | null;
  private recorded: RecordedMachine<Event, Command> | null = null;

  constructor(machine: Machine<Event, Command>, record: Recording<Event, Command> | null) {
    this.bare = machine;
    this.record = record;
  }

  handle(event: Event, atMs: number, emit: (command: Command) => void): void {
    this.recorded ??= this.record?.(this.bare) ?? null;
    (this.recorded ?? this.bare).handle(event, atMs, emit);
  }

  wakeAtMs(): number {
    return this.bare.wakeAtMs();
  }

  checkpoint(): string {
    return this.bare.checkpoint();
  }

  replace(machine: Machine<Event, Command>): void {
    this.close();
    this.bare = machine;
    this.recorded = null;
  }

  close(): void {
    this.recorded?.close();
  }
}

export class LiveCore {
  core: CoreService;
  /** As it was given. `core.settings` has the stored projects' limits too. */
  policy: LivePolicy;
  /** Called once the machines are under new rules. */
  readonly listeners = new Set<() => void>();
  /** Hears what the operator is told of a fault in the module. */
  onFault: Warn = ignore;
  private readonly around: Surroundings;
  private readonly machines: KeptMachine<unknown, unknown>[] = [];
  private projects: ReadonlyMap<string, Limits> = new Map();

  constructor(around: Surroundings, policy: LivePolicy) {
    this.around = around;
    this.policy = policy;
    this.core = this.build();
  }

  keep<Event, Command>(
    kind: RecordedKind,
    machine: Machine<Event, Command>,
  ): KeptMachine<Event, Command> {
    const { config, folder, warn } = this.around;
    const place = {
      folder: join(folder, "recordings", kind),
      maxBytes: config.recording * 2 ** 20,
    };
    const record: Recording<Event, Command> = (it) => {
      const rules = { policy: this.core.settings, moduleHash: this.policy.module?.hash };
      return recordMachine(it, { ...place, ...rules, kind, warn });
    };
    const kept = new KeptMachine(machine, config.recording === 0 ? null : record);
    this.machines.push(kept as KeptMachine<unknown, unknown>);
    return kept;
  }

  /** Not from within a machine's `emit`. */
  setPolicy(policy: LivePolicy): void {
    const hasNewModule = policy.module !== this.policy.module;
    this.policy = policy;
    this.rebuild(hasNewModule);
  }

  /** Limits beside those of the policy, which outlast a change of it. Not from within an `emit`. */
  setProjects(projects: ReadonlyMap<string, Limits>): void {
    this.projects = projects;
    this.rebuild();
  }

  close(): void {
    for (const machine of this.machines) machine.close();
  }

  private rebuild(hasNewModule = false): void {
    this.core = this.build();
    for (const machine of this.machines)
      machine.replace(this.core.takeOver(machine.bare, hasNewModule));
    for (const listener of this.listeners) listener();
  }

  private build(): CoreService {
    const { module } = this.policy;
    const settings = withLimits(this.policy.settings, this.projects);
    const warn: Warn = (message) => {
      this.around.warn(message);
      this.onFault(message);
    };
    const layer = coreLayer(settings, module?.policies, warnOfFaults(warn, nowMs));
    return Effect.runSync(Effect.provide(Core, layer));
  }
}
