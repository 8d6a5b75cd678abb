/**
 * The four kinds of policy. Each is a plain object that sees only what a live node can measure.
 * What a policy remembers lives in its `State`, which must be plain data: checkpoints hold it.
 */
import type { NodeSpec, SandboxSpec } from "../model.ts";

/** A node's last report, plus this placer's picks that the report does not hold yet. */
export interface NodeView {
  readonly id: number;
  readonly spec: NodeSpec;
  readonly sandboxes: number;
  readonly cpuRequestedMilli: number;
  readonly memoryRequestedMiB: number;
  readonly cpuUsedMilli: number;
  readonly memoryUsedMiB: number;
  /** The fullest of predicted CPU, predicted memory and the sandbox limit; one is full. */
  readonly load: number;
  /** Empty unless the policy sets `readsLayers`. */
  readonly cachedLayers: ReadonlySet<string>;
}

export interface PlacementPolicy<State = unknown> {
  readonly name: string;
  /** How many nodes with room to draw at random and rank. `Infinity` ranks them all. */
  readonly sampleSize: number;
  readonly readsLayers?: boolean;
  initialState?(): State;
  /** Narrows the core's own filter of health, backend, labels and room. */
  filter?(node: NodeView, spec: SandboxSpec): boolean;
  /** The lowest wins; ties fall at random. */
  score(node: NodeView, spec: SandboxSpec, state: State): number;
  picked?(node: NodeView, state: State): void;
}

/** One resource of one node, over the sandboxes that are past their warm-up. */
export interface ResourceObservation {
  readonly capacity: number;
  /** Above zero. */
  readonly requested: number;
  readonly used: number;
  /** Each sandbox's own `percentile` of use, summed. Zero unless the policy names a percentile. */
  readonly percentileSum: number;
  /** The squares of those percentiles, summed. */
  readonly percentileSquareSum: number;
  /** Since the last observation. */
  readonly elapsedMs: number;
}

/** Charges every sandbox `1 / ratio` of its request. */
export interface FixedOvercommit {
  readonly name: string;
  readonly ratio: number;
}

/** Predicts the peak of one resource from usage samples. */
export interface LearnedOvercommit<State = unknown> {
  readonly name: string;
  /** From 0 to 1. */
  readonly percentile?: number;
  initialState?(): State;
  /** Called once per sample. The core keeps the answer between the use now and the requests. */
  predictPeak(observed: ResourceObservation, state: State): number;
}

export type OvercommitPolicy = FixedOvercommit | LearnedOvercommit;

export interface SandboxView {
  readonly spec: SandboxSpec;
  readonly memoryMiB: number;
  readonly coldMiB: number;
  readonly paused: boolean;
  readonly idleForMs: number;
  readonly ageMs: number;
}

export type PressureStep = "reclaim" | "pause" | "evict";

export interface PressurePolicy {
  readonly name: string;
  /** The sandboxes to act on, first victim first. The core takes no more than it needs. */
  choose<View extends SandboxView>(step: PressureStep, candidates: View[]): readonly View[];
}

/** The oldest waiting request of one project at one priority. */
export interface Waiting {
  readonly project: string;
  readonly priority: number;
  /** Rises with arrival. */
  readonly order: number;
}

export interface QueuePolicy {
  readonly name: string;
  /** Whether `compare` calls `shareOf`, for which the placer must poll the ledger. */
  readonly readsShares?: boolean;
  /**
   * Negative when `a` goes first. `shareOf` is a project's dominant share of the whole cluster,
   * subprojects included, over its weight. With a closing slash, as in `a/`, it leaves them out.
   */
  compare(a: Waiting, b: Waiting, shareOf: (project: string) => number): number;
}

export interface Policies {
  readonly placement: PlacementPolicy;
  readonly overcommit: { readonly cpu: OvercommitPolicy; readonly memory: OvercommitPolicy };
  readonly pressure: PressurePolicy;
  readonly queueing: QueuePolicy;
}

/** A user's policies. What is left out stays as the `policy:` block has it. */
export interface OwnPolicies extends Partial<Omit<Policies, "overcommit">> {
  readonly overcommit?: Partial<Policies["overcommit"]>;
}
