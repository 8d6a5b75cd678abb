/**
 * Small random scenarios, as the plain data of a scenario file. Every choice shrinks towards its
 * first option, and a key that is left out has its default, so a shrunk file is short.
 */
import fc, { type Arbitrary } from "fast-check";
import { refuse } from "../../config/written.ts";
import type { ScenarioFile } from "../../sim/scenario/schema.ts";

/** What a scenario file holds. */
export type ScenarioValue = typeof ScenarioFile.Encoded;
type Block<Key extends keyof ScenarioValue> = NonNullable<ScenarioValue[Key]>;
export type ClusterValue = Block<"cluster">;
export type WorkloadValue = Block<"workload">;
export type FaultsValue = Pick<ScenarioValue, "failures" | "trainers">;
type JobValue = NonNullable<NonNullable<WorkloadValue["generator"]>["jobs"]>[number];

export function bound(name: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  return refuse(name, `expected a whole number from ${least} to ${most}, got ${value}`);
}

const among = fc.constantFrom;
const between = (min: number, max: number): Arbitrary<number> =>
  fc.noBias(fc.integer({ min, max }));

/** Often the most, since a cluster that is never full tests little. */
const upTo = (most: number): Arbitrary<number> =>
  between(1, 2 * most).map((it) => Math.min(it, most));

/** One time in `every`. Otherwise the key is left out. */
function sometimes<Value>(every: number, value: Arbitrary<Value>): Arbitrary<Value | undefined> {
  const absent = { arbitrary: fc.constant(undefined), weight: every - 1 };
  return fc.oneof({ withCrossShrink: true }, absent, { arbitrary: value, weight: 1 });
}

function record<Value>(fields: {
  [Key in keyof Value]: Arbitrary<Value[Key] | undefined>;
}): Arbitrary<Value> {
  const all = fc.record(fields as Record<string, Arbitrary<unknown>>);
  return all.map(
    (it) =>
      Object.fromEntries(Object.entries(it).filter(([, value]) => value !== undefined)) as Value,
  );
}

export interface ClusterBounds {
  /** Default 4. */
  readonly maxNodes?: number;
  /** Default 2. */
  readonly maxPlacers?: number;
}

/** Plain nodes, and at times one more that is larger, labelled, in the cloud or has GPUs. */
export function clusters({
  maxNodes = 4,
  maxPlacers = 2,
}: ClusterBounds = {}): Arbitrary<ClusterValue> {
  bound("maxNodes", maxNodes, 1, 1000);
  bound("maxPlacers", maxPlacers, 1, 100);
  const special = among(
    { labels: { zone: "b" } },
    { gpus: 2, labels: { gpu: "a100" } },
    { cpu: 64, memory: "64GiB" },
    { cloud: true },
    { backends: ["container"] as const },
  );
  const parts = record<{ nodes: number; special?: object } & ClusterValue>({
    nodes: between(0, maxNodes).map((it) => Math.max(1, it)),
    special: sometimes(2, special),
    cpu: among(16, 16, 32),
    memory: among("16GiB", "16GiB", "16GiB", "24GiB"),
    disk: sometimes(8, among("64GiB")),
    maxSandboxes: sometimes(8, among(2, 6)),
    placers: maxPlacers > 1 ? sometimes(3, between(2, maxPlacers)) : among(undefined),
  });
  return parts.map(({ nodes, special, ...rest }) =>
    special === undefined || nodes === 1
      ? { nodes, ...rest }
      : { ...rest, pools: [{ nodes: nodes - 1 }, { nodes: 1, ...special }] },
  );
}

export interface WorkloadBounds {
  /** Default 100. */
  readonly maxSandboxes?: number;
  /** Default `a`, `b`, `c/x` and `c/y`. */
  readonly projects?: readonly string[];
}

const defaultProjects = ["a", "b", "c/x", "c/y"];

function workloadOf(period: string, jobs: readonly JobValue[]): WorkloadValue {
  return { generator: { period, jobs: jobs as [JobValue] } };
}

/** A little of everything. */
function medleys(most: number, projects: readonly string[]): Arbitrary<WorkloadValue> {
  const maxJobs = Math.min(4, most);
  const job = record<JobValue>({
    count: among(1),
    size: between(1, Math.min(16, Math.floor(most / maxJobs))),
    lifetime: among("1m", "4m", { median: "2m", sigma: 0.7 }),
    cpu: among(4, 1, 8),
    memory: among("4GiB", "1GiB", "8GiB"),
    projects: among(...projects.map((it) => [it] as const)),
    priority: sometimes(2, among(1, 2)),
    backend: sometimes(4, among("microvm", "fncall", "vm")),
    inFlight: sometimes(2, among(1)),
    group: sometimes(2, among(1, 2, 4)),
    wholeGroups: sometimes(4, among(true)),
    disk: sometimes(6, among("10GiB")),
    gpus: sometimes(12, among(1)),
    nodeLabels: sometimes(12, among({ zone: "b" })),
    bestEffortShare: sometimes(4, among(1)),
    cloudEligibleShare: sometimes(6, among(0)),
    use: sometimes(2, among({ cpuMean: 0.6, cpuPeak: 1, memoryMean: 0.5, memoryPeak: 0.9 })),
  });
  const jobs = fc.array(job, { minLength: 1, maxLength: maxJobs, size: "max" });
  return fc.tuple(jobs, among("1s", "3m")).map(([all, period]) => workloadOf(period, all));
}

