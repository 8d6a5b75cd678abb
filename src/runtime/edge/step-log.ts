/** The steps of trajectories in the journal. Rows are only ever added, so each has one order. */
import type { Kysely } from "kysely";
import type { CommandRequest } from "../../sdk/api/commands.ts";
import type { TrajectoryEntry } from "../../sdk/api/trajectories.ts";
import { type Statement, writeAtOnce } from "../store/sqlite.ts";
import { nowMs } from "../time.ts";
import type { StepRow, Tables } from "./tables.ts";

type Stored<Entry> = Entry extends { readonly type: "result" }
  ? Pick<Entry & { readonly command: string }, "type" | "command">
  : Omit<Entry, "sandbox" | "step" | "atMs" | "base64">;

/** The first and the last entry are not stored: the sandbox's record tells them. */
export type StepBody = Stored<Exclude<TrajectoryEntry, { readonly type: "created" | "ended" }>>;

export interface Step {
  readonly body: StepBody;
  /** A second step with the same key is not added. */
  readonly key?: string | undefined;
  readonly content?: Uint8Array | undefined;
  /** For content that came in pieces: their name, and their size together. */
  readonly pieces?: { readonly name: string; readonly bytes: number } | undefined;
}

// Written out, as it runs twice for each command.
const insertion = `
  insert or ignore into steps (serial, step, at_ms, key, body, content, pieces, bytes)
  values (?, (select coalesce(max(step), 0) + 1 from steps where serial = ?), ?, ?, ?, ?, ?, ?)`;

export function insertionOf(serial: number, step: Step): Statement {
  const { key = null, content, pieces } = step;
  const body = JSON.stringify(step.body);
  const bytes = body.length + (content?.length ?? pieces?.bytes ?? 0);
  const stored = [key, body, content ? Buffer.from(content) : null, pieces?.name ?? null, bytes];
  return { sql: insertion, parameters: [serial, serial, Math.round(nowMs()), ...stored] };
}

export function bodyOf(row: Pick<StepRow, "body">): StepBody {
  return JSON.parse(row.body) as StepBody;
}

export class StepLog {
  private readonly sql: Kysely<Tables>;

  constructor(sql: Kysely<Tables>) {
    this.sql = sql;
  }

  append(serial: number, step: Step): Promise<void> {
    const statement = insertionOf(serial, step);
    return writeAtOnce(this.sql, (run) => void run(statement));
  }

  async findByKey(serial: number, key: string): Promise<StepBody | null> {
    const own = this.sql.selectFrom("steps").select("body").where("serial", "=", serial);
    const row = await own.where("key", "=", key).executeTakeFirst();
    return row === undefined ? null : bodyOf(row);
  }

  /** Of the last command with that id. Null if it was not kept. */
  async findRequest(serial: number, command: string): Promise<CommandRequest | null> {
    const start = `${JSON.stringify({ type: "command", command }).slice(0, -1)},`;
    const row = await this.sql
      .selectFrom("steps")
      .select("body")
      .where("serial", "=", serial)
      .where((it) => it(it.fn("substr", ["body", it.lit(1), it.val(start.length)]), "=", start))
      .orderBy("step", "desc")
      .executeTakeFirst();
    const body = row && bodyOf(row);
    return body?.type === "command" ? body.request : null;
  }

  async at(serial: number, step: number): Promise<StepRow | undefined> {
    const own = this.sql.selectFrom("steps").selectAll().where("serial", "=", serial);
    return own.where("step", "=", step).executeTakeFirst();
  }

  async measure(serial: number): Promise<{ steps: number; bytes: number }> {
    const { steps, bytes } = await this.sql
      .selectFrom("steps")
      .select(({ fn }) => [
        fn.countAll<number>().as("steps"),
        fn.sum<number | null>("bytes").as("bytes"),
      ])
      .where("serial", "=", serial)
      .executeTakeFirstOrThrow();
    return { steps, bytes: bytes ?? 0 };
  }

  async addPiece(serial: number, name: string, position: number, piece: Uint8Array): Promise<void> {
    const bytes = Buffer.from(piece);
    await this.sql.insertInto("pieces").values({ serial, name, position, bytes }).execute();
  }

  async dropPieces(serial: number, name: string): Promise<void> {
    const own = this.sql.deleteFrom("pieces").where("serial", "=", serial);
    await own.where("name", "=", name).execute();
  }

  /** Null if it was not kept. */
  async contentOf({ serial, content, pieces }: StepRow): Promise<Buffer | null> {
    if (pieces === null) return content && Buffer.from(content);
    const own = this.sql.selectFrom("pieces").select("bytes").where("serial", "=", serial);
    const rows = await own.where("name", "=", pieces).orderBy("position").execute();
    return Buffer.concat(rows.map(({ bytes }) => new Uint8Array(bytes)));
  }
}
