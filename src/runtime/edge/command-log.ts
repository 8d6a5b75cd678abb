/** Commands and their results in the journal. */
import type { Kysely } from "kysely";
import type { CommandEnd } from "../../sdk/api/commands.ts";
import type { KeptOutput } from "../agent/session.ts";
import type { CommandRow, Tables } from "./tables.ts";

export interface CommandHeader {
  readonly id: string;
  /** The agent's name for it. */
  readonly number: number;
  readonly fingerprint: string;
  readonly summary: string;
  readonly shell: string | null;
  readonly startedAtMs: number;
}

export interface CommandResult {
  readonly end: CommandEnd;
  readonly stdout: KeptOutput;
  readonly stderr: KeptOutput;
}

type HeaderRow = Pick<CommandRow, (typeof headerColumns)[number]>;

const headerColumns = ["id", "number", "fingerprint", "summary", "shell", "started_at_ms"] as const;

function headerOf(row: HeaderRow): CommandHeader {
  const { id, number, fingerprint, summary, shell } = row;
  return { id, number, fingerprint, summary, shell, startedAtMs: row.started_at_ms };
}

function endOf(ending: string | null): CommandEnd | null {
  return ending === null ? null : (JSON.parse(ending) as CommandEnd);
}

function keptOf(stored: Uint8Array | null, headBytes: number, totalBytes: number): KeptOutput {
  const bytes = new Uint8Array(stored ?? []);
  return { head: bytes.subarray(0, headBytes), tail: bytes.subarray(headBytes), totalBytes };
}

function joined({ head, tail, totalBytes }: KeptOutput): Buffer | null {
  return totalBytes === 0 ? null : Buffer.concat([head, tail]);
}

export class CommandLog {
  private readonly sql: Kysely<Tables>;

  constructor(sql: Kysely<Tables>) {
    this.sql = sql;
  }

  /** False if the sandbox already has a command with that id. */
  async begin(serial: number, project: string, header: CommandHeader): Promise<boolean> {
    const { startedAtMs, ...same } = header;
    const sizes = { stdout_bytes: 0, stdout_head_bytes: 0, stderr_bytes: 0, stderr_head_bytes: 0 };
    const { numInsertedOrUpdatedRows } = await this.sql
      .insertInto("commands")
      .values({ serial, project, ...same, started_at_ms: startedAtMs, ...sizes })
      .onConflict((it) => it.doNothing())
      .executeTakeFirstOrThrow();
    return numInsertedOrUpdatedRows === 1n;
  }

  async finish(serial: number, id: string, { end, stdout, stderr }: CommandResult): Promise<void> {
    await this.sql
      .updateTable("commands")
      .set({
        ending: JSON.stringify(end),
        stdout_bytes: stdout.totalBytes,
        stdout_head_bytes: stdout.head.length,
        stderr_bytes: stderr.totalBytes,
        stderr_head_bytes: stderr.head.length,
        stdout: joined(stdout),
        stderr: joined(stderr),
      })
      .where("serial", "=", serial)
      .where("id", "=", id)
      .execute();
  }

  /** For a command that never ran, so that its id can be used again. */
  async drop(serial: number, id: string): Promise<void> {
    await this.sql
      .deleteFrom("commands")
      .where("serial", "=", serial)
      .where("id", "=", id)
      .execute();
  }

  async find(
    serial: number,
    id: string,
  ): Promise<{ header: CommandHeader; result: CommandResult | null } | null> {
    const query = this.sql.selectFrom("commands").selectAll().where("serial", "=", serial);
    const row = await query.where("id", "=", id).executeTakeFirst();
    if (row === undefined) return null;
    const end = endOf(row.ending);
    const stdout = keptOf(row.stdout, row.stdout_head_bytes, row.stdout_bytes);
    const stderr = keptOf(row.stderr, row.stderr_head_bytes, row.stderr_bytes);
    return { header: headerOf(row), result: end === null ? null : { end, stdout, stderr } };
  }

  async unfinished(serial: number): Promise<CommandHeader[]> {
    const query = this.sql
      .selectFrom("commands")
      .select(headerColumns)
      .where("serial", "=", serial);
    return (await query.where("ending", "is", null).orderBy("number").execute()).map(headerOf);
  }

  async hasNumber(serial: number, number: number): Promise<boolean> {
    const query = this.sql.selectFrom("commands").select("id").where("serial", "=", serial);
    return (await query.where("number", "=", number).executeTakeFirst()) !== undefined;
  }

  /** Oldest first. */
  async newest(
    serial: number,
    count: number,
  ): Promise<{ header: CommandHeader; end: CommandEnd | null }[]> {
    const rows = await this.sql
      .selectFrom("commands")
      .select([...headerColumns, "ending"])
      .where("serial", "=", serial)
      .orderBy("number", "desc")
      .limit(count)
      .execute();
    return rows.reverse().map((row) => ({ header: headerOf(row), end: endOf(row.ending) }));
  }

  /** Drops the output, but not the results, of a sandbox's older commands. Returns what is left. */
  async trim(serial: number, keptBytes: number): Promise<number> {
    const rows = await this.sql
      .selectFrom("commands")
      .select(({ fn }) => [
        "number",
        fn<number | null>("length", ["stdout"]).as("stdout"),
        fn<number | null>("length", ["stderr"]).as("stderr"),
      ])
      .where("serial", "=", serial)
      .orderBy("number", "desc")
      .execute();
    let leftBytes = 0;
    for (const { number, stdout, stderr } of rows) {
      const bytes = (stdout ?? 0) + (stderr ?? 0);
      if (leftBytes + bytes > keptBytes) {
        const older = this.sql.updateTable("commands").where("serial", "=", serial);
        await older.where("number", "<=", number).set({ stdout: null, stderr: null }).execute();
        break;
      }
      leftBytes += bytes;
    }
    return leftBytes;
  }
}
