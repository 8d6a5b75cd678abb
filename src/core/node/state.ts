import type { Context } from "../machine.ts";
import type { BackendAbilities, NodeSpec, Outcome, SandboxSpec } from "../model.ts";
import type { Policies } from "../policies/types.ts";
import type { LeaseRef, LeaseUsage, NodeCommand, ProjectUsage } from "../protocol.ts";
import type { Tally } from "../quota/amount.ts";
import { type Deadlines, makeDeadlines } from "../support/deadlines.ts";
import { type Fifo, makeFifo } from "../support/fifo.ts";
import { type IntTable, makeIntTable } from "../support/int-table.ts";
import { makeTable, type SerialTable } from "../support/serial-table.ts";
import { type Gauge, makeGauge } from "./gauge.ts";
import type { Percentile } from "./percentile.ts";

/** `queued` waits for a start slot, and `waking` for room to resume. */
export type Stage =
  | "reserved"
  | "queued"
  | "starting"
  | "running"
  | "reclaiming"
  | "pausing"
  | "paused"
  | "waking"
  | "resuming"
  | "stopping"
  | "gone";

/** Times are whole milliseconds, which the engine stores without a box. */
export interface Sandbox {
  serial: number;
  spec: SandboxSpec;
  abilities: BackendAbilities;
  lease: LeaseRef | null;
  job: JobRow;
  stage: Stage;
  /** The backend does one thing at a time, so a wish waits here for its turn. */
  goal: "run" | "pause" | "stop";
  outcome: Outcome;
  /** Which sums of the gauges hold it. */
  standing: "warming" | "settled" | "paused";
  hasGrown: boolean;
  /** When the reservation lapses, and later when the warm-up ends. */
  dueMs: number;
  readyAtMs: number;
  activeAtMs: number;
  idle: boolean;
  /** Negative unless paused. */
  pausedAtMs: number;
  stalledMs: number;
  heapIndex: number;
  /** As last measured while it ran. */
  cpuMilli: number;
  memoryMiB: number;
  coldMiB: number;
  /** What it still holds while paused. */
  residualMiB: number;
  /** What a reclaim, pause or stop in flight should free. */
  reliefMiB: number;
  cpuPercentile: Percentile | null;
  memoryPercentile: Percentile | null;
}

/** `sent` is null when the tally has changed since the last report. */
export interface ProjectRow {
  readonly project: string;
  /** Of committed sandboxes. */
  readonly tally: Tally;
  sent: ProjectUsage | null;
  readonly jobs: Map<string, JobRow>;
}

/** Counted only under a memory policy that learns. */
export interface JobGrowth {
  /** What its warming sandboxes ask for. */
  warmingMiB: number;
  /** The share of that which counts towards the peak, and how much more they might need. */
  charge: number;
  doubt: number;
  /** Those that count as evidence, settled or young: all that are at work. */
  measured: number;
  settledRequestedMiB: number;
  settledUsedMiB: number;
  youngRequestedMiB: number;
  youngUsedMiB: number;
}

export interface JobRow extends JobGrowth {
  readonly name: string;
  readonly project: ProjectRow;
  size: number;
  /** Its sandboxes, among some that have gone. */
  serials: number[];
}

/** What the placers were last told. */
export interface Reported {
  load: number;
  gpuMilli: number;
  layersVersion: number;
  /** When they will count the node as full, and when the next report is due at the latest. */
  validUntilMs: number;
  dueMs: number;
  /** Admissions and ends since. */
  changes: number;
  diskFreeMiB?: number;
}

export interface Pool {
  readonly project: string;
  readonly image: string;
  readonly overheadMiB: number;
  busy: number;
  peakBusy: number;
  lastPeakBusy: number;
  windowEndsAtMs: number;
  size: number;
}

export interface NodeOptions {
  readonly id: number;
  readonly epoch: number;
  readonly spec: NodeSpec;
  /** Report after every change, not only after each sample. */
  readonly reportsEveryChange?: boolean;
  /** For a cluster whose quotas may change: report usage even if the node's own rules have none. */
  readonly alwaysReportsUsage?: boolean;
  /** Reports say why the node takes nothing. */
  readonly reportsClosure?: boolean;
  /**
   * For an edge that restarts in its epoch: no less than any serial that it has sent in an `Admit`.
   * A key may be bound to one that never started, so the highest started serial is not enough.
   */
  readonly lastSerial?: number;
  /** Likewise, no less than the `sequence` of any `Report` or `NodeUsage` that it has sent. */
  readonly lastSequence?: number;
}

