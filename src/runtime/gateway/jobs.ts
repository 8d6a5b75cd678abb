/** Jobs and their leases. A job needs no row until it is paused or has a lease. */
import { type JobLease, type LeaseOrder, orderForLease } from "../../core/job-lease.ts";
import type { JobChange, JobInfo, LeaseRequest } from "../../sdk/api/jobs.ts";
import { fieldProblem, hasCode, messageOf, problem, quoted, type Warn } from "../problem.ts";
import { ignore } from "../promises.ts";
import type { Cluster } from "./cluster/cluster.ts";
import { JobOrders, type OrderParts } from "./job-orders.ts";
import { type JobId, type JobRow, JobRows, nameOf } from "./job-rows.ts";
import type { Store } from "./tables.ts";

type Counts = JobInfo["sandboxes"];

// Several looks at the leases.
const outageMs = 3000;
const defaultLeaseMs = 60_000;
const defaultReclaimAfterMs = 6 * 3_600_000;

export interface JobParts extends Pick<OrderParts, "edges" | "endRollouts"> {
  readonly sql: Store;
  readonly cluster: Pick<Cluster, "gateways" | "archive" | "outage">;
  readonly warn: Warn;
}

function infoOf(id: JobId, row: JobRow | undefined, counts: Counts | undefined): JobInfo {
  const sandboxes = { running: counts?.running ?? 0, paused: counts?.paused ?? 0 };
  const { stage = "held", isPaused = false, lease = null } = row ?? {};
  const state = stage !== "held" ? stage : isPaused ? "paused" : "running";
  return { name: id.name, project: id.project, state, lease, sandboxes };
}

function hasEnded({ stage }: JobRow): boolean {
  return stage === "reclaimed" || stage === "removed";
}

/** Until each edge has been asked once. */
function isEnding(row: JobRow | undefined): row is JobRow {
  return row?.orders.ending?.awaited === null;
}

function renewed(row: JobRow): JobRow {
  const { lease } = row;
  return { ...row, stage: "held", lease: lease && { ...lease, renewedAtMs: Date.now() } };
}

export class Jobs {
  private readonly parts: JobParts;
  private readonly rows: JobRows;
  private readonly orders: JobOrders;
  private listeningSinceMs = 0;
  private watchedAtMs = -Infinity;
  /** When each lapsed job's idle sandboxes were last paused, by `nameOf`. */
  private readonly idledAtMs = new Map<string, number>();

  constructor(parts: JobParts) {
    this.parts = parts;
    this.rows = new JobRows(parts.sql);
    this.orders = new JobOrders({ ...parts, rows: this.rows, gateways: parts.cluster.gateways });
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
    // Or else the new trainer's keys could stand for sandboxes that are about to go.
    const found = await this.rows.find(id);
    if (isEnding(found)) await this.orders.deliver(found, "ending").catch(ignore);
    const lease: JobLease = { leaseMs, reclaimAfterMs, renewedAtMs: Date.now() };
    const { after } = await this.rows.change(id, (row) => {
      if (row.orders.ending?.awaited === null) {
        throw problem("unavailable", "the job's sandboxes are still being removed");
      }
      return this.orders.add({ ...row, stage: "held", isPaused: false, holder, lease }, "resume");
    });
    this.inBackground(id, this.orders.deliver(after, "steering"));
    return this.inspect(id);
  }

  async renew(id: JobId, holder: string): Promise<void> {
    const { before, after } = await this.rows.change(id, (row) => {
      if (row.holder === holder) {
        const isLate = row.stage === "lapsed" && !row.isPaused;
        return isLate ? this.orders.add(renewed(row), "resume") : renewed(row);
      }
      const job = `the job ${quoted(id.name)}`;
      if (row.holder !== null)
        throw fieldProblem("holder", `another trainer has taken ${job}`, "conflict");
      throw problem(
        "conflict",
        `${job} ${hasEnded(row) ? `has been ${row.stage}` : "has no lease"}`,
      );
    });
    if (after.revision === before.revision) return;
    this.inBackground(id, this.orders.deliver(after, "steering"));
  }

