/** The core as an Effect service. Every driver obtains it from these Layers. */
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type { CheckpointError } from "./errors.ts";
import {
  type Machine,
  type MachineKind,
  restoreMachine,
  type RestoreOptions,
  type Rules,
  RunningMachine,
} from "./machine.ts";
import { nodeKind } from "./node/controller.ts";
import { initialNode, type NodeOptions } from "./node/state.ts";
import { placerKind } from "./placer/placer.ts";
import { initialPlacer, type PlacerOptions } from "./placer/state.ts";
import type { OnFault } from "./policies/faults.ts";
import { guardOvercommit, guardPlacement, guardPressure, guardQueueing } from "./policies/guard.ts";
import { overcommitPolicies } from "./policies/overcommit.ts";
import { placementPolicy } from "./policies/placement.ts";
import { pressurePolicy } from "./policies/pressure.ts";
import { queuePolicy } from "./policies/queueing.ts";
import type { OwnPolicies, Policies } from "./policies/types.ts";
import type * as Protocol from "./protocol.ts";
import { initialLedger, ledgerKind } from "./quota/ledger.ts";
import { quotasOf } from "./quota/projects.ts";
import type { PolicySettings } from "./settings.ts";

export class Placement extends Context.Tag("dsec/Placement")<Placement, Policies["placement"]>() {}
export class Overcommit extends Context.Tag("dsec/Overcommit")<
  Overcommit,
  Policies["overcommit"]
>() {}
export class Pressure extends Context.Tag("dsec/Pressure")<Pressure, Policies["pressure"]>() {}
export class Queueing extends Context.Tag("dsec/Queueing")<Queueing, Policies["queueing"]>() {}

export type PlacerMachine = Machine<Protocol.PlacerEvent, Protocol.PlacerCommand>;
export type NodeMachine = Machine<Protocol.NodeEvent, Protocol.NodeCommand>;
export type LedgerMachine = Machine<Protocol.LedgerEvent, Protocol.LedgerCommand>;

type Restore<Restored> = (
  checkpoint: string,
  options?: RestoreOptions,
) => Effect.Effect<Restored, CheckpointError>;

export interface CoreService extends Rules {
  placer(options: PlacerOptions): PlacerMachine;
  node(options: NodeOptions): NodeMachine;
  ledger(): LedgerMachine;
  /** Takes over a machine that another core made. Send it a `Tick` next, as timers may have moved. */
  takeOver<Event, Command>(
    machine: Machine<Event, Command>,
    hasNewModule?: boolean,
  ): Machine<Event, Command>;
  readonly restorePlacer: Restore<PlacerMachine>;
  readonly restoreNode: Restore<NodeMachine>;
  readonly restoreLedger: Restore<LedgerMachine>;
}

export class Core extends Context.Tag("dsec/Core")<Core, CoreService>() {}

function makeCore(settings: PolicySettings, policies: Policies): CoreService {
  const rules: Rules = { settings, policies, quotas: quotasOf(settings.projects) };
  const restorer =
    <State, Event, Command>(
      kind: MachineKind<State, Event, Command>,
    ): Restore<Machine<Event, Command>> =>
    (text, options) =>
      restoreMachine(kind, rules, text, options);
  return {
    ...rules,
    placer: (options) => new RunningMachine(placerKind, rules, initialPlacer(options, policies)),
    node: (options) => new RunningMachine(nodeKind, rules, initialNode(options, policies)),
    ledger: () => new RunningMachine(ledgerKind, rules, initialLedger()),
    takeOver: <Event, Command>(machine: Machine<Event, Command>, hasNewModule = false) =>
      (machine as RunningMachine<unknown, Event, Command>).under(rules, hasNewModule),
    restorePlacer: restorer(placerKind),
    restoreNode: restorer(nodeKind),
    restoreLedger: restorer(ledgerKind),
  };
}

/** The policies that the settings name, except where `own` gives one. */
function policyLayers(
  settings: PolicySettings,
  own: OwnPolicies,
  onFault: OnFault | undefined,
): Layer.Layer<Placement | Overcommit | Pressure | Queueing> {
  const { placement, pressure, queueing } = own;
  const overcommit = { ...overcommitPolicies(settings.overcommit) };
  for (const resource of ["cpu", "memory"] as const) {
    const policy = own.overcommit?.[resource];
    if (policy) overcommit[resource] = guardOvercommit(resource, policy, onFault);
  }
  const namedPressure = pressurePolicy(settings.pressure);
  return Layer.mergeAll(
    Layer.succeed(
      Placement,
      placement ? guardPlacement(placement, onFault) : placementPolicy(settings.placement),
    ),
    Layer.succeed(Overcommit, overcommit),
    Layer.succeed(
      Pressure,
      pressure ? guardPressure(pressure, namedPressure, onFault) : namedPressure,
    ),
    Layer.succeed(
      Queueing,
      queueing ? guardQueueing(queueing, onFault) : queuePolicy(settings.queueing),
    ),
  );
}

/**
 * With `onFault`, the core falls back when one of `own` fails. Without it, the machine throws an
 * `InputError`, and is in no state to go on.
 */
export function coreLayer(
  settings: PolicySettings,
  own: OwnPolicies = {},
  onFault?: OnFault,
): Layer.Layer<Core> {
  const policies = Effect.all({
    placement: Placement,
    overcommit: Overcommit,
    pressure: Pressure,
    queueing: Queueing,
  });
  const core = Effect.map(policies, (chosen) => makeCore(settings, chosen));
  return Layer.provide(Layer.effect(Core, core), policyLayers(settings, own, onFault));
}
