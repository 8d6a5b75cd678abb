/** A scenario file. Times are in ms, sizes in MiB and CPU in thousandths of a core. */
import * as Schema from "effect/Schema";
import { Version } from "../../config/version.ts";
import {
  aboveZero,
  CpuMilli,
  DurationMs,
  GpuMilli,
  integerBetween,
  numberBetween,
  PeriodMs,
  Share,
  SizeMiB,
  withDefault,
} from "../../core/fields.ts";
import { Backend, Labels } from "../../core/model.ts";
import { PolicySettings } from "../../core/settings.ts";
import { Costs } from "./costs.ts";
import { spreadOf } from "./distribution.ts";
import { Workload } from "./workload.ts";

export const maxNodes = 20_000;
const NodeCount = integerBetween(1, maxNodes);
const Count = integerBetween(0, 1e12);
const SandboxLimit = integerBetween(1, 1e9);
const Price = numberBetween(0, 1e9);
const Backends = Schema.NonEmptyArray(Backend);

/** What a pool leaves out, it takes from the cluster. */
const Pool = Schema.Struct({
  name: Schema.optional(Schema.String),
  nodes: integerBetween(0, maxNodes),
  cpu: Schema.optional(aboveZero(CpuMilli)),
  memory: Schema.optional(aboveZero(SizeMiB)),
  disk: Schema.optional(SizeMiB),
  gpus: Schema.optional(GpuMilli),
  maxSandboxes: Schema.optional(SandboxLimit),
  labels: Schema.optional(Labels),
  backends: Schema.optional(Backends),
  pricePerHour: Schema.optional(Price),
  cloud: withDefault(Schema.Boolean, false),
});
export type Pool = typeof Pool.Type;

const Cluster = Schema.Struct({
  /** With pools or a node list, their own nodes are scaled to this total. */
  nodes: Schema.optional(NodeCount),
  cpu: withDefault(aboveZero(CpuMilli), 192),
  memory: withDefault(aboveZero(SizeMiB), "1536GiB"),
  disk: withDefault(SizeMiB, "3166GiB"),
  gpus: withDefault(GpuMilli, 0),
  maxSandboxes: withDefault(SandboxLimit, 1e6),
  labels: withDefault(Labels, {}),
  backends: withDefault(Backends, ["fncall", "container", "microvm", "vm"]),
  /** Of one node, in any currency. */
  pricePerHour: Schema.optional(Price),
  pools: withDefault(Schema.Array(Pool), []),
  /** An Alibaba openb node list, whose nodes join the pools. */
  nodeList: Schema.optional(Schema.NonEmptyString),
  placers: withDefault(integerBetween(1, 1000), 1),
  /** These two are as a live cluster's `node.headroom` and `cluster.lostAfter`. */
  headroom: Schema.optional(SizeMiB),
  lostAfter: withDefault(PeriodMs, "20s"),
});
export type Cluster = typeof Cluster.Type;

const Failures = Schema.Struct({
  /** Mean times between failures of one node, and of one placer. */
  nodeEvery: Schema.optional(PeriodMs),
  placerEvery: Schema.optional(PeriodMs),
  nodeRepair: withDefault(PeriodMs, "10m"),
  placerRestart: withDefault(PeriodMs, "5s"),
  /** Each takes down that many, drawn at random. */
  planned: withDefault(
    Schema.Array(
      Schema.Struct({
        at: DurationMs,
        nodes: withDefault(Count, 0),
        placers: withDefault(Count, 0),
      }),
    ),
    [],
  ),
});

const Trainers = Schema.Struct({
  /** The mean time that a job runs between preemptions. */
  preemptEvery: Schema.optional(PeriodMs),
  awayFor: withDefault(spreadOf(DurationMs), "10m"),
  /** Pause the job's sandboxes, leave them idle, or throw them away and run them again. */
  onPreempt: withDefault(Schema.Literal("pause", "keep", "restart"), "pause"),
  /** Turns a sandbox's waiting into idle GPU time. */
  sandboxesPerGpu: withDefault(numberBetween(0.001, 1e9), 32),
});

const Slo = Schema.Struct({
  rejected: Schema.optional(Count),
  killed: Schema.optional(Count),
  lost: Schema.optional(Count),
  startLatencyP99: Schema.optional(DurationMs),
  slowdownP99: Schema.optional(numberBetween(1, 1e6)),
  /** Evicted, killed by a node's kernel or failed, over all that were requested. */
  platformKillShare: Schema.optional(Share),
  cloudStarts: Schema.optional(Count),
  /** Over an unlimited cluster's. That takes a second run, so `dsec sim` does not check it. */
  jobCompletionP99Ratio: Schema.optional(numberBetween(1, 1e6)),
});

/** Puts `dsec sim` under the policy kit's invariants. The simulator itself does not read it. */
export const Check = Schema.Struct({
  skip: withDefault(Schema.Array(Schema.NonEmptyString), []),
  /** Of real time, after which a call counts as one that never returns. */
  timeout: withDefault(
    PeriodMs.pipe(Schema.filter((it) => it <= 3_600_000 || "expected at most 1h")),
    "5s",
  ),
});

export const ScenarioFile = Schema.Struct({
  version: Version,
  name: Schema.optional(Schema.String),
  seed: withDefault(integerBetween(0, 2 ** 32 - 1), 1),
  detail: withDefault(Schema.Literal("phases", "calls"), "phases"),
  cluster: withDefault(Cluster, {}),
  workload: withDefault(Workload, {}),
  policy: withDefault(PolicySettings, {}),
  costs: withDefault(Costs, { name: "default" }),
  failures: withDefault(Failures, {}),
  trainers: withDefault(Trainers, {}),
  slo: withDefault(Slo, {}),
  check: Schema.optional(Check),
});
export type ScenarioFile = typeof ScenarioFile.Type;
