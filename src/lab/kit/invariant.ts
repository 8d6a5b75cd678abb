/** What an invariant sees. The protocol stays private, so that users' invariants outlive changes to it. */
import type { NodeSpec, Outcome, SandboxSpec } from "../../core/model.ts";
import type { RejectReason } from "../../core/protocol.ts";
import type { SimulationResult } from "../../sim/result.ts";

/** The same object from its start to its end. */
export interface WatchedSandbox {
  readonly spec: SandboxSpec;
  readonly node: { readonly id: number; readonly spec: NodeSpec };
}

/** A method that throws is a violation, so any assertion library will do. */
export interface Watcher {
  started?(sandbox: WatchedSandbox): void;
  /** Once for each sandbox that has started. */
  ended?(sandbox: WatchedSandbox, outcome: Outcome): void;
  rejected?(specs: readonly SandboxSpec[], reason: RejectReason): void;
  finished?(result: SimulationResult): void | Promise<void>;
}

export interface WatchedRun {
  /** Simulated. */
  readonly nowMs: number;
  /** Records a violation, which ends the run. */
  fail(message: string): void;
}

export interface Invariant {
  readonly name: string;
  /** Called once for each run. */
  watch(run: WatchedRun): Watcher;
}

export interface Violation {
  readonly invariant: string;
  /** Simulated. */
  readonly atSeconds: number;
  readonly message: string;
}
