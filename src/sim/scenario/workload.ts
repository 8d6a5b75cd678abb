/** The `workload:` block. Times are in ms, sizes in MiB and CPU in thousandths of a core. */
import * as Schema from "effect/Schema";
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
import { formatNames } from "../trace/format-names.ts";
import { spreadOf } from "./distribution.ts";

export const maxJobSize = 10_000_000;
const JobSize = integerBetween(1, maxJobSize);
const Catalogue = integerBetween(0, 1_000_000);

const Use = Schema.Struct({
  /** Shares of the request. A sandbox's mean and peak are drawn at the same rank. */
  cpuMean: withDefault(spreadOf(Share), { median: "0.7%", sigma: 1.4 }),
  cpuPeak: withDefault(spreadOf(Share), { median: "11%", sigma: 1.3 }),
  memoryMean: withDefault(spreadOf(Share), { median: "4%", sigma: 0.7 }),
  memoryPeak: withDefault(spreadOf(Share), { median: "8%", sigma: 0.8 }),
});

const Phases = Schema.Struct({
  /** Each takes at most a quarter of the lifetime. The agent's loop has the rest. */
  setup: withDefault(spreadOf(DurationMs), { median: "11.1s", sigma: 1.54 }),
  test: withDefault(spreadOf(DurationMs), { median: "8.8s", sigma: 1.09 }),
  /** Of the loop: the time in tool calls, which contention stretches. */
  toolShare: withDefault(Share, 0.34),
  /** The rollouts that have memory bursts, how many, and their share of such a rollout's loop. */
  burstyShare: withDefault(Share, 0.34),
  bursts: withDefault(integerBetween(1, 100), 2),
  burstTimeShare: withDefault(numberBetween(0, 0.5), 0.062),
});

const Images = Schema.Struct({
  bases: withDefault(Catalogue, 100),
  baseSize: withDefault(SizeMiB, "4GiB"),
  basesPerJob: withDefault(integerBetween(1, 1_000_000), 4),
  workspaces: withDefault(Catalogue, 10_000),
  workspaceSize: withDefault(SizeMiB, "300MiB"),
  workspaceShare: withDefault(Share, 0.678),
  toolkits: withDefault(Catalogue, 0),
  toolkitSize: withDefault(SizeMiB, "200MiB"),
  toolkitShare: withDefault(Share, 0.3),
  /** Sandboxes of one job that use one image. */
  fanOut: withDefault(spreadOf(numberBetween(1, maxJobSize)), 8),
});

const FileUse = Schema.Struct({
  /** To the node's disk, by each sandbox, spread over its tool calls. */
  writes: withDefault(SizeMiB, 0),
  /** How long a guest with a page cache takes to read what it needs of its layers. */
  readsOver: withDefault(DurationMs, "0s"),
});
export type FileUse = typeof FileUse.Type;

