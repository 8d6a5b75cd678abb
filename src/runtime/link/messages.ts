/**
 * All that passes between a gateway and an edge. Streams are pulled a page at a time, by offset, so
 * the link needs no flow control and keeps no state.
 */
import * as Schema from "effect/Schema";
import type { Backend } from "../../core/model.ts";
import * as Protocol from "../../core/protocol.ts";
import * as Commands from "../../sdk/api/commands.ts";
import { SandboxStory } from "../../sdk/api/explanations.ts";
import { DiskInfo, LayerInfo, StackLayer } from "../../sdk/api/images.ts";
import { NetworkRules } from "../../sdk/api/network.ts";
import { DriverName, SandboxInfo, TtlRequest } from "../../sdk/api/sandboxes.ts";
import { InputAction } from "../../sdk/api/screen.ts";
import { TrajectoryEntry } from "../../sdk/api/trajectories.ts";
import { Dropped } from "../../sdk/api/verifications.ts";
import { fileCalls } from "./file-calls.ts";
import { JobLoad } from "./loads.ts";
import { DrainOrder, GatewayList, PolicyNews, PolicyOrder } from "./membership.ts";
import { Listed, Origin } from "./past.ts";
import { Target } from "./target.ts";

const { Struct, TaggedStruct: Tagged, String: Text, Number: Real, NullOr } = Schema;
const Bytes = Schema.Uint8ArrayFromSelf;
const TextMap = Schema.Record({ key: Text, value: Text });

/** Both ends refuse a frame of another version. */
export const linkVersion = 1;

const LayeredRoot = Struct({
  layers: Schema.Array(LayerInfo),
  stack: Schema.optional(Schema.Array(StackLayer)),
  isPassing: Schema.optional(Schema.Boolean),
});

/** What an edge needs to run a sandbox, beyond what the core decides by. Its journal stores this. */
export const Setup = Struct({
  /** Null lets the edge choose. */
  driver: NullOr(DriverName),
  root: Schema.Union(LayeredRoot, Struct({ engineImage: Text }), Struct({ disk: DiskInfo })),
  pids: Real,
  env: TextMap,
  cwd: Text,
  user: Text,
  allowsSetuid: Schema.optional(Schema.Boolean),
  allowsTracing: Schema.optional(Schema.Boolean),
  isPrivileged: Schema.optional(Schema.Boolean),
  labels: TextMap,
  secrets: Schema.optional(TextMap),
  protect: Schema.optional(Schema.Array(Text)),
  /** As it was created. */
  network: Schema.optional(NetworkRules),
  /** A rollout's key reaches the sandboxes that have its `id`, but for the worker. */
  rollout: Schema.optional(Struct({ id: Text, name: Text, isWorker: Schema.Boolean })),
  origin: Schema.optional(Origin),
  /** Set by the edge: the one under which it admitted the sandbox. */
  policyVersion: Schema.optional(Real),
});
export type Setup = typeof Setup.Type;

/** The core tells environments apart by one name, so that holds them all. No image's has a space. */
export const imageSeparator = " ";

export function hasOwnKernel(backend: Backend): boolean {
  return backend === "microvm" || backend === "vm";
}

/** The node label by which a create asks for a driver. */
export function driverLabel(driver: DriverName): string {
  return `dsec/${driver}`;
}

/** Its value is the node's number. */
export const nodeLabel = "dsec/node";

export const ToEdge = Schema.Union(
  Tagged("Proposal", { offer: Protocol.Offer, setup: Setup }),
  ...[Protocol.Commit, Protocol.Release, Protocol.Abort],
  ...[DrainOrder, GatewayList, PolicyOrder],
);
export type ToEdge = typeof ToEdge.Type;

export const ToGateway = Schema.Union(
  ...[Protocol.Admit, Protocol.Refuse, Protocol.Verdict, Protocol.Report, Protocol.NodeUsage],
  PolicyNews,
);
export type ToGateway = typeof ToGateway.Type;