/** Projects that each want a node for every sandbox, and keep coming back for more. */
function rivalries(most: number, projects: readonly string[]): Arbitrary<WorkloadValue> {
  const maxJobs = Math.min(3, most);
  const job = record<JobValue>({
    count: among(1),
    size: upTo(Math.min(32, Math.floor(most / maxJobs))),
    priority: sometimes(6, among(1, 2)),
    inFlight: among(0.25),
    group: among(1),
    lifetime: among("110s"),
    // No policy overcommits disk, so there is a queue under any.
    disk: among("2TiB"),
  });
  const jobs = fc.array(job, { minLength: Math.min(2, most), maxLength: maxJobs, size: "max" });
  return fc.tuple(jobs, between(0, projects.length - 1)).map(([all, first]) => {
    const projectOf = (at: number): [string] => [projects[(first + at) % projects.length]!];
    return workloadOf(
      "1s",
      all.map((it, at) => ({ ...it, projects: projectOf(at) })),
    );
  });
}

/** Sandboxes that look small for long, and then all grow: any overcommit comes under pressure. */
function surges(most: number): Arbitrary<WorkloadValue> {
  const job = record<JobValue>({
    count: upTo(Math.min(60, most)),
    size: among(1),
    lifetime: among("8m"),
    cpu: among(0.25),
    memory: among("2GiB", "1GiB"),
    use: among({ memoryMean: 0.3, memoryPeak: 1 }, { memoryMean: 0.4, memoryPeak: 0.9 }),
    phases: among({ test: "2m", burstyShare: 0 }),
    priority: sometimes(2, among([0, 1, 2] as const)),
  });
  return job.map((it) => workloadOf("3m", [it]));
}

/** Many that burst often, to a fifth of their request: a ratio of 4 is safe, and so is learning. */
function crowds(most: number): Arbitrary<WorkloadValue> {
  const job = record<JobValue>({
    count: upTo(most),
    size: among(1),
    lifetime: among("10m"),
    cpu: among(0.1),
    memory: among("6GiB", "4GiB"),
    use: among({ memoryMean: 0.12, memoryPeak: 0.22 }),
    phases: among({ burstyShare: 1, bursts: 6, burstTimeShare: 0.5 }),
    images: among({ bases: 0 }),
  });
  return job.map((it) => workloadOf("4m", [it]));
}

/** Sized for the nodes of `clusters`. */
export function workloads(bounds: WorkloadBounds = {}): Arbitrary<WorkloadValue> {
  const { maxSandboxes = 100, projects = defaultProjects } = bounds;
  const most = bound("maxSandboxes", maxSandboxes, 1, 100_000);
  if (projects.length === 0) refuse("projects", "expected at least one");
  return fc.oneof(
    { arbitrary: medleys(most, projects), weight: 4 },
    { arbitrary: rivalries(most, projects), weight: 3 },
    { arbitrary: surges(most), weight: 2 },
    { arbitrary: crowds(most), weight: 3 },
  );
}

export interface FaultBounds {
  /** Default 2. */
  readonly maxCrashes?: number;
}

/** Crashes of nodes and placers, and trainers that are preempted. */
export function faults({ maxCrashes = 2 }: FaultBounds = {}): Arbitrary<FaultsValue> {
  const maxLength = bound("maxCrashes", maxCrashes, 0, 1000);
  const crash = fc
    .tuple(between(0, 240), among({ nodes: 1 }, { placers: 1 }))
    .map(([seconds, what]) => ({ at: `${seconds}s`, ...what }));
  const failures = (): Arbitrary<Block<"failures">> =>
    record({
      planned: fc.array(crash, { minLength: 1, maxLength }),
      nodeRepair: among("20s", "2m"),
    });
  const trainers = record<Block<"trainers">>({
    preemptEvery: among("5m"),
    awayFor: among("1m"),
    onPreempt: among("pause", "keep"),
  });
  return record<FaultsValue>({
    failures: maxLength > 0 ? sometimes(3, failures()) : among(undefined),
    trainers: sometimes(5, trainers),
  });
}

export interface ScenarioParts {
  readonly cluster?: Arbitrary<ClusterValue>;
  readonly workload?: Arbitrary<WorkloadValue>;
  readonly faults?: Arbitrary<FaultsValue>;
}

/** Whole scenarios. They add a seed, quotas and a queue timeout, and choose no policy. */
export function scenarios(parts: ScenarioParts = {}): Arbitrary<ScenarioValue> {
  const quotas = among(
    { a: { sandboxes: 1 }, b: { sandboxes: 2 } },
    { c: { memory: "12GiB" }, "c/x": { cpu: 16 } },
  );
  const all = record<ScenarioValue & { faults: FaultsValue }>({
    faults: parts.faults ?? faults(),
    cluster: parts.cluster ?? clusters(),
    workload: parts.workload ?? workloads(),
    policy: record({ projects: sometimes(3, quotas), queueTimeout: sometimes(5, among("2m")) }),
    // Another seed is no smaller, and would only use up the shrinker's tries.
    seed: fc.noShrink(between(1, 9999)),
  });
  return all.map(({ faults, seed, ...rest }) => ({ seed, ...rest, ...faults }));
}
