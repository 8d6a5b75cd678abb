import * as Schema from "effect/Schema";
import { Backend, Outcome, Qos } from "../../core/model.ts";
import {
  DurationMs,
  Env,
  ImageName,
  integer,
  Key,
  Labels,
  listOf,
  Name,
  oneOf,
  optional,
  Path,
} from "./fields.ts";
import { limits } from "./limits.ts";
import { NetworkRules } from "./network.ts";

export const DriverName = Schema.Literal("oci", "docker", "firecracker", "qemu");
export type DriverName = typeof DriverName.Type;

const Cores = Schema.Number.pipe(
  Schema.between(0.01, 4096, { message: () => "expected cores from 0.01 to 4096" }),
);

/** What a sandbox and a function call have in common. */
export const environmentFields = {
  key: optional(Key, "A repeat with the same key returns the first result, and starts nothing."),
  queueMs: optional(
    DurationMs,
    "It waits for room at most this long, within `policy.queueTimeout`. A repeat may give another.",
  ),
  image: ImageName,
  layers: optional(
    listOf(ImageName, 0, limits.sandboxStack - 1),
    "More images, such as a workspace and toolkits, stacked on it in this order.",
  ),
  cpu: optional(Cores, "The limit on CPU, in cores."),
  memoryMiB: optional(integer(8, 2 ** 24), "The limit on memory."),
  diskMiB: optional(integer(8, 2 ** 24), "The limit on what the sandbox writes."),
  pids: optional(integer(4, 2 ** 20), "The limit on processes and threads."),
  env: optional(Env, "Added to the image's environment."),
  secrets: optional(Env, "As `env`, but no trajectory or snapshot holds them."),
  cwd: optional(Path, "Where commands start. The image's working folder by default."),
  user: optional(Name, "NAME, UID, NAME:GROUP or UID:GID. The image's user by default."),
  setuid: optional(
    Schema.Boolean,
    "Let setuid programs, such as sudo, work. Not on the docker driver.",
  ),
  tracing: optional(
    Schema.Boolean,
    "Let a command trace and look into other commands' processes, as gdb -p and lsof do. It can then forge their results.",
  ),
  labels: optional(Labels, "To list and delete by."),
  job: optional(Name, "The training job. The scheduler treats its sandboxes as alike."),
  priority: optional(integer(-1000, 1000), "Higher starts first and is evicted last."),
  cloud: optional(Schema.Boolean, "Whether it may overflow to a node that is marked as cloud."),
  qos: optional(
    oneOf(...Qos.literals),
    "`latency-sensitive` by default. `best-effort` gets only the CPU that those leave.",
  ),
};

export const CreateRequest = Schema.Struct({
  ...environmentFields,
  count: optional(integer(1, limits.sandboxesPerCreate), "All of them start, or none."),
  backend: optional(
    oneOf(...Backend.literals, ...DriverName.literals),
    "`container` by default. `oci` and `docker` mean a container on that driver, `firecracker` and `qemu` a microVM.",
  ),
  privileged: optional(
    Schema.Boolean,
    "In a VM: give root all its powers over the guest's kernel.",
  ),
  network: optional(NetworkRules, "What it may reach. Without this it has only its loopback."),
  protect: optional(
    listOf(Path, 0, limits.protectedPaths),
    "Files and folders of the image that not even root may change, beside the shell.",
  ),
  ttlMs: optional(DurationMs, "The sandbox expires this long after it is ready. 0 is never."),
  onTtl: optional(
    oneOf("end", "pause"),
    "With `pause`, the TTL pauses it, and it then has `ttlMs` to run again.",
  ),
  idleTtlMs: optional(
    DurationMs,
    "It expires after this long with no request and no running command. 0 is never.",
  ),
}).annotations({ identifier: "CreateRequest" });
export type CreateRequest = typeof CreateRequest.Type;

export const TtlRequest = Schema.Struct({
  ttlMs: DurationMs.annotations({ description: "From now. 0 is never." }),
  onlyLonger: optional(Schema.Boolean, "Leave a TTL as it is that ends later."),
}).annotations({ identifier: "TtlRequest" });
export type TtlRequest = typeof TtlRequest.Type;

/** What a pause has given back to the node. Page cache that was inactive counts on neither side. */
export const PauseInfo = Schema.Struct({
  freedMiB: Schema.Number,
  /** What it still takes of the node's RAM, with an estimate of its part of zram. */
  residentMiB: Schema.Number,
  /** Why a notable part stays, in words. */
  reason: Schema.NullOr(Schema.String),
}).annotations({ identifier: "Pause" });
export type PauseInfo = typeof PauseInfo.Type;

export const SandboxInfo = Schema.Struct({
  id: Schema.String,
  state: Schema.Literal(
    "starting",
    "running",
    "pausing",
    "paused",
    "resuming",
    "stopping",
    "ended",
  ),
  /** Null until it has ended. */
  outcome: Schema.NullOr(Outcome),
  /** The cause of the end, in words. */
  reason: Schema.NullOr(Schema.String),
  platformFault: Schema.Boolean,
  node: Schema.Number,
  project: Schema.String,
  job: Schema.String,
  backend: Backend,
  driver: DriverName,
  image: Schema.String,
  layers: Schema.Array(Schema.String),
  labels: Schema.Record({ key: Schema.String, value: Schema.String }),
  cpu: Schema.Number,
  memoryMiB: Schema.Number,
  diskMiB: Schema.Number,
  pids: Schema.Number,
  setuid: Schema.Boolean,
  tracing: Schema.Boolean,
  privileged: Schema.Boolean,
  priority: Schema.Number,
  qos: Qos,
  network: Schema.NullOr(NetworkRules),
  protect: Schema.Array(Schema.String),
  /** The hosted rollout whose worker it is, or whose worker made it. */
  rollout: Schema.NullOr(Schema.String),
  /** As it was created. */
  ttlMs: Schema.Number,
  onTtl: Schema.Literal("end", "pause"),
  idleTtlMs: Schema.Number,
  /** Milliseconds since 1970. */
  createdAtMs: Schema.Number,
  /** When its TTL ends, which a pause puts off. Null if it has none, or has ended. */
  expiresAtMs: Schema.NullOr(Schema.Number),
  endedAtMs: Schema.NullOr(Schema.Number),
  /** As last sampled; null before the first sample and after the end. */
  usage: Schema.NullOr(Schema.Struct({ cpu: Schema.Number, memoryMiB: Schema.Number })),
  /** Null unless it is paused, or about to be. `platform` is for memory, or with its job. */
  pausedBy: Schema.NullOr(Schema.Literal("request", "ttl", "platform")),
  /** Only of a paused container. */
  pause: Schema.NullOr(PauseInfo),
}).annotations({ identifier: "Sandbox" });
export type SandboxInfo = typeof SandboxInfo.Type;

export const SandboxList = Schema.Struct({
  sandboxes: Schema.Array(SandboxInfo),
  /** Pass it as `after` for the next page. Null on the last. */
  next: Schema.NullOr(Schema.String),
});
export type SandboxList = typeof SandboxList.Type;

export const Created = Schema.Struct({ sandboxes: Schema.Array(SandboxInfo) });
export type Created = typeof Created.Type;

/** The ids that a key stands for. They may still be starting, or have ended. */
export const BoundCreate = Schema.Struct({ sandboxes: Schema.Array(Schema.String) });

export const Removed = Schema.Struct({ removed: Schema.Array(Schema.String) });
export type Removed = typeof Removed.Type;