/** A null value matches any. */
export const Selector = Struct({
  labels: Schema.Array(Struct({ name: Text, value: NullOr(Text) })),
  job: NullOr(Text),
  /** Only those that this rollout's key reaches. */
  rollout: Schema.optional(Text),
  onlyWorkers: Schema.optional(Schema.Boolean),
});
export type Selector = typeof Selector.Type;

const owner = Schema.optional(Text);

export const TransferKind = Schema.Union(
  Struct({ kind: Schema.Literal("read-file"), path: Text }),
  Struct({ kind: Schema.Literal("write-file"), path: Text, mode: NullOr(Real), owner }),
  Struct({ kind: Schema.Literal("pack"), path: Text }),
  Struct({ kind: Schema.Literal("unpack"), path: Text, owner }),
  Struct({ kind: Schema.Literal("connect"), port: Real }),
);
export type TransferKind = typeof TransferKind.Type;

export { Target };

/** Written just before a command runs, by its own process. */
export const GivenFile = Struct({ path: Text, bytes: Bytes, mode: Real });
export type GivenFile = typeof GivenFile.Type;

export const RunningCommand = Struct({
  id: Text,
  pid: Real,
  /** Null if the trajectory could not keep it, and the edge has restarted since. */
  request: NullOr(Commands.CommandRequest),
  written: Struct({ stdout: Real, stderr: Real }),
});
export type RunningCommand = typeof RunningCommand.Type;

const inCommand = { ...Target.fields, command: Text };
const inTransfer = { ...Target.fields, transfer: Real };
const Chunk = Struct({ offset: Real, bytes: Bytes });
/** Null waits for the end. */
const waitMs = NullOr(Real);

