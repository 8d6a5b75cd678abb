/** What the core says of its decisions. These are stored, and are part of the API. */
import * as Schema from "effect/Schema";
import { Amount, Qos } from "../model.ts";
import { Closure } from "../protocol.ts";

const { Struct, Literal, NullOr, Number: Real, String: Text, Boolean: Flag } = Schema;

/** What keeps a sandbox off a node. */
export const Lack = Literal(
  ...(["lost", "backend", "labels", "cloud", "size", "unreachable"] as const),
  ...Closure.literals,
  ...(["owner", "memory", "cpu", "disk", "gpu", "refused", "filter"] as const),
);
export type Lack = typeof Lack.Type;

export const Census = Struct({
  total: Real,
  /** For one such sandbox. */
  withRoom: Real,
  /** A node counts once, except that it may lack several of memory, CPU, disk and GPUs. */
  lacking: Schema.partial(Schema.Record({ key: Lack, value: Real })),
});
export type Census = typeof Census.Type;

export const Shortfall = Struct({
  /** The create's own project, or an ancestor. */
  project: Text,
  resource: Literal("cpuMilli", "memoryMiB", "sandboxes"),
  limit: Real,
  /** In that project and all below it. */
  live: Real,
  /** Promised to gateways, and not yet reported as started. */
  leased: Real,
  asked: Real,
});
export type Shortfall = typeof Shortfall.Type;

export const Rival = Struct({
  /** Null where it is not the reader's to know. */
  project: NullOr(Text),
  priority: Real,
  creates: Real,
  /** `policy` is a user's own. */
  by: Literal("priority", "share", "arrival", "policy"),
});
export type Rival = typeof Rival.Type;

/** What holds up a line: the creates of one project and priority that compete for the same nodes. */
export const Holdup = Struct({
  /**
   * `turn`: another line goes first, and finds no room. `lease`: the ledger has yet to answer.
   * `answer`: a node or the store has not.
   */
  cause: Literal("room", "turn", "quota", "lease", "answer"),
  /** The create whose turn it is. */
  first: Amount,
  /** As they stand for a sandbox of `first`. Null unless the cause is `room` or `turn`. */
  nodes: NullOr(Census),
  quotas: Schema.Array(Shortfall),
  /** The foremost of the lines that go first, and the creates in all of them. */
  rivals: Schema.Array(Rival),
  rivalCreates: Real,
  /** Sandboxes that wait at this placer, of all projects. */
  queued: Real,
  queueLimit: Real,
  queueTimeoutMs: Real,
});
export type Holdup = typeof Holdup.Type;

const MemoryCause = Struct({
  kind: Literal("memory"),
  step: Literal("pause", "evict"),
  /** So near the kernel's limit that gentler steps were not waited for. */
  isUrgent: Flag,
  nodeMiB: Real,
  usedMiB: Real,
  /** Of that: page cache, and what earlier steps were about to free. */
  discountedMiB: Real,
  requestedMiB: Real,
  /** Shares of the node: the step begins above the one, and goes on down to the other. */
  threshold: Real,
  target: Real,
  victim: Struct({ memoryMiB: Real, priority: Real, qos: Qos, ageMs: Real, idleForMs: Real }),
  /** The name of a user's pressure policy, if one made the ranking. */
  ownPolicy: NullOr(Text),
  /** From 1. */
  rank: Real,
  candidates: Real,
  /** Of the candidates that ranked after it. */
  behind: Struct({ higherPriority: Real, betterQos: Real, others: Real }),
});

const resumeFields = {
  /** Resumes that were asked for earlier. */
  ahead: Real,
  needsMiB: Real,
  nodeMiB: Real,
  usedMiB: Real,
  predictedMiB: Real,
};

/** What a node did to a sandbox, or keeps it waiting for. */
export const Cause = Schema.Union(
  MemoryCause,
  Struct({ kind: Literal("disk"), shortMiB: Real, diskMiB: Real, rank: Real, candidates: Real }),
  Struct({ kind: Literal("ttl", "idle-ttl", "pause-limit", "paused-at-ttl"), limitMs: Real }),
  Struct({ kind: Literal("never-resumed"), limitMs: Real, ...resumeFields }),
  Struct({ kind: Literal("resume-queue"), ...resumeFields }),
  Struct({ kind: Literal("start-queue"), ahead: Real, limit: Real }),
  Struct({ kind: Literal("asked-pause") }),
);
export type Cause = typeof Cause.Type;
