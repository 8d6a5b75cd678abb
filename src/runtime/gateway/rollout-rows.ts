/** Hosted rollouts in the store. */
import { type RawBuilder, sql as raw, type UpdateQueryBuilder, type UpdateResult } from "kysely";
import { randomBytes } from "node:crypto";
import type { CommandEnd } from "../../sdk/api/commands.ts";
import type { RolloutInfo, RolloutList, RolloutSummary } from "../../sdk/api/jobs.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { Retention } from "../config.ts";
import type { JobId } from "./job-rows.ts";
import type { Store, Tables } from "./tables.ts";

export type RolloutRow = Tables["rollouts"];
export type RolloutResult = Pick<RolloutInfo, "stdout" | "stderr" | "sandboxes">;

const summaryColumns = ["name", "job", "worker", "created_at_ms", "ending"] as const;

function summaryOf(row: Pick<RolloutRow, (typeof summaryColumns)[number]>): RolloutSummary {
  const { name, job, worker, created_at_ms: createdAtMs, ending } = row;
  const state = ending !== null ? "ended" : worker === null ? "starting" : "running";
  const end = JSON.parse(ending ?? "null") as CommandEnd | null;
  return { name, job, state, worker, createdAtMs, end };
}

export function infoOf(row: RolloutRow): RolloutInfo {
  const result = JSON.parse(row.result ?? "null") as RolloutResult | null;
  return { ...summaryOf(row), stdout: null, stderr: null, sandboxes: null, ...result };
}

function isUnfinishedIn({ project, name }: JobId, untilMs: number): RawBuilder<boolean> {
  return raw`project = ${project} and job = ${name} and ending is null and created_at_ms <= ${untilMs}`;
}

export class RolloutRows {
  private readonly sql: Store;

  constructor(sql: Store) {
    this.sql = sql;
  }

  /** Gives the row of that name, whoever made it. */
  async add(job: JobId, name: string, fingerprint: string, owner: number): Promise<RolloutRow> {
    const id = `ro-${randomBytes(8).toString("hex")}`;
    await this.sql
      .insertInto("rollouts")
      .values({
        id,
        project: job.project,
        job: job.name,
        name,
        fingerprint,
        owner,
        created_at_ms: Date.now(),
      })
      .onConflict((it) => it.doNothing())
      .execute();
    return (await this.find(job, name)) ?? this.add(job, name, fingerprint, owner);
  }

  find(job: JobId, name: string): Promise<RolloutRow | undefined> {
    const own = this.sql.selectFrom("rollouts").selectAll().where("project", "=", job.project);
    return own.where("job", "=", job.name).where("name", "=", name).executeTakeFirst();
  }

  /** In the order of their names. */
  async list(job: JobId, after = ""): Promise<RolloutList> {
    const rows = await this.sql
      .selectFrom("rollouts")
      .select(summaryColumns)
      .where("project", "=", job.project)
      .where("job", "=", job.name)
      .where("name", ">", after)
      .orderBy("name")
      .limit(limits.rolloutsPerPage)
      .execute();
    return { rollouts: rows.map(summaryOf), next: rows[limits.rolloutsPerPage - 1]?.name ?? null };
  }

  get(id: string): Promise<RolloutRow | undefined> {
    return this.sql.selectFrom("rollouts").selectAll().where("id", "=", id).executeTakeFirst();
  }

  async unfinishedWorkers(job: JobId, untilMs: number): Promise<(string | null)[]> {
    const unfinished = this.sql.selectFrom("rollouts").where(isUnfinishedIn(job, untilMs));
    return (await unfinished.select("worker").execute()).map(({ worker }) => worker);
  }

  async ownedBy(gateway: number): Promise<string[]> {
    const own = this.sql.selectFrom("rollouts").select("id").where("owner", "=", gateway);
    return (await own.execute()).map(({ id }) => id);
  }

  async take(id: string, owner: number): Promise<void> {
    const own = this.sql.updateTable("rollouts").where("id", "=", id);
    await own.where("worker", "is", null).set({ owner }).execute();
  }

  /** Those of all gateways but the living. */
  async takeAll(owner: number, living: readonly number[]): Promise<void> {
    const owned = this.sql.updateTable("rollouts").where("owner", "is not", null);
    await owned
      .where("owner", "not in", [owner, ...living])
      .set({ owner })
      .execute();
  }

  async disown(id: string): Promise<void> {
    await this.sql.updateTable("rollouts").set({ owner: null }).where("id", "=", id).execute();
  }

  /** Unless it has begun, or has another owner. */
  async abandon(id: string, owner: number): Promise<void> {
    const own = this.close("abandoned").where("id", "=", id).where("owner", "=", owner);
    await own.where("worker", "is", null).execute();
  }

  async cancel(id: string): Promise<void> {
    await this.close("cancelled").where("id", "=", id).where("ending", "is", null).execute();
  }

  async cancelAll(job: JobId, untilMs: number, which: "starting" | "unfinished"): Promise<void> {
    const all = this.close("cancelled").where(isUnfinishedIn(job, untilMs));
    await (which === "starting" ? all.where("worker", "is", null) : all).execute();
  }

  /** Those that have yet to end. */
  cancelled(): Promise<Pick<RolloutRow, "id" | "worker">[]> {
    const closed = this.sql.selectFrom("rollouts").where("fate", "is not", null);
    const unfinished = closed.where("ending", "is", null);
    return unfinished.where("fate", "=", "cancelled").select(["id", "worker"]).execute();
  }

  async setWorker(id: string, worker: string): Promise<void> {
    await this.sql.updateTable("rollouts").set({ worker }).where("id", "=", id).execute();
  }

  async finish(id: string, end: CommandEnd, whole: RolloutResult): Promise<void> {
    const [ending, result] = [JSON.stringify(end), JSON.stringify(whole)];
    await this.sql
      .updateTable("rollouts")
      .set({ ending, result, result_bytes: result.length, ended_at_ms: Date.now() })
      .where("id", "=", id)
      .where("ending", "is", null)
      .execute();
  }

  /** For one whose command never ran, so that its name can be used again. */
  async drop(id: string): Promise<void> {
    await this.sql
      .deleteFrom("rollouts")
      .where("id", "=", id)
      .where("worker", "is", null)
      .execute();
  }

  /** The oldest go first, as the records of sandboxes do. */
  async forgetOld({ age, sandboxes, output }: Retention): Promise<void> {
    const ended = this.sql.selectFrom("rollouts").where("ended_at_ms", "is not", null);
    const newestFirst = ended
      .select(["ended_at_ms", "result_bytes"])
      .orderBy("ended_at_ms", "desc");
    let [count, bytes] = [0, 0];
    const firstBeyond = (await newestFirst.execute()).find(
      (row) => ++count > sandboxes || (bytes += row.result_bytes!) > output * 2 ** 20,
    );
    const beforeMs = Math.max(Date.now() - age, firstBeyond?.ended_at_ms ?? 0);
    await this.sql
      .deleteFrom("rollouts")
      .where("ended_at_ms", "<", beforeMs)
      .where("owner", "is", null)
      .execute();
  }

  private close(
    fate: RolloutRow["fate"],
  ): UpdateQueryBuilder<Tables, "rollouts", "rollouts", UpdateResult> {
    return this.sql.updateTable("rollouts").set({ fate }).where("fate", "is", null);
  }
}
