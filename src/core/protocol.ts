/**
 * Everything that the three machines hear and order. A message between machines carries its
 * address, and may be delayed, reordered, repeated or lost.
 */
import * as Schema from "effect/Schema";
import { Amount, NodeSpec, Outcome, SandboxId, SandboxSpec } from "./model.ts";

const { TaggedStruct: Tagged, NonNegativeInt: Id, Number: Real, String: Text } = Schema;

/** Sent when a machine's `wakeAtMs` has come. An early or extra one does no harm. */
export const Tick = Tagged("Tick", {});
export type Tick = typeof Tick.Type;

// Placer to node.

export const LeaseRef = Schema.Struct({ id: Text, expiresAtMs: Real });
export type LeaseRef = typeof LeaseRef.Type;

const toNode = { node: Id, epoch: Id, placer: Id };
export const Offer = Tagged("Offer", {
  ...toNode,
  ticket: Id,
  spec: SandboxSpec,
  lease: Schema.NullOr(LeaseRef),
});
export type Offer = typeof Offer.Type;
export const Commit = Tagged("Commit", { ...toNode, ticket: Id, serial: Id });
export type Commit = typeof Commit.Type;
/** Gives up a reservation. It does nothing to a committed sandbox. */
export const Release = Tagged("Release", { ...toNode, serial: Id });
/** Takes back a commit, because the rest of the sandbox's group cannot start. */
export const Abort = Tagged("Abort", { ...toNode, ticket: Id, serial: Id });
export type Abort = typeof Abort.Type;

// Node to placer.

export const Closure = Schema.Literal(
  ...(["fenced", "draining", "stale", "pressure", "resuming", "slots", "starts"] as const),
);
export type Closure = typeof Closure.Type;

export const Report = Tagged("Report", {
  node: Id,
  epoch: Id,
  sequence: Id,
  spec: NodeSpec,
  /** Without a newer report by then, the node counts as full. */
  validForMs: Real,
  /** The totals hold every sandbox up to this serial. */
  lastSerial: Id,
  /** How many more sandboxes the node would take now; zero while it refuses work. */
  openSlots: Id,
  sandboxes: Id,
  cpuRequestedMilli: Real,
  memoryRequestedMiB: Real,
  diskRequestedMiB: Real,
  gpuRequestedMilli: Real,
  cpuUsedMilli: Real,
  memoryUsedMiB: Real,
  cpuPeakMilli: Real,
  memoryPeakMiB: Real,
  /** The share of its request that a new sandbox adds to the predicted peak. */
  cpuCharge: Real,
  memoryCharge: Real,
  /**
   * The jobs for which `memoryCharge` misleads. Their newcomers count for `charge` of their requests,
   * and for `doubt` more once that has used up `slackMiB` of the room kept for the most doubtful job.
   */
  jobs: Schema.Array(
    Schema.Struct({ project: Text, job: Text, charge: Real, doubt: Real, slackMiB: Real }),
  ),
  /** That room, which must hold any other job's sandbox in full. Null if the node keeps none. */
  coverMiB: Schema.NullOr(Real),
  /** Under user isolation, whose sandboxes are on the node. */
  owner: Schema.NullOr(Text),
  /** Changes whenever `cachedLayers` does. */
  layersVersion: Id,
  /** Null unless the placement policy reads it. */
  cachedLayers: Schema.NullOr(Schema.Array(Text)),
  /** From the last sample, if that gave it. */
  diskFreeMiB: Schema.optional(Real),
  /** Why it has no open slot. It explains, and decides nothing. */
  closure: Schema.optional(Closure),
});
export type Report = typeof Report.Type;

export const Admit = Tagged("Admit", { placer: Id, ticket: Id, sandbox: SandboxId });
export type Admit = typeof Admit.Type;
export const Refuse = Tagged("Refuse", { placer: Id, ticket: Id, report: Report });
export type Refuse = typeof Refuse.Type;
/** Answers a commit or an abort. `lapsed` promises that the sandbox never ran and never will. */
export const Verdict = Tagged("Verdict", {
  placer: Id,
  ticket: Id,
  verdict: Schema.Literal("committed", "lapsed", "gone"),
});
export type Verdict = typeof Verdict.Type;

// Placer and store.

/** Compare and swap on the row of the request's (project, idempotency key). No row is version 0. */
export const Bind = Tagged("Bind", {
  placer: Id,
  ticket: Id,
  request: Id,
  expectedVersion: Id,
  sandboxes: Schema.Array(SandboxId),
});
export type Bind = typeof Bind.Type;
/** The row after a `Bind`, whoever wrote it. */
export const Bound = Tagged("Bound", {
  ticket: Id,
  version: Id,
  sandboxes: Schema.Array(SandboxId),
});
export type Bound = typeof Bound.Type;
/** The store has ended an epoch, and tells every machine. */
export const NodeLost = Tagged("NodeLost", { node: Id, epoch: Id });
/** The store tells the ledger of each epoch before the node serves in it. */
export const NodeJoined = Tagged("NodeJoined", { node: Id, epoch: Id });

// Quota. Amounts are totals over the lease's life, so a repeated message changes nothing.