  /** A resume also renews the lease, or the job would be paused again at once. */
  async change(id: JobId, action: "pause" | "resume"): Promise<JobChange> {
    await this.inspect(id);
    const { after } = await this.rows.change(id, (row) => {
      const held = action === "resume" || row.lease === null ? renewed(row) : row;
      return this.orders.add({ ...held, isPaused: action === "pause" }, action);
    });
    const { unchanged, away } = await this.orders.deliver(after, "steering");
    const selector = { labels: [], job: id.name };
    const wanted = { project: id.project, selector, includesEnded: false, after: null };
    const waiting = await this.parts.edges.list({ ...wanted, limit: Infinity }, away);
    const reason = "its node is out of reach, and is told when it is back";
    const all = [...unchanged, ...waiting.map(({ id: sandbox }) => ({ sandbox, reason }))];
    return { ...(await this.inspect(id)), unchanged: all };
  }

  async remove(id: JobId): Promise<JobInfo> {
    await this.inspect(id);
    const { after } = await this.rows.change(id, (row) => this.ended(row, "removed"));
    await this.orders.deliver(after, "ending");
    return this.inspect(id);
  }

  /** Call it often, from when renewals can be heard. Only the eldest gateway does anything. */
  async keepUp(): Promise<void> {
    const { cluster } = this.parts;
    const lastMs = this.watchedAtMs;
    this.watchedAtMs = -Infinity;
    if (!cluster.gateways.isEldest || cluster.outage !== null) return;
    const leased = await this.rows.leased();
    const atMs = Date.now();
    // After a start, an outage or a standstill, renewals may yet be on their way.
    if (atMs - lastMs > outageMs) this.listeningSinceMs = atMs;
    for (const row of leased) await this.watchLease(row, atMs);
    const names = new Set(leased.map(nameOf));
    for (const name of this.idledAtMs.keys()) if (!names.has(name)) this.idledAtMs.delete(name);
    for (const row of await this.rows.withOrders()) {
      for (const kind of this.orders.untended(row)) {
        this.inBackground(row, this.orders.deliver(row, kind));
      }
    }
    this.watchedAtMs = atMs;
  }

  async forgetOld(beforeMs: number): Promise<void> {
    for (const row of await this.rows.unleasedBefore(beforeMs)) {
      if (!(await this.count(row.project)).has(row.name)) await this.rows.forget(row, beforeMs);
    }
  }

  private async watchLease(read: JobRow, atMs: number): Promise<void> {
    const { listeningSinceMs, idledAtMs } = this;
    const judge = ({ stage, revision, lease }: JobRow): LeaseOrder | null => {
      const lastMs = Math.max(revision, idledAtMs.get(nameOf(read)) ?? 0);
      const pausedAtMs = stage === "lapsed" ? lastMs : null;
      return lease && orderForLease(lease, { listeningSinceMs, pausedAtMs }, atMs);
    };
    const order = judge(read);
    if (order === null) return;
    if (order === "pause-idle") {
      idledAtMs.set(nameOf(read), atMs);
      if (read.orders.steering?.awaited === null) return;
      return this.inBackground(read, this.orders.pauseIdle(read));
    }
    // A renewal may have come since the row was read.
    await this.rows.change(read, (row) => {
      if (judge(row) !== order) return row;
      if (order === "reclaim") return this.ended(row, "reclaimed");
      return this.orders.add({ ...row, stage: "lapsed" }, "pause");
    });
  }

  private ended(row: JobRow, stage: "reclaimed" | "removed"): JobRow {
    const emptied = { ...row, stage, isPaused: false, holder: null, lease: null };
    return this.orders.add(emptied, stage === "removed" ? "stop" : "expire");
  }

  /** Those on a node that is out of reach count as running. */
  private async count(project: string): Promise<Map<string, Counts>> {
    const { edges, cluster } = this.parts;
    const countOn = (node: number): Promise<readonly (Counts & { readonly job: string })[]> =>
      edges
        .lineTo(node)
        .ask("countJobs", { project })
        .catch(async (error: unknown) => {
          if (!hasCode(error, "unavailable")) throw error;
          const stored = await cluster.archive.countJobs(node, project);
          return stored.map(({ job, count }) => ({ job, running: count, paused: 0 }));
        });
    const counts = new Map<string, Counts>();
    const answers = await Promise.all(edges.serving().map(countOn));
    for (const { job, running, paused } of answers.flat()) {
      const sum = counts.get(job) ?? { running: 0, paused: 0 };
      counts.set(job, { running: sum.running + running, paused: sum.paused + paused });
    }
    return counts;
  }

  /** An order that fails is taken up again. */
  private inBackground({ name }: JobId, work: Promise<unknown>): void {
    work.catch((error) => {
      if (hasCode(error, "unavailable")) return;
      this.parts.warn(`cannot steer the job ${quoted(name)}: ${messageOf(error)}`);
    });
  }
}
