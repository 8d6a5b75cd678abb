/** Hosted rollouts in the store. */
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

export class RolloutRows {
  private readonly sql: Store;

  constructor(sql: Store) {
    this.sql = sql;
  }

  /** Gives the row of that name, whoever made it. */
  async add(job: JobId, name: string, fingerprint: string): Promise<RolloutRow> {
    const id = `ro-${randomBytes(8).toString("hex")}`;
    await this.sql
      .insertInto("rollouts")
      .values({
        id,
        project: job.project,
        job: job.name,
        name,
        fingerprint,
        created_at_ms: Date.now(),
      })
      .onConflict((it) => it.doNothing())
      .execute();
    return (await this.find(job, name)) ?? this.add(job, name, fingerprint);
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

  unfinished(): Promise<RolloutRow[]> {
    return this.sql.selectFrom("rollouts").selectAll().where("ended_at_ms", "is", null).execute();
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
    await this.sql.deleteFrom("rollouts").where("id", "=", id).execute();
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
    await this.sql.deleteFrom("rollouts").where("ended_at_ms", "<", beforeMs).execute();
  }
}
