/** Jobs and their leases. A job needs no row until it is paused or has a lease. */
import { type JobLease, orderForLease } from "../../core/job-lease.ts";
import type { JobChange, JobInfo, LeaseRequest } from "../../sdk/api/jobs.ts";
import { fieldProblem, messageOf, problem, quoted, type Warn } from "../problem.ts";
import type { Edges } from "./edges.ts";
import { type JobId, type JobRow, JobRows, nameOf } from "./job-rows.ts";
import type { Store } from "./tables.ts";

type Steering = "pause" | "pause-idle" | "resume";
type Counts = JobInfo["sandboxes"];

const outageMs = 5000;
const defaultLeaseMs = 60_000;
const defaultReclaimAfterMs = 6 * 3_600_000;

export interface JobParts {
  readonly sql: Store;
  readonly edges: Edges;
  /** Gives up the job's rollouts that have yet to start. Its result waits for all their records. */
  readonly endRollouts: (job: JobId) => () => Promise<unknown>;
  readonly warn: Warn;
}

function infoOf(id: JobId, row: JobRow | undefined, counts: Counts | undefined): JobInfo {
  const sandboxes = { running: counts?.running ?? 0, paused: counts?.paused ?? 0 };
  const { stage = "held", isPaused = false, lease = null } = row ?? {};
  const state = stage !== "held" && stage !== "resuming" ? stage : isPaused ? "paused" : "running";
  return { name: id.name, project: id.project, state, lease, sandboxes };
}

function hasEnded(row: JobRow): row is JobRow & { readonly stage: "reclaimed" | "removed" } {
  return row.stage === "reclaimed" || row.stage === "removed";
}

/** The lease stays until the sandboxes are gone, so that a removal is taken up after a crash. */
function isEnding(row: JobRow): boolean {
  return hasEnded(row) && row.lease !== null;
}

function isResumeDue(row: JobRow | undefined): boolean {
  return row?.stage === "resuming" && !row.isPaused;
}

function renewed(row: JobRow): JobRow {
  const { lease } = row;
  if (isEnding(row)) return row;
  const isResuming = row.stage === "resuming" || (row.stage === "lapsed" && !row.isPaused);
  const stage = isResuming ? "resuming" : "held";
  return { ...row, stage, lease: lease && { ...lease, renewedAtMs: Date.now() } };
}

export class Jobs {
  private readonly parts: JobParts;
  private readonly rows: JobRows;
  private listeningSinceMs = 0;
  private watchedAtMs = -Infinity;
  /** These three are by `nameOf`. */
  private readonly pausedAtMs = new Map<string, number>();
  private readonly steerings = new Map<string, object>();
  private readonly removals = new Map<string, Promise<unknown>>();

  constructor(parts: JobParts) {
    this.parts = parts;
    this.rows = new JobRows(parts.sql);
  }

  async list(project: string): Promise<JobInfo[]> {
    const counts = await this.count(project);
    const rows = new Map((await this.rows.of(project)).map((it) => [it.name, it]));
    const names = [...new Set([...rows.keys(), ...counts.keys()])].sort();
    return names.map((name) => infoOf({ project, name }, rows.get(name), counts.get(name)));
  }

  async inspect(id: JobId): Promise<JobInfo> {
    const [row, counts] = [await this.rows.find(id), (await this.count(id.project)).get(id.name)];
    if (row !== undefined || counts !== undefined) return infoOf(id, row, counts);
    throw problem("not-found", `there is no job ${quoted(id.name)}`);
  }

  /** For a job that must be found by its name before any of its sandboxes runs. */
  async ensure(id: JobId): Promise<void> {
    await this.rows.change(id, (row) => (hasEnded(row) ? renewed(row) : row));
  }

  /** It does not wait for the resumes, as each request waits for its own. */
  async lease(id: JobId, request: LeaseRequest): Promise<JobInfo> {
    const { holder, leaseMs = defaultLeaseMs, reclaimAfterMs = defaultReclaimAfterMs } = request;
    // Or else what the new trainer makes could go with the old one's.
    await this.removals.get(nameOf(id));
    const lease: JobLease = { leaseMs, reclaimAfterMs, renewedAtMs: Date.now() };
    await this.rows.change(id, (row) => {
      if (isEnding(row))
        throw problem("unavailable", "the job's sandboxes are still being removed");
      return { ...row, stage: "resuming", isPaused: false, holder, lease };
    });
    this.inBackground(id, this.resume(id));
    return this.inspect(id);
  }

  async renew(id: JobId, holder: string): Promise<void> {
    const { before } = await this.rows.change(id, (row) => {
      if (row.holder === holder) return renewed(row);
      const job = `the job ${quoted(id.name)}`;
      if (row.holder !== null)
        throw fieldProblem("holder", `another trainer has taken ${job}`, "conflict");
      throw problem(
        "conflict",
        `${job} ${hasEnded(row) ? `has been ${row.stage}` : "has no lease"}`,
      );
    });
    if (before.stage === "lapsed" && !before.isPaused) this.inBackground(id, this.resume(id));
  }

