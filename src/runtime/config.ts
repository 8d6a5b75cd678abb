/** The configuration of `dsec up`, `dsec gateway` and `dsec edge`. Everything has a default. */
import * as Schema from "effect/Schema";
import { Version } from "../config/version.ts";
import {
  aboveZero,
  CpuMilli,
  DurationMs,
  integerBetween,
  PeriodMs,
  SizeMiB,
  withDefault,
} from "../core/fields.ts";
import { Labels } from "../core/model.ts";
import { PolicySettings } from "../core/settings.ts";
import { NetworkRules } from "../sdk/api/network.ts";
import { DriverName } from "../sdk/api/sandboxes.ts";
import { VmSettings } from "./backends/vm/settings.ts";
import { LayerSettings } from "./layers/settings.ts";
import { NetworkSettings } from "./network/settings.ts";

const Size = aboveZero(SizeMiB);

/** What is left out is measured at each start. */
const NodeSettings = Schema.Struct({
  /** Digits alone would pass for a node's number. Some clouds name nodes by their addresses. */
  name: Schema.optional(Schema.String.pipe(Schema.pattern(/^(?!\d+$)[a-z\d][\w.-]{0,252}$/i))),
  cloud: withDefault(Schema.Boolean, false),
  cpu: Schema.optional(aboveZero(CpuMilli)),
  memory: Schema.optional(Size),
  headroom: Schema.optional(SizeMiB),
  disk: Schema.optional(Size),
  maxSandboxes: Schema.optional(integerBetween(1, 1e6)),
  labels: withDefault(Labels, {}),
  /** By default every one that works here. One that is named must work. */
  drivers: Schema.optional(Schema.Array(DriverName)),
  ociRuntime: Schema.optional(Schema.String),
  dockerHost: Schema.optional(Schema.String),
});
export type NodeSettings = typeof NodeSettings.Type;

const SandboxDefaults = Schema.Struct({
  cpu: withDefault(aboveZero(CpuMilli), 1),
  memory: withDefault(Size, "512MiB"),
  disk: withDefault(Size, "1GiB"),
  pids: withDefault(integerBetween(4, 2 ** 20), 1024),
  ttl: withDefault(DurationMs, "24h"),
  idleTtl: withDefault(DurationMs, "1h"),
  cloud: withDefault(Schema.Boolean, true),
});
export type SandboxDefaults = typeof SandboxDefaults.Type;

/** The records of ended sandboxes go, oldest first, when any of these is passed. */
const Retention = Schema.Struct({
  age: withDefault(PeriodMs, "24h"),
  sandboxes: withDefault(integerBetween(1, 1e9), 100_000),
  output: withDefault(Size, "2GiB"),
  /** For a layer that nothing uses. An import uploads its layers before it names the image. */
  layers: withDefault(PeriodMs, "1h"),
  /** For what edges have shipped, from the end of its sandbox. */
  archive: withDefault(PeriodMs, "168h"),
  audit: withDefault(PeriodMs, "90d"),
});
export type Retention = typeof Retention.Type;

const ClusterSettings = Schema.Struct({
  /** How long no gateway must have reached an edge before its sandboxes are lost. */
  lostAfter: withDefault(PeriodMs, "20s"),
  /** The same for an edge that has said that it is restarting. */
  restartWindow: withDefault(DurationMs, "10m"),
  /** How often an edge ships new entries of trajectories to the archive. */
  shipPeriod: withDefault(PeriodMs, "5s"),
});
export type ClusterSettings = typeof ClusterSettings.Type;

const E2bSettings = Schema.Struct({
  backend: withDefault(Schema.Literal("container", "microvm", ...DriverName.literals), "container"),
  /** What a sandbox or a build may reach if its client asks for the internet. Without it, nothing. */
  internet: Schema.optional(NetworkRules),
  buildDisk: withDefault(Size, "4GiB"),
  buildTimeout: withDefault(PeriodMs, "1h"),
});
export type E2bSettings = typeof E2bSettings.Type;

const LogSettings = Schema.Struct({ format: withDefault(Schema.Literal("text", "json"), "text") });

/** Paths of PEM files. */
const TlsSettings = Schema.Struct({
  cert: Schema.optional(Schema.String),
  key: Schema.optional(Schema.String),
  /** Trusted in place of the system's authorities, when a gateway is dialled. */
  ca: Schema.optional(Schema.String),
});
export type TlsSettings = typeof TlsSettings.Type;

/**
 * For a config with no `policy:` block. The block's own defaults charge newcomers in full until a
 * node has learnt what they use, which suits a cluster, but would admit only a few to a new laptop.
 * CPU can be shared without harm, so here only memory, as measured, holds a create back.
 */
const oneMachinePolicy: typeof PolicySettings.Encoded = {
  overcommit: { name: "per-resource", cpu: { name: "static", ratio: 2000 } },
  warmUp: { period: "30s", memoryCharge: "5%", coverLargestJob: false },
  queueTimeout: "2m",
  maxConcurrentStarts: 16,
};

export const LiveConfig = Schema.Struct({
  version: Version,
  node: withDefault(NodeSettings, {}),
  cluster: withDefault(ClusterSettings, {}),
  tls: withDefault(TlsSettings, {}),
  defaults: withDefault(SandboxDefaults, {}),
  e2b: withDefault(E2bSettings, {}),
  layers: withDefault(LayerSettings, {}),
  network: withDefault(NetworkSettings, {}),
  vm: withDefault(VmSettings, {}),
  policy: withDefault(PolicySettings, oneMachinePolicy),
  log: withDefault(LogSettings, {}),
  retention: withDefault(Retention, {}),
  /** For each of the core's three machines. Zero records nothing. */
  recording: withDefault(SizeMiB, "64MiB"),
});
export type LiveConfig = typeof LiveConfig.Type;