export interface NodeState {
  readonly id: number;
  readonly spec: NodeSpec;
  readonly reportsEveryChange: boolean;
  /** A checkpoint may lack these three. */
  readonly alwaysReportsUsage?: boolean;
  readonly reportsClosure?: boolean;
  isDraining?: boolean;
  epoch: number;
  /** Above `epoch` while the node removes the sandboxes of an ended epoch. */
  nextEpoch: number;
  sequence: number;
  hasNews: boolean;
  readonly reported: Reported;

  readonly sandboxes: SerialTable<Sandbox>;
  /** Those that were admitted and never ran as asked. The rest of the past ran. */
  readonly fates: Map<number, "lapsed" | "aborted">;
  forgottenSerial: number;
  /** Records for reuse. */
  readonly spare: Sandbox[];
  /** These queues of serials drop an entry that has moved on only when it reaches the front. */
  readonly reserved: Fifo<number>;
  readonly queued: Fifo<number>;
  readonly warming: Fifo<number>;
  /** When each entry of `warming` is due. A resume adds a later entry for the same sandbox. */
  readonly warmingDueMs: Fifo<number>;
  readonly waking: Fifo<number>;
  readonly failedStops: number[];
  readonly deadlines: Deadlines<Sandbox>;
  notReady: number;
  starting: number;
  paused: number;
  owner: string | null;

  readonly cpu: Gauge;
  readonly memory: Gauge;
  diskMiB: number;
  gpuMilli: number;
  /** Memory that no policy discounts: overhead, shared layers and what paused sandboxes hold. */
  fixedMiB: number;
  poolMiB: number;
  /** Users, disk and memory of each layer in use. */
  readonly layers: IntTable;
  /** Those with any `warmingMiB`. */
  readonly warmingJobs: JobRow[];
  /** The most that one job's warming sandboxes might need beyond their charge. It falls at a sample. */
  coverMiB: number;

  sampledAtMs: number;
  staleAtMs: number;
  /** When to tell the placers again that there is no sample. */
  heartbeatAtMs: number;
  cpuUsedMilli: number;
  /** The last sample, less what was freed since. */
  memoryUsedMiB: number;
  reliefMiB: number;
  cachedLayers: readonly string[] | null;
  layersVersion: number;
  diskFreeMiB: number | undefined;

  readonly projects: Map<string, ProjectRow>;
  readonly leases: Map<string, LeaseUsage>;
  usageDueMs: number;
  usageChanges: number;
  readonly pools: Map<string, Pool>;
}

export type Node = Context<NodeState, NodeCommand>;

export function initialNode(options: NodeOptions, { overcommit }: Policies): NodeState {
  const { id, epoch, spec, lastSerial = 0, lastSequence = 0 } = options;
  return {
    id,
    spec,
    reportsEveryChange: options.reportsEveryChange ?? false,
    alwaysReportsUsage: options.alwaysReportsUsage ?? false,
    reportsClosure: options.reportsClosure ?? false,
    isDraining: false,
    epoch,
    nextEpoch: epoch,
    sequence: lastSequence,
    hasNews: false,
    reported: { load: 1, gpuMilli: 0, layersVersion: 0, validUntilMs: 0, dueMs: 0, changes: 0 },
    sandboxes: makeTable(lastSerial),
    fates: new Map(),
    forgottenSerial: 0,
    spare: [],
    reserved: makeFifo(),
    queued: makeFifo(),
    warming: makeFifo(),
    warmingDueMs: makeFifo(),
    waking: makeFifo(),
    failedStops: [],
    deadlines: makeDeadlines(),
    notReady: 0,
    starting: 0,
    paused: 0,
    owner: null,
    cpu: makeGauge(overcommit.cpu, spec.cpuMilli),
    memory: makeGauge(overcommit.memory, spec.memoryMiB),
    diskMiB: 0,
    gpuMilli: 0,
    fixedMiB: 0,
    poolMiB: 0,
    layers: makeIntTable(3),
    warmingJobs: [],
    coverMiB: 0,
    sampledAtMs: -Infinity,
    staleAtMs: -Infinity,
    heartbeatAtMs: Infinity,
    cpuUsedMilli: 0,
    memoryUsedMiB: 0,
    reliefMiB: 0,
    cachedLayers: null,
    // Each version had a report of its own, so no placer holds a later one.
    layersVersion: lastSequence,
    diskFreeMiB: undefined,
    projects: new Map(),
    leases: new Map(),
    usageDueMs: -Infinity,
    usageChanges: 0,
    pools: new Map(),
  };
}