export const AskLease = Tagged("AskLease", {
  placer: Id,
  project: Text,
  lease: LeaseRef,
  ask: Id,
  need: Amount,
  want: Amount,
});
export type AskLease = typeof AskLease.Type;
export const Grant = Tagged("Grant", {
  placer: Id,
  project: Text,
  leaseId: Text,
  ask: Id,
  granted: Amount,
});
export type Grant = typeof Grant.Type;
export const Surrender = Tagged("Surrender", { project: Text, lease: LeaseRef, spent: Amount });
export type Surrender = typeof Surrender.Type;

export const ProjectUsage = Schema.Struct({ project: Text, amount: Amount });
export type ProjectUsage = typeof ProjectUsage.Type;
export const LeaseUsage = Schema.Struct({ lease: LeaseRef, amount: Amount });
export type LeaseUsage = typeof LeaseUsage.Type;
/** All that lives on a node, and all that each recent lease has started there. */
export const NodeUsage = Tagged("NodeUsage", {
  node: Id,
  epoch: Id,
  sequence: Id,
  atMs: Real,
  live: Schema.Array(ProjectUsage),
  started: Schema.Array(LeaseUsage),
});
export type NodeUsage = typeof NodeUsage.Type;
export const AskUsage = Tagged("AskUsage", { placer: Id });
export const ClusterUsage = Tagged("ClusterUsage", {
  placer: Id,
  live: Schema.Array(ProjectUsage),
});
export type ClusterUsage = typeof ClusterUsage.Type;

// Gateway and placer.

/** All the specs start, or none. They share a project and a priority. A number is used once. */
export const Create = Tagged("Create", {
  request: Id,
  specs: Schema.NonEmptyArray(SandboxSpec),
  /**
   * The key's row, which a gateway must look up for a create that is sent again. Without it the
   * second try needs room and quota beside the first, and a rejection would orphan the first.
   */
  bound: Schema.optional(Schema.Struct({ version: Id, sandboxes: Schema.Array(SandboxId) })),
  /** For a create that is sent again: what it has used of the queue timeout. */
  waitedMs: Schema.optional(Real),
});
export type Create = typeof Create.Type;
/** Its client has gone. If it is in the queue it is rejected, as if its time were up. */
export const Cancel = Tagged("Cancel", { request: Id });
/** The gateway has lost its link to a node, which counts as full until its next report. */
export const Unreachable = Tagged("Unreachable", { node: Id });
export const Accept = Tagged("Accept", {
  placer: Id,
  request: Id,
  sandboxes: Schema.Array(SandboxId),
});
export type Accept = typeof Accept.Type;
export const RejectReason = Schema.Literal(
  "queue-timeout",
  "queue-full",
  "quota",
  "unplaceable",
  "unconfirmed",
);
export type RejectReason = typeof RejectReason.Type;
export const Reject = Tagged("Reject", { placer: Id, request: Id, reason: RejectReason });
export type Reject = typeof Reject.Type;

// Edge and node controller. These stay within one process, in order.

export const SandboxUse = Schema.Struct({
  serial: Id,
  cpuMilli: Id,
  memoryMiB: Id,
  /** The part of `memoryMiB` that reclaim would free. */
  coldMiB: Id,
  /** Zero while a command runs. */
  idleForMs: Real,
});
export type SandboxUse = typeof SandboxUse.Type;

export const Sample = Tagged("Sample", {
  atMs: Real,
  nextDueMs: Real,
  cpuMilli: Real,
  memoryMiB: Real,
  /**
   * Only the sandboxes whose use or idleness changed past the sampler's threshold. A resume is such
   * a change, and so is a `use`, even one that is over by the next sample.
   */
  changed: Schema.Array(SandboxUse),
  /** Null when unchanged, or when the placement policy does not read it. */
  cachedLayers: Schema.NullOr(Schema.Array(Text)),
  /** For sparse disks, which promise more than there is: no sandbox with a larger one is admitted. */
  diskFreeMiB: Schema.optional(Real),
  /** What each sandbox's disk really takes. Needed only while `diskFreeMiB` is below zero. */
  disks: Schema.optional(Schema.Array(Schema.Struct({ serial: Id, diskMiB: Real }))),
  /** What a real kernel adds to `memoryMiB`, for the ladder. */
  kernel: Schema.optional(
    Schema.Struct({
      /** The part of `memoryMiB` that it would drop before it killed. */
      cacheMiB: Real,
      /** A paused container's memory has nowhere else to go. */
      swapFreeMiB: Real,
      /** Where it kills. */
      limitMiB: Real,
    }),
  ),
});
export type Sample = typeof Sample.Type;

export const Operation = Schema.Literal("start", "reclaim", "pause", "resume", "stop");
export type Operation = typeof Operation.Type;

/**
 * `use` is any request to the sandbox: it ends idleness, and resumes a paused one. `expire` is a stop
 * for a job whose lease has run out.
 */
