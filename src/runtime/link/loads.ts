/** What runs where, summed by job, so that watching a cluster moves nothing for each sandbox. */
import * as Schema from "effect/Schema";
import { Outcome } from "../../core/model.ts";
import type { Report } from "../../core/protocol.ts";
import type { NodeLoad } from "../../sdk/api/nodes.ts";

const { Struct, String: Text, Number: Real } = Schema;

const OutcomeCounts = Schema.partial(Schema.Record({ key: Outcome, value: Real }));

/** How far back outcomes are counted. */
export const outcomeWindowMs = 3_600_000;

export const JobLoad = Struct({
  project: Text,
  /** Null stands for the jobs that there were too many to name. */
  job: Schema.NullOr(Text),
  ...{ running: Real, paused: Real, queued: Real },
  ...{ cpuRequested: Real, memoryRequestedMiB: Real, cpuUsed: Real, memoryUsedMiB: Real },
  sandboxes: OutcomeCounts,
  commands: OutcomeCounts,
});
export type JobLoad = typeof JobLoad.Type;

type Counts = Partial<Record<Outcome, number>>;
type Amount = Exclude<keyof JobLoad, "project" | "job" | "sandboxes" | "commands">;
export type JobTally = Pick<JobLoad, "project" | "job"> &
  Record<Amount, number> & { readonly sandboxes: Counts; readonly commands: Counts };

export function emptyTally(project: string, job: string | null): JobTally {
  // Written out, as a spread would make each of them slow to read.
  // prettier-ignore
  return {
    project, job, running: 0, paused: 0, queued: 0,
    cpuRequested: 0, memoryRequestedMiB: 0, cpuUsed: 0, memoryUsedMiB: 0,
    sandboxes: {}, commands: {},
  };
}

export function addCount(counts: Counts, outcome: Outcome, count: number): void {
  counts[outcome] = (counts[outcome] ?? 0) + count;
}

export function addLoad(tally: JobTally, load: JobLoad): JobTally {
  tally.running += load.running;
  tally.paused += load.paused;
  tally.queued += load.queued;
  tally.cpuRequested += load.cpuRequested;
  tally.memoryRequestedMiB += load.memoryRequestedMiB;
  tally.cpuUsed += load.cpuUsed;
  tally.memoryUsedMiB += load.memoryUsedMiB;
  for (const kind of ["sandboxes", "commands"] as const) {
    for (const outcome in load[kind]) {
      addCount(tally[kind], outcome as Outcome, load[kind][outcome as Outcome]!);
    }
  }
  return tally;
}

function sizeOf({ running, paused, queued }: JobLoad): number {
  return running + paused + queued;
}

function endsOf({ sandboxes }: JobLoad): number {
  return Object.values(sandboxes).reduce<number>((sum, it) => sum + (it ?? 0), 0);
}

function compareNames(a: JobLoad, b: JobLoad): number {
  const [left, right] =
    a.project === b.project ? [a.job ?? "", b.job ?? ""] : [a.project, b.project];
  return left < right ? -1 : Number(left > right);
}

/** The largest first. Ties go by name, so that all edges leave out the same. */
export function byLargest(a: JobLoad, b: JobLoad): number {
  return sizeOf(b) - sizeOf(a) || (sizeOf(a) === 0 && endsOf(b) - endsOf(a)) || compareNames(a, b);
}

export class JobTallies {
  size = 0;
  private readonly projects = new Map<string, Map<string | null, JobTally>>();
  private readonly maxJobs: number;

  /** Later jobs than `maxJobs` are summed in one row for their project. */
  constructor(maxJobs = Infinity) {
    this.maxJobs = maxJobs;
  }

  of(project: string, job: string | null): JobTally {
    let jobs = this.projects.get(project);
    if (jobs === undefined) this.projects.set(project, (jobs = new Map<string | null, JobTally>()));
    const known = jobs.get(job);
    if (known !== undefined) return known;
    if (job !== null && this.size >= this.maxJobs) return this.of(project, null);
    const tally = emptyTally(project, job);
    jobs.set(job, tally);
    this.size++;
    return tally;
  }

  addAll(loads: Iterable<JobLoad>): this {
    for (const load of loads) addLoad(this.of(load.project, load.job), load);
    return this;
  }

  /** A null project stands for all. */
  list(project: string | null = null): JobLoad[] {
    const projects = project === null ? [...this.projects.values()] : [this.projects.get(project)];
    return projects.flatMap((jobs) => [...(jobs?.values() ?? [])]);
  }

  /** The same sums, with only the largest jobs named. */
  largest(count: number): JobLoad[] {
    if (this.size <= count) return this.list();
    return new JobTallies(count).addAll(this.list().sort(byLargest)).list();
  }
}

export function loadOf(report: Report): NodeLoad {
  const { spec } = report;
  return {
    cloud: spec.cloud,
    capacity: { cpu: spec.cpuMilli / 1000, memoryMiB: spec.memoryMiB },
    requested: { cpu: report.cpuRequestedMilli / 1000, memoryMiB: report.memoryRequestedMiB },
    used: { cpu: report.cpuUsedMilli / 1000, memoryMiB: report.memoryUsedMiB },
    sandboxes: report.sandboxes,
    isAdmitting: report.openSlots > 0,
    isDraining: report.closure === "draining",
  };
}
