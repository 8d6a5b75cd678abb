import * as Schema from "effect/Schema";

export const Backend = Schema.Literal("fncall", "container", "microvm", "vm");
export type Backend = typeof Backend.Type;

/** Best-effort sandboxes get only the CPU that latency-sensitive ones leave. */
export const Qos = Schema.Literal("latency-sensitive", "best-effort");
export type Qos = typeof Qos.Type;

export const Outcome = Schema.Literal(
  "exited",
  "signalled",
  "timeout",
  "oom",
  "crashed",
  "stopped",
  "expired",
  "failed",
  "evicted",
  "lost",
);
export type Outcome = typeof Outcome.Type;

/** A trainer must not turn these outcomes into a zero reward. */
export function isPlatformFault(outcome: Outcome): boolean {
  return outcome === "failed" || outcome === "evicted" || outcome === "lost";
}

export const Labels = Schema.Record({ key: Schema.String, value: Schema.String });
export type Labels = typeof Labels.Type;

/** A read-only layer. What it takes on a node counts once, however many sandboxes use it. */
export const ImageLayer = Schema.Struct({
  id: Schema.String,
  diskMiB: Schema.NonNegativeInt,
  memoryMiB: Schema.NonNegativeInt,
});
export type ImageLayer = typeof ImageLayer.Type;

export const SandboxSpec = Schema.Struct({
  backend: Backend,
  cpuMilli: Schema.NonNegativeInt,
  memoryMiB: Schema.NonNegativeInt,
  diskMiB: Schema.NonNegativeInt,
  gpuMilli: Schema.NonNegativeInt,
  /** A path such as `research/agents`. */
  project: Schema.String,
  user: Schema.String,
  job: Schema.String,
  /** Higher starts first and is evicted last. */
  priority: Schema.Int,
  qos: Qos,
  image: Schema.String,
  layers: Schema.Array(ImageLayer),
  /** Labels that the node must carry. */
  nodeLabels: Schema.NullOr(Labels),
  /** Whether cloud nodes can reach this image's layers. */
  cloudEligible: Schema.Boolean,
  /** Zero means no limit. Both stand still during a pause. */
  idleTtlMs: Schema.NonNegative,
  ttlMs: Schema.NonNegative,
  /** If set, the end of its TTL pauses it, and it then has this long to run again. */
  ttlAfterPauseMs: Schema.optional(Schema.Positive),
});
export type SandboxSpec = typeof SandboxSpec.Type;

/** Carries its node and that node's epoch, so any gateway can route by it. */
export const SandboxId = Schema.Struct({
  node: Schema.NonNegativeInt,
  epoch: Schema.NonNegativeInt,
  serial: Schema.NonNegativeInt,
});
export type SandboxId = typeof SandboxId.Type;

/** What a backend can do on one node. The core orders nothing else. */
export const BackendAbilities = Schema.Struct({
  pause: Schema.Boolean,
  reclaim: Schema.Boolean,
  pool: Schema.Boolean,
  /** Memory that a sandbox costs beyond its own. */
  overheadMiB: Schema.NonNegativeInt,
});
export type BackendAbilities = typeof BackendAbilities.Type;

/** A node as sandboxes see it: what the system keeps for itself is already taken off. */
export const NodeSpec = Schema.Struct({
  cpuMilli: Schema.Positive,
  memoryMiB: Schema.Positive,
  diskMiB: Schema.NonNegative,
  gpuMilli: Schema.NonNegative,
  maxSandboxes: Schema.Positive,
  labels: Labels,
  cloud: Schema.Boolean,
  backends: Schema.partial(Schema.Record({ key: Backend, value: BackendAbilities })),
});
export type NodeSpec = typeof NodeSpec.Type;

/** What quotas count. */
export const Amount = Schema.Struct({
  cpuMilli: Schema.Number,
  memoryMiB: Schema.Number,
  sandboxes: Schema.Number,
});
export type Amount = typeof Amount.Type;