export const Ask = Tagged("Ask", {
  serial: Id,
  action: Schema.Literal("use", "pause", "resume", "stop", "expire"),
});
export type Ask = typeof Ask.Type;
/** `leftMs` counts from now, and null is no limit. With `onlyLonger` it never brings the end nearer. */
export const SetTtl = Tagged("SetTtl", {
  serial: Id,
  leftMs: Schema.NullOr(Real),
  onlyLonger: Schema.Boolean,
});
export type SetTtl = typeof SetTtl.Type;
export const AskJob = Tagged("AskJob", {
  project: Text,
  job: Text,
  action: Schema.Literal("pause", "resume", "stop"),
});
export type AskJob = typeof AskJob.Type;
/** The backend's answer to each `Start` and `Operate`, with the sandbox's memory afterwards. */
export const Done = Tagged("Done", {
  serial: Id,
  operation: Operation,
  ok: Schema.Boolean,
  memoryMiB: Id,
  /** For a resume that failed: the sandbox is whole and still paused, so it need not end. */
  isRolledBack: Schema.optional(Schema.Boolean),
});
export type Done = typeof Done.Type;
/** The sandbox ended by itself, and the backend has removed it. */
export const Exited = Tagged("Exited", { serial: Id, outcome: Outcome });
/** The store ended this node's epoch and gave it a new one. */
export const Fence = Tagged("Fence", { epoch: Id });
/** A draining node admits nothing. What it holds runs on. */
export const Drain = Tagged("Drain", { isDraining: Schema.Boolean });
/** For a placer that has just come within reach. */
export const AskReport = Tagged("AskReport", {});
/**
 * A sandbox of the edge's earlier run that still runs. All of these come before the first `Sample`,
 * in any order. That sample should list each, with an idle time that runs on from this one.
 */
export const Adopt = Tagged("Adopt", {
  serial: Id,
  spec: SandboxSpec,
  /** Since it became ready, pauses included. */
  ageMs: Real,
  /** Zero while a command runs. Pauses do not count. */
  idleForMs: Real,
  /** In pauses that are over. */
  stalledMs: Real,
  /** Given for one that is paused now. */
  paused: Schema.optional(Schema.Struct({ forMs: Real, residualMiB: Id })),
});
export type Adopt = typeof Adopt.Type;
/** Goes before each `Commit` or `Abort` for a serial of an earlier run that never became ready. */
export const NeverRan = Tagged("NeverRan", { serial: Id });

export const Start = Tagged("Start", { sandbox: SandboxId, spec: SandboxSpec });
export type Start = typeof Start.Type;
export const Operate = Tagged("Operate", {
  node: Id,
  serial: Id,
  operation: Schema.Literal("reclaim", "pause", "resume", "stop"),
  /** For a stop: how the sandbox will end, so that an edge can journal that before it acts. */
  outcome: Schema.optional(Outcome),
});
export type Operate = typeof Operate.Type;
/** Keep this many FnCall containers, busy ones included. */
export const SizePool = Tagged("SizePool", { node: Id, project: Text, image: Text, size: Id });
export type SizePool = typeof SizePool.Type;
export const Decline = Tagged("Decline", {
  node: Id,
  serial: Id,
  reason: Schema.Literal(
    "no-such-sandbox",
    "backend-cannot-pause",
    "pause-failed",
    "resume-failed",
  ),
});
/** For the next `Adopt`. `pauses` says that the old TTL has run out, and a pause follows. */
export const NewTtl = Tagged("NewTtl", { serial: Id, ttlMs: Real, pauses: Schema.Boolean });
export type NewTtl = typeof NewTtl.Type;
/** Once for each committed sandbox. `stalledMs` is its time in pauses. */
export const Ended = Tagged("Ended", { sandbox: SandboxId, outcome: Outcome, stalledMs: Real });
export type Ended = typeof Ended.Type;

export const PlacerEvent = Schema.Union(
  ...[Create, Report, Admit, Refuse, Bound, Verdict, NodeLost, Grant, ClusterUsage, Tick],
  ...[Cancel, Unreachable],
);
export type PlacerEvent = typeof PlacerEvent.Type;
export const PlacerCommand = Schema.Union(
  ...[Offer, Commit, Release, Abort, Bind, Accept, Reject],
  ...[AskLease, Surrender, AskUsage],
);
export type PlacerCommand = typeof PlacerCommand.Type;

export const NodeEvent = Schema.Union(
  ...[Offer, Commit, Release, Abort, Sample, Ask, AskJob, Done, Exited, Fence, Tick],
  ...[Adopt, NeverRan, Drain, AskReport, SetTtl],
);
export type NodeEvent = typeof NodeEvent.Type;
export const NodeCommand = Schema.Union(
  ...[Admit, Refuse, Verdict, Report, NodeUsage, Start, Operate, SizePool, Decline, Ended],
  NewTtl,
);
export type NodeCommand = typeof NodeCommand.Type;

export const LedgerEvent = Schema.Union(
  ...[AskLease, Surrender, NodeUsage, AskUsage, NodeJoined, NodeLost],
);
export type LedgerEvent = typeof LedgerEvent.Type;
export const LedgerCommand = Schema.Union(Grant, ClusterUsage);
export type LedgerCommand = typeof LedgerCommand.Type;

export type Command = PlacerCommand | NodeCommand | LedgerCommand;
