/** The client, for Effect. What is exported here keeps working in every later release. */
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import type { Explanation, WaitingCreate } from "./api/explanations.ts";
import type { ImageCheck, ImageInfo } from "./api/images.ts";
import type { JobInfo } from "./api/jobs.ts";
import type { NodeInfo, NodeList } from "./api/nodes.ts";
import type { Overview } from "./api/overview.ts";
import type { SandboxInfo } from "./api/sandboxes.ts";
import type { TrajectoryEntry } from "./api/trajectories.ts";
import type { CallOptions as PlainCall } from "./call.ts";
import {
  Dsec as PlainDsec,
  type ExplainOptions,
  type ListOptions,
  type Selector,
} from "./client.ts";
import type { CreateOptions as PlainCreate } from "./create.ts";
import { abortable, consume, request, type Request, type Requests } from "./effect-bridge.ts";
import { type Job, jobOf } from "./effect-job.ts";
import {
  type CreatedSandbox,
  type Sandbox,
  sandboxOf,
  scopedSandboxes,
  type Unsignalled,
} from "./effect-sandbox.ts";
import { type Tenants, tenantsOf } from "./effect-tenants.ts";
import type { DsecError } from "./error.ts";
import type { DiskOptions, ImportOptions as PlainImport } from "./import-image.ts";
import type { Policy } from "./policy.ts";
import type { ReplayOptions as PlainReplay, ReplayReport, ReplaySource } from "./replay/types.ts";
import type { CommandResult } from "./result.ts";
import type { DsecOptions } from "./settings.ts";

export type { Job, Lease, Rollout } from "./effect-job.ts";
export type {
  Command,
  CreatedSandbox,
  RunOptions,
  Sandbox,
  Shell,
  StartOptions,
} from "./effect-sandbox.ts";
export { DsecError } from "./error.ts";
export type {
  AuditEntry,
  CommandResult,
  CommandSummary,
  DsecErrorCode,
  DsecOptions,
  Explanation,
  FileEntry,
  ImageInfo,
  InputAction,
  JobChange,
  JobInfo,
  KeyInfo,
  LeaseOptions,
  NetworkRules,
  NodeInfo,
  Outcome,
  OutputChunk,
  Overview,
  ProjectInfo,
  ReplayDifference,
  ReplayReport,
  RolloutOptions,
  RolloutResult,
  RolloutSummary,
  SandboxInfo,
  TrajectoryEntry,
  TrajectoryEvent,
  Verification,
} from "./index.ts";

export type CallOptions = Unsignalled<PlainCall>;
export type CreateOptions = Unsignalled<PlainCreate>;
export type ImportOptions = Unsignalled<PlainImport>;
export type ReplayOptions = Unsignalled<PlainReplay>;

export interface DsecService extends Tenants {
  /** The end of the scope removes the sandbox. */
  create(options: CreateOptions): Request<CreatedSandbox, Scope.Scope>;
  createMany(count: number, options: CreateOptions): Request<CreatedSandbox[], Scope.Scope>;
  /** One that was created before. No scope removes it. */
  sandbox(id: string): Sandbox;
  job(name: string): Job;
  overview(): Request<Overview>;
  jobs(): Request<JobInfo[]>;
  list(options?: ListOptions): Request<SandboxInfo[]>;
  removeMany(which: Selector | { readonly all: true }): Request<string[]>;
  explain(id: string, options?: ExplainOptions): Request<Explanation>;
  waiting(options?: ExplainOptions): Request<WaitingCreate[]>;
  call(options: CallOptions): Request<CommandResult>;
  /** No scope removes a sandbox that it keeps. */
  replay<E = never, R = never>(
    entries: Stream.Stream<TrajectoryEntry, E, R> | ReplaySource,
    options?: ReplayOptions,
  ): Effect.Effect<ReplayReport[], E | DsecError, R>;
  readonly policy: Requests<Policy>;
  readonly nodes: {
    list(): Request<NodeList>;
    drain(node: number | string): Request<NodeInfo>;
    undrain(node: number | string): Request<NodeInfo>;
    remove(node: number | string): Request<void>;
  };
  readonly images: {
    import(name: string, source: string, options?: ImportOptions): Request<ImageInfo>;
    importDisk(name: string, file: string, options?: Unsignalled<DiskOptions>): Request<ImageInfo>;
    check(name: string): Request<ImageCheck>;
    list(): Request<ImageInfo[]>;
    inspect(name: string): Request<ImageInfo>;
    remove(name: string): Request<void>;
  };
}

function isStream<E, R>(
  entries: Stream.Stream<TrajectoryEntry, E, R> | ReplaySource,
): entries is Stream.Stream<TrajectoryEntry, E, R> {
  return Stream.StreamTypeId in Object(entries);
}

function serviceOf(plain: PlainDsec): DsecService {
  const createMany: DsecService["createMany"] = (count, options) =>
    scopedSandboxes((signal) => plain.createMany(count, { ...options, signal }));
  return {
    create: (options) => Effect.map(createMany(1, options), ([sandbox]) => sandbox!),
    createMany,
    sandbox: (id) => sandboxOf(plain.sandbox(id)),
    job: (name) => jobOf(plain.job(name)),
    overview: () => request(() => plain.overview()),
    jobs: () => request(() => plain.jobs()),
    list: (options) => request(() => plain.list(options)),
    removeMany: (which) => request(() => plain.removeMany(which)),
    explain: (id, options) => request(() => plain.explain(id, options)),
    waiting: (options) => request(() => plain.waiting(options)),
    call: (options) => abortable((signal) => plain.call({ ...options, signal })),
    replay: (entries, options) =>
      isStream(entries)
        ? consume(entries, (items, signal) => plain.replay(items, { ...options, signal }))
        : abortable((signal) => plain.replay(entries, { ...options, signal })),
    policy: {
      status: () => request(() => plain.policy.status()),
      version: (version) => request(() => plain.policy.version(version)),
      history: () => request(() => plain.policy.history()),
      apply: (change) => request(() => plain.policy.apply(change)),
      promote: (change) => request(() => plain.policy.promote(change)),
      rollback: (change) => request(() => plain.policy.rollback(change)),
    },
    nodes: {
      list: () => request(() => plain.nodes.list()),
      drain: (node) => request(() => plain.nodes.drain(node)),
      undrain: (node) => request(() => plain.nodes.undrain(node)),
      remove: (node) => request(() => plain.nodes.remove(node)),
    },
    images: {
      import: (name, source, options) =>
        abortable((signal) => plain.images.import(name, source, { ...options, signal })),
      importDisk: (name, file, options) =>
        abortable((signal) => plain.images.importDisk(name, file, { ...options, signal })),
      check: (name) => request(() => plain.images.check(name)),
      list: () => request(() => plain.images.list()),
      inspect: (name) => request(() => plain.images.inspect(name)),
      remove: (name) => request(() => plain.images.remove(name)),
    },
    ...tenantsOf(plain),
  };
}

export class Dsec extends Context.Tag("dsec-ts/Dsec")<Dsec, DsecService>() {
  static layer(options?: DsecOptions): Layer.Layer<Dsec, DsecError> {
    const client = Effect.acquireRelease(
      request(() => new PlainDsec(options)),
      (plain) => Effect.promise(() => plain[Symbol.asyncDispose]()),
    );
    return Layer.scoped(Dsec, Effect.map(client, serviceOf));
  }
}