  /** A resume also renews the lease, or the job would be paused again at once. */
  async change(id: JobId, action: "pause" | "resume"): Promise<JobChange> {
    await this.inspect(id);
    await this.rows.change(id, (row) => ({
      ...(action === "resume" || row.lease === null ? renewed(row) : row),
      isPaused: action === "pause",
    }));
    const unchanged = await (action === "resume" ? this.resume(id) : this.steer(id, action));
    return { ...(await this.inspect(id)), unchanged };
  }

  async remove(id: JobId): Promise<JobInfo> {
    await this.inspect(id);
    await this.end(id, "removed", () => true);
    return this.inspect(id);
  }

  /** Call it often, from when renewals can be heard. */
  async watchLeases(): Promise<void> {
    // After a start, or a time in which the daemon stood still, renewals may yet be on their way.
    if (Date.now() - this.watchedAtMs > outageMs) this.listeningSinceMs = Date.now();
    this.watchedAtMs = Date.now();
    const { listeningSinceMs } = this;
    const watch = (row: JobRow): ReturnType<typeof orderForLease> => {
      const pausedAtMs = row.stage === "lapsed" ? (this.pausedAtMs.get(nameOf(row)) ?? null) : null;
      return row.lease && orderForLease(row.lease, { listeningSinceMs, pausedAtMs }, Date.now());
    };
    for (const id of await this.rows.leased()) {
      if (this.removals.has(nameOf(id))) continue;
      if (hasEnded(id)) {
        this.inBackground(id, this.end(id, id.stage, isEnding));
        continue;
      }
      const order = watch(id);
      if (order === null) {
        if (isResumeDue(id)) this.inBackground(id, this.resumeIfDue(id));
        continue;
      }
      if (order === "reclaim") {
        this.inBackground(
          id,
          this.end(id, "reclaimed", (row) => watch(row) === order),
        );
        continue;
      }
      // A renewal may have come since the row was read.
      const lapse = (row: JobRow): JobRow =>
        watch(row) === order ? { ...row, stage: "lapsed" } : row;
      const { before, after } = await this.rows.change(id, lapse);
      if (after === before) continue;
      this.pausedAtMs.set(nameOf(id), Date.now());
      if (order === "pause" || !this.steerings.has(nameOf(id)))
        this.inBackground(id, this.steer(id, order));
    }
  }

  async forgetOld(beforeMs: number): Promise<void> {
    for (const row of await this.rows.unleasedBefore(beforeMs)) {
      if (!(await this.count(row.project)).has(row.name)) await this.rows.forget(row, beforeMs);
    }
  }

  private end(
    id: JobId,
    stage: "reclaimed" | "removed",
    isDue: (row: JobRow) => boolean,
  ): Promise<void> {
    const name = nameOf(id);
    const removal = (async (): Promise<void> => {
      await this.removals.get(name);
      const begin = (row: JobRow): JobRow => (isDue(row) ? { ...row, stage, holder: null } : row);
      const { before, after } = await this.rows.change(id, begin);
      if (after === before) return;
      const untilRecorded = this.parts.endRollouts(id);
      const action = stage === "removed" ? "stop" : "expire";
      await this.parts.edges.removeMany(id.project, { labels: [], job: id.name }, action);
      await untilRecorded();
      await this.rows.change(id, (row) => ({ ...row, stage, isPaused: false, lease: null }));
      this.pausedAtMs.delete(name);
    })();
    const settled: Promise<unknown> = removal
      .catch(() => undefined)
      .then(() => this.removals.get(name) === settled && this.removals.delete(name));
    this.removals.set(name, settled);
    return removal;
  }

  private async resume(id: JobId): Promise<JobChange["unchanged"]> {
    const unchanged = await this.steer(id, "resume");
    await this.rows.change(id, (row) =>
      row.stage === "resuming" ? { ...row, stage: "held" } : row,
    );
    return unchanged;
  }

  /** After a crash. A trainer that only waits would never wake them. */
  private async resumeIfDue(id: JobId): Promise<void> {
    if (isResumeDue(await this.rows.find(id)) && !this.steerings.has(nameOf(id)))
      await this.resume(id);
  }

  /** Workers pause first and resume last, or their requests would wake the others. */
  private async steer(id: JobId, action: Steering): Promise<JobChange["unchanged"]> {
    const [name, own] = [nameOf(id), {}];
    this.steerings.set(name, own);
    const unchanged: JobChange["unchanged"][number][] = [];
    try {
      for (const workers of action === "resume" ? [false, true] : [true, false]) {
        const request = { project: id.project, job: id.name, action, workers };
        unchanged.push(
          ...(await this.parts.edges.askAll((it) => it.ask("steerJob", request))).flat(),
        );
        if (this.steerings.get(name) !== own) break;
      }
      return unchanged;
    } finally {
      if (this.steerings.get(name) === own) this.steerings.delete(name);
    }
  }

  private async count(project: string): Promise<Map<string, Counts>> {
    const counts = new Map<string, Counts>();
    const answers = await this.parts.edges.askAll((it) => it.ask("countJobs", { project }));
    for (const { job, running, paused } of answers.flat()) {
      const sum = counts.get(job) ?? { running: 0, paused: 0 };
      counts.set(job, { running: sum.running + running, paused: sum.paused + paused });
    }
    return counts;
  }

  private inBackground({ name }: JobId, work: Promise<unknown>): void {
    work.catch((error) =>
      this.parts.warn(`cannot steer the job ${quoted(name)}: ${messageOf(error)}`),
    );
  }
}
