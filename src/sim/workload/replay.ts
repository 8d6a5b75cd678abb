/** Submits a trace's rows as they are: an open loop, in which no arrival waits for an end. */
import { hashText } from "../../core/support/random.ts";
import type { Scenario } from "../scenario/load.ts";
import type { TraceRow } from "../trace/row.ts";
import { Job, type Rollout, type Sink } from "./rollout.ts";
import { RowReader } from "./rows.ts";

// Past this many, jobs with nothing open are closed, so that memory does not follow the trace.
const jobsKept = 100_000;

export class Replay {
  private readonly sink: Sink;
  private readonly reader: RowReader;
  private readonly jobs = new Map<string, Job>();
  private sweepAtSize = jobsKept;
  private lastJob: Job | null = null;
  private rows = 0;

  constructor(scenario: Scenario, sink: Sink) {
    this.sink = sink;
    this.reader = new RowReader(scenario);
  }

  /** The rows of one request: one, or a group. */
  submit(rows: readonly TraceRow[]): void {
    this.sink.submit(rows.map((row) => this.rolloutOf(row)));
  }

  closeJobs(): void {
    for (const [key, job] of this.jobs) {
      if (job.open > 0 || job.isAway) continue;
      this.jobs.delete(key);
      this.sink.closeJob(job);
    }
    this.lastJob = null;
    this.sweepAtSize = Math.max(jobsKept, 2 * this.jobs.size);
  }

  private rolloutOf(row: TraceRow): Rollout {
    const job = this.jobOf(row.job ?? "", row.project ?? "default");
    const rollout = this.sink.newRollout(job);
    rollout.spec = this.reader.specOf(row, job.name);
    rollout.stream = this.rows++;
    this.reader.write(rollout, row);
    return rollout;
  }

  private jobOf(name: string, project: string): Job {
    if (this.lastJob?.name === name && this.lastJob.project === project) return this.lastJob;
    if (this.jobs.size >= this.sweepAtSize) this.closeJobs();
    const key = `${project.length} ${project}${name}`;
    let job = this.jobs.get(key);
    if (job === undefined) this.jobs.set(key, (job = new Job(name, project, hashText(key))));
    return (this.lastJob = job);
  }
}

/** Splits rows of one arrival time into requests, in the order of their first rows. */
function requestsAtOnce(rows: readonly TraceRow[]): TraceRow[][] {
  const requests: TraceRow[][] = [];
  const groups = new Map<string, TraceRow[]>();
  for (const row of rows) {
    const key =
      row.group === undefined ? undefined : JSON.stringify([row.project, row.job, row.group]);
    const group = key === undefined ? undefined : groups.get(key);
    if (group === undefined) requests.push([row]);
    else group.push(row);
    if (key !== undefined && group === undefined) groups.set(key, requests.at(-1)!);
  }
  return requests;
}

/** Batches of requests. From a group's first row, rows are held until their arrival time passes. */
export async function* requestsOf(
  batches: AsyncIterable<readonly TraceRow[]>,
): AsyncIterable<readonly (readonly TraceRow[])[]> {
  let held: TraceRow[] = [];
  for await (const rows of batches) {
    const requests: TraceRow[][] = [];
    for (const row of rows) {
      if (held.length > 0 && row.arrivalSeconds > held[0]!.arrivalSeconds) {
        for (const request of requestsAtOnce(held)) requests.push(request);
        held = [];
      }
      if (held.length > 0 || row.group !== undefined) held.push(row);
      else requests.push([row]);
    }
    yield requests;
  }
  yield requestsAtOnce(held);
}
