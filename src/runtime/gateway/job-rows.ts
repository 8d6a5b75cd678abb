/** Jobs in the store. Each change is a compare and swap, so any number of gateways may make them. */
import type { JobLease } from "../../core/job-lease.ts";
import type { Store, Tables } from "./tables.ts";

export interface JobId {
  readonly project: string;
  readonly name: string;
}

export interface JobOrder {
  readonly action: "pause" | "resume" | "stop" | "expire";
  readonly revision: number;
  readonly atMs: number;
  /** Where it was given. */
  readonly gateway: number;
  /** The nodes that still lack it. Null until each has been asked once. */
  readonly awaited: readonly number[] | null;
}

export interface JobRow extends JobId {
  readonly stage: Tables["jobs"]["stage"];
  /** Whether a pause was asked for. A renewal does not end that one. */
  readonly isPaused: boolean;
  readonly holder: string | null;
  readonly lease: JobLease | null;
  readonly revision: number;
  /** The last pause or resume, and the last removal, until every edge has them. */
  readonly orders: { readonly steering?: JobOrder; readonly ending?: JobOrder };
}

export function nameOf({ project, name }: JobId): string {
  return JSON.stringify([project, name]);
}

const blank = {
  stage: "held",
  isPaused: false,
  holder: null,
  lease: null,
  revision: 0,
  orders: {},
} as const;

function rowOf(stored: Tables["jobs"]): JobRow {
  const { project, name, stage, holder, revision } = stored;
  return {
    ...{ project, name, stage, isPaused: stored.is_paused === 1, holder, revision },
    lease: JSON.parse(stored.lease ?? "null") as JobLease | null,
    orders: JSON.parse(stored.orders ?? "{}") as JobRow["orders"],
  };
}

export class JobRows {
  private readonly sql: Store;

  constructor(sql: Store) {
    this.sql = sql;
  }

  async find(id: JobId): Promise<JobRow | undefined> {
    const stored = await this.read(id);
    return stored && rowOf(stored);
  }

  async of(project: string): Promise<JobRow[]> {
    const own = this.sql.selectFrom("jobs").selectAll().where("project", "=", project);
    return (await own.execute()).map(rowOf);
  }

  async leased(): Promise<JobRow[]> {
    const leased = this.sql.selectFrom("jobs").selectAll().where("lease", "is not", null);
    return (await leased.execute()).map(rowOf);
  }

  async withOrders(): Promise<JobRow[]> {
    const busy = this.sql.selectFrom("jobs").selectAll().where("orders", "is not", null);
    return (await busy.execute()).map(rowOf);
  }

  async unleasedBefore(atMs: number): Promise<JobRow[]> {
    const unleased = this.sql.selectFrom("jobs").selectAll().where("lease", "is", null);
    return (await unleased.where("changed_at_ms", "<", atMs).execute()).map(rowOf);
  }

  /** Unless it has changed since. */
  async forget({ project, name }: JobId, beforeMs: number): Promise<void> {
    const own = this.sql.deleteFrom("jobs").where("project", "=", project).where("name", "=", name);
    await own.where("changed_at_ms", "<", beforeMs).where("orders", "is", null).execute();
  }

  /** `change` may be called again, and may refuse by throwing. */
  async change(
    { project, name }: JobId,
    change: (row: JobRow) => JobRow,
  ): Promise<Record<"before" | "after", JobRow>> {
    for (;;) {
      const stored = await this.read({ project, name });
      const before: JobRow = stored ? rowOf(stored) : { project, name, ...blank };
      const after = change(before);
      if (stored !== undefined && after === before) return { before, after };
      const { stage, isPaused, holder, lease, revision } = after;
      const orders = Object.keys(after.orders).length > 0 ? JSON.stringify(after.orders) : null;
      const version = stored?.version ?? 0;
      const changing = {
        ...{ stage, is_paused: Number(isPaused), holder, lease: lease && JSON.stringify(lease) },
        ...{ revision, orders, version: version + 1, changed_at_ms: Date.now() },
      };
      const { numInsertedOrUpdatedRows } = await this.sql
        .insertInto("jobs")
        .values({ project, name, ...changing })
        .onConflict((it) =>
          it.columns(["project", "name"]).doUpdateSet(changing).where("jobs.version", "=", version),
        )
        .executeTakeFirstOrThrow();
      if (numInsertedOrUpdatedRows === 1n) return { before, after };
    }
  }

  private read({ project, name }: JobId): Promise<Tables["jobs"] | undefined> {
    const own = this.sql.selectFrom("jobs").selectAll().where("project", "=", project);
    return own.where("name", "=", name).executeTakeFirst();
  }
}
