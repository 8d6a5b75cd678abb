/** Stores finished waits in batches, off every request's path, and finds them again. */
import { sql as raw } from "kysely";
import { randomBytes } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Look } from "../../../sdk/api/explanations.ts";
import type { Retention } from "../../config.ts";
import { hasCode } from "../../problem.ts";
import { nowMs } from "../../time.ts";
import type { Store } from "../tables.ts";
import { answers, type WaitQuery, type WaitRecord } from "./wait-record.ts";

// With the 500 sandboxes of one more create, still far within SQLite's 32,766 values.
const namesPerBatch = 1000;
/** While the store is down. Later ones are dropped. */
const maxUnwritten = 100_000;
const retryMs = 10_000;
export const triesShown = 10;

interface Batch {
  readonly looks: readonly Look[];
  readonly records: readonly (Omit<WaitRecord, "holdups"> & { readonly holdups: number[] })[];
}

function pack(records: readonly WaitRecord[]): Batch {
  const places = new Map<Look, number>();
  const placeOf = (look: Look): number =>
    places.get(look) ?? places.set(look, places.size).size - 1;
  const packed = records.map((it) => ({ ...it, holdups: it.holdups.map(placeOf) }));
  return { looks: [...places.keys()], records: packed };
}

function unpack(body: string): WaitRecord[] {
  const { looks, records } = JSON.parse(body) as Batch;
  return records.map((it) => ({ ...it, holdups: it.holdups.map((place) => looks[place]!) }));
}

export class WaitRows {
  private readonly sql: Store;
  /** Each stays here until the store has it. */
  private readonly unwritten: WaitRecord[] = [];
  private retryAtMs = 0;
  private writing: Promise<void> | null = null;

  constructor(sql: Store) {
    this.sql = sql;
  }

  add(record: WaitRecord): void {
    if (this.unwritten.length < maxUnwritten) this.unwritten.push(record);
  }

  findUnwritten(query: WaitQuery): WaitRecord[] {
    return this.unwritten.filter((it) => answers(query, it)).slice(-triesShown);
  }

  async find(query: WaitQuery): Promise<WaitRecord[]> {
    const rows = await this.sql
      .selectFrom("wait_names")
      .innerJoin("wait_batches", "wait_batches.id", "wait_names.batch")
      .select("body")
      .where("name", "=", query.name)
      .orderBy("wait_names.at_ms", "desc")
      .limit(triesShown)
      .execute();
    return rows.flatMap(({ body }) => unpack(body)).filter((it) => answers(query, it));
  }

  flush(): Promise<void> {
    return (this.writing ??= this.writeAll().finally(() => (this.writing = null)));
  }

  async forgetOld({ age, sandboxes: most }: Pick<Retention, "age" | "sandboxes">): Promise<void> {
    const newer = raw<number>`sum(creates) over (order by at_ms desc) - creates`.as("newer");
    const counted = this.sql.selectFrom("wait_batches").select(["at_ms", newer]).as("counted");
    const { atMs } = await this.sql
      .selectFrom(counted)
      .select(({ fn }) => fn.max<number | null>("at_ms").as("atMs"))
      .where("newer", ">=", most)
      .executeTakeFirstOrThrow();
    const untilMs = Math.floor(Math.max(Date.now() - age, atMs ?? 0));
    for (const table of ["wait_names", "wait_batches"] as const) {
      await this.sql.deleteFrom(table).where("at_ms", "<=", untilMs).execute();
    }
  }

  private async writeAll(): Promise<void> {
    if (nowMs() < this.retryAtMs) return;
    try {
      // What comes meanwhile is left for the next time, or a steady flow would make tiny batches.
      for (let left = this.unwritten.length; left > 0; await nextTurn()) left -= await this.write();
    } catch (error) {
      if (hasCode(error, "unavailable")) return;
      // Such as a full disk, of which the operator need not hear four times a second.
      this.retryAtMs = nowMs() + retryMs;
      throw error;
    }
  }

  /** Gives the number written. */
  private async write(): Promise<number> {
    const names = new Set<string>();
    const records: WaitRecord[] = [];
    for (const record of this.unwritten) {
      if (Math.max(names.size, records.length) >= namesPerBatch) break;
      records.push(record);
      for (const name of [record.id, ...record.sandboxes]) names.add(name);
    }
    const [batch, at_ms] = [randomBytes(9).toString("base64url"), Date.now()];
    const row = { id: batch, at_ms, creates: records.length, body: JSON.stringify(pack(records)) };
    await this.sql.insertInto("wait_batches").values(row).execute();
    const rows = [...names].map((name) => ({ name, batch, at_ms }));
    await this.sql.insertInto("wait_names").values(rows).execute();
    this.unwritten.splice(0, records.length);
    return records.length;
  }
}
