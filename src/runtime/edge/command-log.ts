/** Commands and their results in the journal. Each change adds its step to the trajectory too. */
import type { Insertable, Kysely, Updateable } from "kysely";
import type { CommandEnd } from "../../sdk/api/commands.ts";
import type { KeptOutput } from "../agent/session.ts";
import { templateOf } from "../store/compiled.ts";
import { writeAtOnce } from "../store/sqlite.ts";
import { insertionOf, type Step } from "./step-log.ts";
import type { CommandRow, Tables } from "./tables.ts";

export interface CommandHeader {
  readonly id: string;
  /** The agent's name for it. */
  readonly number: number;
  readonly fingerprint: string;
  readonly summary: string;
  readonly shell: string | null;
  readonly startedAtMs: number;
  /** Its sandbox's time in pauses until then. */
  readonly stalledBeforeMs: number;
}

export interface CommandResult {
  readonly end: CommandEnd;
  readonly stdout: KeptOutput;
  readonly stderr: KeptOutput;
}

type HeaderRow = Pick<CommandRow, (typeof headerColumns)[number]>;

const headerColumns = [
  "id",
  "number",
  "fingerprint",
  "summary",
  "shell",
  "started_at_ms",
  "stalled_before_ms",
] as const;

function headerOf(row: HeaderRow): CommandHeader {
  const { id, number, fingerprint, summary, shell } = row;
  const times = { startedAtMs: row.started_at_ms, stalledBeforeMs: row.stalled_before_ms };
  return { id, number, fingerprint, summary, shell, ...times };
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

const addRow = templateOf((sql: Kysely<Tables>, row: Insertable<CommandRow>) =>
  sql
    .insertInto("commands")
    .values(row)
    .onConflict((it) => it.doNothing()),
);

type Finished = Updateable<CommandRow> & Pick<CommandRow, "serial" | "id">;

const finishRow = templateOf((sql: Kysely<Tables>, { serial, id, ...result }: Finished) =>
  sql
    .updateTable("commands")
    .set(result)
    .where("serial", "=", serial)
    .where("id", "=", id)
    .where("ending", "is", null),
);

export class CommandLog {
  private readonly sql: Kysely<Tables>;

  constructor(sql: Kysely<Tables>) {
    this.sql = sql;
  }

  /** False if the sandbox already has a command with that id. */
  begin(
    serial: number,
    project: string,
    header: CommandHeader,
    steps: () => Step[],
  ): Promise<boolean> {
    const { startedAtMs, stalledBeforeMs, ...same } = header;
    const times = { started_at_ms: startedAtMs, stalled_before_ms: stalledBeforeMs };
    const sizes = { stdout_bytes: 0, stdout_head_bytes: 0, stderr_bytes: 0, stderr_head_bytes: 0 };
    return writeAtOnce(this.sql, (run) => {
      const adding = addRow(this.sql, { serial, project, ...same, ...times, ...sizes });
      if (run(adding) !== 1) return false;
      for (const step of steps()) run(insertionOf(serial, step));
      return true;
    });
  }

  finish(serial: number, id: string, { end, stdout, stderr }: CommandResult): Promise<void> {
    return writeAtOnce(this.sql, (run) => {
      const finishing = finishRow(this.sql, {
        serial,
        id,
        ending: JSON.stringify(end),
        stdout_bytes: stdout.totalBytes,
        stdout_head_bytes: stdout.head.length,
        stderr_bytes: stderr.totalBytes,
        stderr_head_bytes: stderr.head.length,
        stdout: joined(stdout),
        stderr: joined(stderr),
      });
      if (run(finishing) === 1) run(insertionOf(serial, { body: { type: "result", command: id } }));
    });
  }

  /** For a command that never ran, so that its id can be used again. */
  drop(serial: number, id: string, reason: string): Promise<void> {
    const own = this.sql.deleteFrom("commands").where("serial", "=", serial);
    return writeAtOnce(this.sql, (run) => {
      run(own.where("id", "=", id).compile());
      run(insertionOf(serial, { body: { type: "refused", command: id, reason } }));
    });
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

  async hasResult(serial: number, id: string): Promise<boolean> {
    const own = this.sql.selectFrom("commands").select("id").where("serial", "=", serial);
    const query = own.where("id", "=", id).where("ending", "is not", null);
    return (await query.executeTakeFirst()) !== undefined;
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