export const edgeCalls = {
  awaitReady: { request: Target, reply: SandboxInfo },
  inspect: { request: Target, reply: SandboxInfo },
  explain: { request: Target, reply: SandboxStory },
  remove: { request: Target, reply: SandboxInfo },
  pause: { request: Target, reply: SandboxInfo },
  resume: { request: Target, reply: SandboxInfo },
  setTtl: { request: Struct({ ...Target.fields, request: TtlRequest }), reply: SandboxInfo },
  list: {
    request: Struct({
      project: Text,
      selector: Selector,
      includesEnded: Schema.Boolean,
      /** The archive has the last word on ended epochs. */
      epoch: Schema.optional(Real),
      /** Only those requested since then, and each with its `past`. */
      pastSinceMs: Schema.optional(Real),
      afterSerial: Real,
      limit: Real,
    }),
    reply: Schema.Array(Listed),
  },
  removeMany: {
    request: Struct({
      project: Text,
      selector: Selector,
      action: Schema.Literal("stop", "expire"),
      /** How long ago it was ordered. It spares the sandboxes that are younger. */
      ageMs: Schema.optional(Real),
    }),
    reply: Schema.Array(Text),
  },
  /** Answers with those that stay as they were. `workers` says which half of the job is meant. */
  steerJob: {
    request: Struct({
      project: Text,
      job: Text,
      action: Schema.Literal("pause", "pause-idle", "resume"),
      workers: Schema.Boolean,
      /** Gateways may overtake each other, so an edge heeds only a job's highest. */
      revision: Real,
    }),
    reply: Schema.Array(Struct({ sandbox: Text, reason: Text })),
  },
  countJobs: {
    request: Struct({ project: Text }),
    reply: Schema.Array(Struct({ job: Text, running: Real, paused: Real })),
  },
  /** All projects' live sandboxes and recent outcomes, with only the largest jobs named. */
  summarise: { request: Struct({ maxJobs: Real }), reply: Schema.Array(JobLoad) },
  /** Answers with those of these serials that it has a record of, live or ended. */
  findSerials: { request: Struct({ serials: Schema.Array(Real) }), reply: Schema.Array(Real) },

  /** A page, which is empty at the end. */
  readTrajectory: {
    request: Struct({ ...Target.fields, fromStep: Real }),
    reply: Schema.Array(TrajectoryEntry),
  },
  /** What was uploaded under this key. Fails if the key stands for another request. */
  findUpload: {
    request: Struct({ ...Target.fields, key: Text, what: TransferKind, user: NullOr(Text) }),
    reply: NullOr(Struct({ sha256: Text })),
  },
  setNetwork: {
    request: Struct({ ...Target.fields, key: Schema.optional(Text), rules: NetworkRules }),
    reply: SandboxInfo,
  },

  run: {
    request: Struct({
      ...inCommand,
      request: Commands.CommandRequest,
      files: Schema.Array(GivenFile),
      waitMs,
      tellsPid: Schema.optional(Schema.Boolean),
    }),
    reply: Struct({ ...Commands.CommandInfo.fields, pid: Schema.optional(Real) }),
  },
  wait: {
    request: Struct({ ...inCommand, waitMs, resumes: Schema.Boolean }),
    reply: Commands.CommandInfo,
  },
  listCommands: { request: Target, reply: Schema.Array(Commands.CommandSummary) },
  listRunning: { request: Target, reply: Schema.Array(RunningCommand) },
  readOutput: {
    request: Struct({
      ...inCommand,
      from: Struct({ stdout: Real, stderr: Real }),
      waitMs: Real,
      /** Only a new request resumes a paused sandbox, and not a stream that was open before. */
      resumes: Schema.Boolean,
    }),
    reply: Struct({ stdout: Chunk, stderr: Chunk, end: NullOr(Commands.CommandEnd) }),
  },
  /** Its reader has left, so a lossless command is not to wait for it. */
  letGo: { request: Struct(inCommand), reply: Schema.Void },
  writeStdin: {
    request: Struct({ ...inCommand, offset: NullOr(Real), bytes: Bytes, closes: Schema.Boolean }),
    reply: Schema.Void,
  },
  resize: { request: Struct({ ...inCommand, size: Commands.TerminalSize }), reply: Schema.Void },
  kill: { request: Struct({ ...inCommand, signal: Commands.SignalName }), reply: Schema.Void },

  openTransfer: {
    request: Struct({
      ...Target.fields,
      what: TransferKind,
      user: NullOr(Text),
      key: Schema.optional(Text),
    }),
    reply: Real,
  },
  /** Fails if the transfer did, or if bytes were missed. */
  readTransfer: {
    request: Struct({ ...inTransfer, offset: Real }),
    reply: Struct({ bytes: Bytes, isOver: Schema.Boolean }),
  },
  /** Fails if the transfer did. */
  writeTransfer: {
    request: Struct({ ...inTransfer, offset: Real, bytes: Bytes, closes: Schema.Boolean }),
    reply: Schema.Void,
  },
  closeTransfer: { request: Struct(inTransfer), reply: Schema.Void },
  ...fileCalls,

  /** Puts its changes in the store as a tar. The answer says what that goes on top of. */
  snapshot: {
    request: Struct({ ...Target.fields, exclude: Schema.Array(Text) }),
    reply: Struct({ changes: LayerInfo, root: LayeredRoot, env: TextMap, cwd: Text, user: Text }),
  },
  /** As `snapshot`, but for a verifier: the tar goes on top of `root` and then `tests`. */
  packWorkspace: {
    request: Struct({
      ...Target.fields,
      workspace: Schema.Array(Text),
      ignore: Schema.Array(Text),
      files: Schema.Array(GivenFile),
      commandCwd: Text,
      tests: NullOr(LayeredRoot),
    }),
    reply: Struct({
      ...{ changes: LayerInfo, root: LayeredRoot, env: TextMap, cwd: Text, user: Text },
      dropped: Schema.Array(Dropped),
    }),
  },
  captureScreen: { request: Target, reply: Bytes },
  sendInput: {
    request: Struct({ ...Target.fields, actions: Schema.Array(InputAction) }),
    reply: Schema.Void,
  },

  findEngineImage: {
    request: Struct({ name: Text }),
    reply: NullOr(Struct({ id: Text, env: TextMap, user: NullOr(Text), cwd: NullOr(Text) })),
  },
  /** The keys of the images that it has unpacked. */
  listRoots: { request: Schema.Void, reply: Schema.Array(Text) },
  /** It drops the other `roots` once they are idle, and answers with the `digests` that it needs. */
  keepImages: {
    request: Struct({ roots: Schema.Array(Text), digests: Schema.Array(Text) }),
    reply: Schema.Array(Text),
  },
};
