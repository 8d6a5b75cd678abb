/** The `policy:` block, the same in a scenario and in a live configuration. Times are in ms. */
import * as Schema from "effect/Schema";
import {
  aboveZero,
  CpuMilli,
  DurationMs,
  integerBetween,
  numberBetween,
  PeriodMs,
  Share,
  SizeMiB,
  withDefault,
} from "./fields.ts";
import { OvercommitChoice } from "./policies/overcommit.ts";
import { PlacementChoice } from "./policies/placement.ts";
import { PressureChoice } from "./policies/pressure.ts";
import { QueueingChoice } from "./policies/queueing.ts";

const Count = integerBetween(1, 1e9);

/** Limits cover the project and all projects below it, together. */
const ProjectSettings = Schema.Struct({
  cpu: Schema.optional(CpuMilli),
  memory: Schema.optional(SizeMiB),
  sandboxes: Schema.optional(integerBetween(0, 1e9)),
  weight: withDefault(aboveZero(numberBetween(0, 1e6)), 1),
});

/** How a learning predictor charges sandboxes that have not grown yet. */
const WarmUpSettings = Schema.Struct({
  period: withDefault(DurationMs, "2m"),
  /** The charge on a node that has seen nothing. */
  cpuCharge: withDefault(Share, 1),
  memoryCharge: withDefault(Share, 1),
  /** Corrects the charge for memory by what this node has measured of the newcomer's own job. */
  perJob: withDefault(Schema.Boolean, true),
  /** How many times its present memory a warming sandbox may come to need. Unset: all it asked for. */
  growth: Schema.optional(numberBetween(1, 1e4)),
  /** However little a job has needed so far, its newcomers might need this share of their requests. */
  leastCover: withDefault(Share, 0.25),
  /** Keeps room for the newcomers of any one job to need the most that they might. */
  coverLargestJob: withDefault(Schema.Boolean, true),
});

const PoolSettings = Schema.Struct({
  window: withDefault(PeriodMs, "1m"),
  headroom: withDefault(numberBetween(0, 100), 0.25),
  maxSize: withDefault(integerBetween(0, 1e6), 256),
});

const ProtocolSettings = Schema.Struct({
  samplePeriod: withDefault(PeriodMs, "5s"),
  /** The longest that a node with plenty of room and little news keeps silent. */
  reportPeriod: withDefault(PeriodMs, "20s"),
  /** How long past its due time a sample or a report may be. */
  staleAfter: withDefault(PeriodMs, "10s"),
  replyTimeout: withDefault(PeriodMs, "1s"),
  maxResends: withDefault(integerBetween(1, 1e6), 60),
  reservationTtl: withDefault(PeriodMs, "15s"),
  leaseTerm: withDefault(PeriodMs, "1m"),
  /** Sandboxes' worth of quota that a placer asks for beyond its need. */
  leaseBlock: withDefault(integerBetween(0, 1e6), 256),
  usagePeriod: withDefault(PeriodMs, "30s"),
});

export const PolicySettings = Schema.Struct({
  /** A file of the user's own policies. A driver loads it, and hands them to `coreLayer`. */
  module: Schema.optional(Schema.String),
  placement: withDefault(PlacementChoice, { name: "layer-affinity" }),
  overcommit: withDefault(OvercommitChoice, { name: "per-resource" }),
  pressure: withDefault(PressureChoice, {}),
  queueing: withDefault(QueueingChoice, { name: "fair-share" }),
  queueTimeout: withDefault(DurationMs, "10m"),
  /** Sandboxes that may wait at one placer. */
  queueLimit: withDefault(Count, 100_000),
  maxConcurrentStarts: withDefault(Count, 64),
  /** Sandboxes on one node that are admitted and not yet ready. */
  maxStartBacklog: withDefault(Count, 1024),
  warmUp: withDefault(WarmUpSettings, {}),
  pauseLimit: withDefault(PeriodMs, "24h"),
  userIsolation: withDefault(Schema.Boolean, false),
  /** The mean load of own nodes above which eligible sandboxes go to cloud nodes. */
  cloudThreshold: withDefault(Share, 0.8),
  pool: withDefault(PoolSettings, {}),
  projects: withDefault(Schema.Record({ key: Schema.String, value: ProjectSettings }), {}),
  protocol: withDefault(ProtocolSettings, {}),
});
export type PolicySettings = typeof PolicySettings.Type;
