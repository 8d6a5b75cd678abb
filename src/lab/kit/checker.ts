/** What the kit's own invariants see, beyond what a user's does. */
import type { OvercommitPolicy } from "../../core/policies/types.ts";
import type { Command } from "../../core/protocol.ts";
import type { Rules } from "../../core/machine.ts";
import type { SimulationResult } from "../../sim/result.ts";
import type { Books, Step } from "./books.ts";
import type { WatchedRun, Watcher } from "./invariant.ts";

export interface InnerRun extends WatchedRun {
  readonly books: Books;
  readonly rules: Rules;
  isUp(node: number): boolean;
  /** When the policy's filter last turned a node down after a look at its labels. */
  refusedByLabelAtMs(): number;
  /** The same scenario, unchecked, with only the memory predictor changed. */
  rerunWith(memory: OvercommitPolicy): Promise<SimulationResult>;
}

export interface InnerWatcher extends Watcher {
  /** Both come before the books take it in. */
  heard?(step: Step): void;
  ordered?(step: Step, command: Command): void;
}

export type Checker = (run: InnerRun) => InnerWatcher;