export const JobClass = Schema.Struct({
  name: withDefault(Schema.NonEmptyString, "job"),
  backend: withDefault(Backend, "container"),
  /** Jobs in each period. */
  count: withDefault(integerBetween(1, 1e9), 12),
  /** Shares of those jobs that start close together. */
  surges: withDefault(
    Schema.Array(Schema.Struct({ at: DurationMs, lasts: PeriodMs, share: Share })),
    [],
  ),
  size: withDefault(spreadOf(JobSize), { median: 1000, sigma: 1 }),
  /** The first burst, as a share of the size. Refills then keep that many in flight. */
  inFlight: withDefault(spreadOf(Share), 0.5),
  submitsPerSecond: withDefault(numberBetween(0.001, 1e9), 10_000),
  /** One prompt's rollouts: a refill waits until this many have ended. */
  group: withDefault(integerBetween(1, 10_000), 8),
  wholeGroups: withDefault(Schema.Boolean, false),
  lifetime: withDefault(spreadOf(DurationMs), { median: "17.4m", sigma: 1.11 }),
  /** These are drawn once for each job. */
  cpu: withDefault(spreadOf(CpuMilli), 4),
  memory: withDefault(spreadOf(SizeMiB), "4GiB"),
  disk: withDefault(spreadOf(SizeMiB), 0),
  gpus: withDefault(spreadOf(GpuMilli), 0),
  priority: withDefault(spreadOf(integerBetween(-1e6, 1e6)), 0),
  projects: withDefault(Schema.NonEmptyArray(Schema.NonEmptyString), ["default"]),
  bestEffortShare: withDefault(Share, 0),
  cloudEligibleShare: withDefault(Share, 1),
  nodeLabels: Schema.optional(Labels),
  use: withDefault(Use, {}),
  phases: withDefault(Phases, {}),
  images: withDefault(Images, {}),
  /** In place of `workload.files`. */
  files: Schema.optional(FileUse),
}).pipe(
  Schema.filter(
    ({ surges }) =>
      surges.reduce((sum, { share }) => sum + share, 0) <= 1 + 1e-9 || {
        path: ["surges"],
        message: "the shares add up to more than 1",
      },
  ),
);
export type JobClass = typeof JobClass.Type;

export const Generator = Schema.Struct({
  /** Multiplies every job's size. */
  scale: withDefault(aboveZero(numberBetween(0, 1e6)), 1),
  period: withDefault(PeriodMs, "1h"),
  repeat: withDefault(integerBetween(1, 100_000), 1),
  /** `stratified` spreads start times and sizes evenly, so that totals vary little with the seed. */
  sampling: withDefault(Schema.Literal("stratified", "poisson"), "stratified"),
  jobs: withDefault(Schema.NonEmptyArray(JobClass), [{}]),
}).pipe(
  Schema.filter(({ period, jobs }) => {
    const late = jobs.findIndex(({ surges }) => surges.some((it) => it.at + it.lasts > period));
    return late < 0 || { path: ["jobs", late, "surges"], message: "a surge ends after the period" };
  }),
);
export type Generator = typeof Generator.Type;

/**
 * Draws a trace's rollouts at random: as Poisson arrivals `over` a time, in a closed loop, or `into`
 * the generator's jobs.
 */
const Resample = Schema.Struct({
  sandboxes: Schema.optional(integerBetween(1, 1e9)),
  concurrent: Schema.optional(JobSize),
  over: Schema.optional(PeriodMs),
  into: Schema.optional(Schema.Literal("jobs")),
}).pipe(
  Schema.filter(({ sandboxes, concurrent, over, into }) => {
    const ways = [concurrent, over, into].filter((it) => it !== undefined);
    if (ways.length !== 1) return "expected one of concurrent, over, into";
    if ((sandboxes === undefined) === (into !== undefined)) return true;
    return into ? "the jobs' sizes take the place of sandboxes" : "expected sandboxes too";
  }),
);
export type Resample = typeof Resample.Type;

export const Workload = Schema.Struct({
  /** A trace takes the place of the generator. */
  trace: Schema.optional(Schema.NonEmptyString),
  format: Schema.optional(Schema.Literal(...formatNames)),
  resample: Schema.optional(Resample),
  /** For rows without a use curve: shares of the request. */
  use: withDefault(
    Schema.Struct({ cpu: withDefault(Share, 1), memory: withDefault(Share, 1) }),
    {},
  ),
  /** For rows that name an image and not its size. */
  imageSize: withDefault(SizeMiB, "1GiB"),
  files: withDefault(FileUse, {}),
  generator: withDefault(Generator, {}),
  /** Zero means none. */
  idleTtl: withDefault(DurationMs, "0s"),
  ttl: withDefault(DurationMs, "0s"),
}).pipe(
  Schema.filter((workload) =>
    (["resample", "format"] as const)
      .filter((key) => workload.trace === undefined && workload[key] !== undefined)
      .map((key) => ({ path: [key], message: "needs a trace" })),
  ),
);
export type Workload = typeof Workload.Type;
