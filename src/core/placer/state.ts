import type { Context } from "../machine.ts";
import type { Amount, SandboxId, SandboxSpec } from "../model.ts";
import type { NodeView, Policies } from "../policies/types.ts";
import type { LeaseRef, PlacerCommand, Report } from "../protocol.ts";
import type { Tally } from "../quota/amount.ts";
import type { Quota } from "../quota/projects.ts";
import type { Fifo } from "../support/fifo.ts";
import { makeRandom, type Random } from "../support/random.ts";
import { makeTable, type SerialTable } from "../support/serial-table.ts";

type Mutable<T> = { -readonly [Key in keyof T]: T[Key] };

export interface Footprint {
  count: number;
  cpuMilli: number;
  memoryMiB: number;
  diskMiB: number;
  gpuMilli: number;
}

/** What a pick reads is in whole numbers on the view itself, since most views are out of cache. */
export interface View extends Mutable<NodeView> {
  /** Negative once its epoch has ended. */
  staleAtMs: number;
  /** It refused, or ignored, an offer that its report had room for. The next report clears this. */
  refusing: boolean;
  owner: string | null;
  openSlots: number;
  /** The largest requests that fit. For memory, that surely fit: a larger one may. */
  cpuRoomMilli: number;
  memoryRoomMiB: number;
  diskRoomMiB: number;
  gpuRoomMilli: number;
  cachedLayers: Set<string>;
  report: Report;
  /** The `sequence` of the last report before its link broke. Only explanations read it. */
  cutOffAfter?: number;
  maxOverheadMiB: number;
  /** This placer's picks that the report does not hold. */
  readonly pending: Footprint;
  /** Those of them that the node has admitted, until a report reaches their serial. */
  readonly admitted: Fifo<{ readonly serial: number; readonly spec: SandboxSpec }>;
}

export interface Lease {
  readonly ref: LeaseRef;
  closeAtMs: number;
  granted: Amount;
  readonly spent: Tally;
}

/** A project that lies under at least one quota. */
export interface Account {
  readonly project: string;
  readonly lease: Lease;
  /** Those that it was opened under. */
  readonly quotas?: readonly Quota[];
  /** What the last ask hoped for. */
  want?: Amount;
  /** For a lease of a nearly spent quota: it goes back if it has started no more by then. */
  idleCheck?: { readonly atMs: number; readonly sandboxes: number } | undefined;
  lastAsk: number;
  /** Null once the last ask is answered. */
  need: Amount | null;
  askAgainAtMs: number;
}

export type Phase =
  "unplaced" | "offered" | "admitted" | "binding" | "committing" | "committed" | "aborting";

/** One sandbox of a request. */
export interface Member {
  /** The ticket that answers carry; zero without one. Each offer gets a new ticket. */
  serial: number;
  readonly request: Request;
  readonly spec: SandboxSpec;
  phase: Phase;
  /** Where the open offer went. */
  view: View | null;
  sandbox: SandboxId | null;
  /** The lease that paid for it, while a refund is still safe. */
  lease: Lease | null;
  answerDueMs: number;
  resends: number;
}

export interface Request {
  readonly id: number;
  readonly order: number;
  members: Member[];
  deadlineMs: number;
  /** Of the key's row in the store, as last seen. */
  version: number;
  /** Answers that the current round of offers or commits still waits for. */
  awaiting: number;
  retries: number;
  /** A group that was taken back waits until then. */
  notBeforeMs: number;
  askedQuota: boolean;
}

/** Waiting requests of one project and priority that compete for the same nodes. */
export interface Lane {
  readonly key: string;
  readonly nodeClass: string;
  readonly project: string;
  readonly priority: number;
  /** Of the oldest request. */
  order: number;
  readonly requests: Fifo<Request>;
  waitsForQuota: boolean;
}

export interface PlacerState {
  readonly id: number;
  readonly random: Random;
  readonly placement: unknown;
  readonly views: (View | undefined)[];
  /** In no order: drawing a sample shuffles them. */
  readonly ownViews: View[];
  readonly cloudViews: View[];
  /** The last ended epoch of each node. */
  readonly lostEpochs: Map<number, number>;
  tickets: SerialTable<Member>;
  lastOrder: number;
  readonly lanes: Map<string, Lane>;
  waitingSandboxes: number;
  readonly accounts: Map<string, Account>;
  lastLease: number;
  readonly returnsIdleLeases?: boolean;
  /** Until the waiting requests have been held against the new rules. */
  hasNewQuotas?: boolean;
  /** Cluster-wide use of each project and its subprojects, plus what was placed since. */
  usage: Map<string, Tally>;
  /** Each is at or before the next time that its check has work. */
  readonly due: Record<"answersMs" | "queueMs" | "retryMs" | "leasesMs" | "usageMs", number>;
}

export type Placer = Context<PlacerState, PlacerCommand>;

export interface PlacerOptions {
  /** Never used before in this cluster: a restarted placer takes a new one. */
  readonly id: number;
  readonly seed: number;
  /** For small quotas and many placers: what one leaves unspent reaches the others in seconds. */
  readonly returnsIdleLeases?: boolean;
}

export function initialPlacer(options: PlacerOptions, policies: Policies): PlacerState {
  const { id, seed, returnsIdleLeases = false } = options;
  const never = Infinity;
  return {
    id,
    random: makeRandom(seed, ~id),
    placement: policies.placement.initialState?.(),
    views: [],
    ownViews: [],
    cloudViews: [],
    lostEpochs: new Map(),
    tickets: makeTable(),
    lastOrder: 0,
    lanes: new Map(),
    waitingSandboxes: 0,
    accounts: new Map(),
    lastLease: 0,
    returnsIdleLeases,
    usage: new Map(),
    due: {
      answersMs: never,
      queueMs: never,
      retryMs: never,
      leasesMs: never,
      usageMs: never,
    },
  };
}
