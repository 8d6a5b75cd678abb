/** The edge's durable truth about its sandboxes. Their commands and steps have logs of their own. */
import type { Insertable, Kysely, Selectable } from "kysely";
import { randomBytes } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { SandboxSpec } from "../../core/model.ts";
import type { NetworkRules } from "../../sdk/api/network.ts";
import type { Retention } from "../config.ts";
import type { Selector, Setup } from "../link/messages.ts";
import { templateOf } from "../store/compiled.ts";
import { migrate } from "../store/migrate.ts";
import { durably, openSqlite, writeAtOnce } from "../store/sqlite.ts";
import { CommandLog } from "./command-log.ts";
import type { SandboxRecord } from "./record.ts";
import { Backlog } from "./shipping/backlog.ts";
import { stages } from "./shipping/tables.ts";
import { insertionOf, type Step, StepLog } from "./step-log.ts";
import { migrations, type SandboxRow, type Tables } from "./tables.ts";
import type { KeptUse } from "./use-log.ts";

const serialsPerWrite = 1000;
const rowsPerTurn = 200;
// How far past its retention the journal may grow, for what the archive still lacks.
const backlogFactor = 2;

function recordOf(row: Selectable<SandboxRow>): SandboxRecord {
  const { node, epoch, serial, outcome, reason, ended_at_ms: atMs } = row;
  return {
    id: { node, epoch, serial },
    spec: JSON.parse(row.spec) as SandboxSpec,
    setup: JSON.parse(row.setup) as Setup,
    driver: row.driver,
    createdAtMs: row.created_at_ms,
    readyAtMs: row.ready_at_ms,
    end: outcome === null ? null : { outcome, reason: reason!, atMs: atMs! },
    outputBytes: row.output_bytes,
    pausedAtMs: row.paused_at_ms,
    pausedBy: row.paused_by ?? undefined,
    ttlMs: row.ttl_ms ?? undefined,
    stalledMs: row.stalled_ms,
    launchedAtMs: row.launched_at_ms,
    network: JSON.parse(row.network ?? "null") as NetworkRules | null,
    causes: row.causes === null ? undefined : (JSON.parse(row.causes) as SandboxRecord["causes"]),
    use: row.use_curve === null ? undefined : (JSON.parse(row.use_curve) as KeptUse),
  };
}

/** An ended sandbox has no use for their values, and its trajectory gives only their names. */
function withoutSecrets(setup: Setup): Setup {
  const names = Object.keys(setup.secrets ?? {});
  return { ...setup, secrets: Object.fromEntries(names.map((name) => [name, ""])) };
}

const fixedColumns = "node epoch serial project driver rollout spec created_at_ms".split(" ");

const savingOf = templateOf((sql: Kysely<Tables>, row: Insertable<SandboxRow>) => {
  const changing = Object.entries(row).filter(([column]) => !fixedColumns.includes(column));
  return sql
    .insertInto("sandboxes")
    .values(row)
    .onConflict((it) => it.column("serial").doUpdateSet(Object.fromEntries(changing)));
});

export class Journal {
  /** Tells this edge from any other, for as long as its data lasts. */
  readonly edgeName: string;
  /** Earlier runs gave out no serial above this. */
  readonly lastSerial: number;
  readonly commands: CommandLog;
  readonly steps: StepLog;
  readonly backlog: Backlog;
  private readonly sql: Kysely<Tables>;
  private ceiling: number;
  private ceilingWritten: Promise<unknown> = Promise.resolve();

  static async open(file: string): Promise<Journal> {
    const sql = openSqlite<Tables>(file);
    await migrate(sql, file, migrations);
    let edge = await sql.selectFrom("edge").selectAll().executeTakeFirst();
    if (edge === undefined) {
      edge = { name: randomBytes(4).toString("hex"), serial_ceiling: 0 };
      await sql.insertInto("edge").values(edge).execute();
    }
    return new Journal(sql, edge);
  }

  private constructor(sql: Kysely<Tables>, edge: Tables["edge"]) {
    this.sql = sql;
    this.edgeName = edge.name;
    this.lastSerial = this.ceiling = edge.serial_ceiling;
    this.commands = new CommandLog(sql);
    this.steps = new StepLog(sql);
    this.backlog = new Backlog(sql);
  }

  /** Resolves once no later run can give this serial to another sandbox. */
  claim(serial: number): Promise<unknown> {
    if (serial <= this.ceiling) return this.ceilingWritten;
    this.ceiling = (Math.floor(serial / serialsPerWrite) + 1) * serialsPerWrite;
    const raised = { serial_ceiling: this.ceiling };
    // The archive would take a sandbox for the one that had its serial before a power cut.
    this.ceilingWritten = durably(this.sql, (sql) => sql.updateTable("edge").set(raised).execute());
    this.ceilingWritten.catch(() => (this.ceiling = 0));
    return this.ceilingWritten;
  }

  /** With the step that tells of the change, so that a crash keeps both or neither. */
  async save({ id, spec, setup, end, ...record }: SandboxRecord, step?: Step): Promise<void> {
    const saving = savingOf(this.sql, {
      node: id.node,
      epoch: id.epoch,
      serial: id.serial,
      project: spec.project,
      driver: record.driver,
      rollout: setup.rollout?.id ?? null,
      spec: JSON.stringify(spec),
      created_at_ms: record.createdAtMs,
      ready_at_ms: record.readyAtMs,
      ended_at_ms: end?.atMs ?? null,
      outcome: end?.outcome ?? null,
      reason: end?.reason ?? null,
      output_bytes: record.outputBytes,
      paused_at_ms: record.pausedAtMs,
      paused_by: record.pausedBy ?? null,
      ttl_ms: record.ttlMs ?? null,
      stalled_ms: record.stalledMs,
      launched_at_ms: record.launchedAtMs,
      network: record.network && JSON.stringify(record.network),
      causes: record.causes === undefined ? null : JSON.stringify(record.causes),
      use_curve: record.use === undefined ? null : JSON.stringify(record.use),
      setup: JSON.stringify(end === null ? setup : withoutSecrets(setup)),
    });
    await writeAtOnce(this.sql, (run) => {
      run(saving);
      if (step !== undefined) run(insertionOf(id.serial, step));
    });
  }

  async saveUse(serial: number, use: KeptUse): Promise<void> {
    const own = this.sql.updateTable("sandboxes").where("serial", "=", serial);
    await own.set({ use_curve: JSON.stringify(use) }).execute();
  }

  async find(serial: number): Promise<SandboxRecord | null> {
    const query = this.sql.selectFrom("sandboxes").selectAll().where("serial", "=", serial);
    const row = await query.executeTakeFirst();
    return row === undefined ? null : recordOf(row);
  }

  /** That of its newest sandbox, or 0. */
  async findLastEpoch(): Promise<number> {
    const newest = this.sql.selectFrom("sandboxes").select("epoch").orderBy("serial", "desc");
    return (await newest.limit(1).executeTakeFirst())?.epoch ?? 0;
  }

  async findSerials(serials: readonly number[]): Promise<number[]> {
    const query = this.sql.selectFrom("sandboxes").select("serial").where("serial", "in", serials);
    return (await query.execute()).map(({ serial }) => serial);
  }

  async running(): Promise<SandboxRecord[]> {
    const query = this.sql.selectFrom("sandboxes").selectAll().where("ended_at_ms", "is", null);
    return (await query.orderBy("serial").execute()).map(recordOf);
  }

  /** In the order of their serials. Of the selector it heeds only the rollout. */
  async *ended(
    project: string,
    { rollout }: Selector,
    afterSerial: number,
  ): AsyncGenerator<SandboxRecord> {
    for (let last = afterSerial; ; await nextTurn()) {
      const rows = await this.sql
        .selectFrom("sandboxes")
        .selectAll()
        .where("serial", ">", last)
        .where("project", "=", project)
        .where("outcome", "is not", null)
        .$if(rollout !== undefined, (it) => it.where("rollout", "=", rollout!))
        .orderBy("serial")
        .limit(rowsPerTurn)
        .execute();
      yield* rows.map(recordOf);
      if (rows.length < rowsPerTurn) return;
      last = rows.at(-1)!.serial;
    }
  }

  /** Gives how many logs it had to cut, as they were not shipped. */
  async forgetOld(retention: Retention, atMs: number): Promise<number> {
    const { backlog } = this;
    const limits = { count: retention.sandboxes, bytes: retention.output * 2 ** 20 };
    await this.forget(limits, atMs - retention.age, backlog.isWanted);
    if (!backlog.isWanted) return 0;
    const utmost = { count: limits.count * backlogFactor, bytes: limits.bytes * backlogFactor };
    return this.forget(utmost, 0, false);
  }

  private async forget(
    limits: Record<"count" | "bytes", number>,
    beforeMs: number,
    sparesUnshipped: boolean,
  ): Promise<number> {
    const ended = this.sql.selectFrom("sandboxes").where("ended_at_ms", "is not", null);
    let { count, bytes } = await ended
      .select(({ fn }) => [
        fn.countAll<number>().as("count"),
        fn.sum<number>("output_bytes").as("bytes"),
      ])
      .executeTakeFirstOrThrow();
    const oldest = ended
      .select(["serial", "ended_at_ms", "output_bytes", "shipped"])
      .$if(sparesUnshipped, (it) => it.where("shipped", "=", stages.log))
      .orderBy("ended_at_ms");
    for (let cutLogs = 0; ; await nextTurn()) {
      const serials: number[] = [];
      for (const row of await oldest.limit(rowsPerTurn).execute()) {
        if (count <= limits.count && bytes <= limits.bytes && row.ended_at_ms! > beforeMs) break;
        serials.push(row.serial);
        count--;
        bytes -= row.output_bytes;
        if (!this.backlog.isWanted || row.shipped === stages.log) continue;
        await this.backlog.leaveRemnant((await this.find(row.serial))!);
        cutLogs++;
      }
      if (serials.length === 0) return cutLogs;
      await this.sql.transaction().execute(async (sql) => {
        const tables = ["pieces", "steps", "commands", "shipped_parts", "sandboxes"] as const;
        for (const table of tables) {
          await sql.deleteFrom(table).where("serial", "in", serials).execute();
        }
      });
    }
  }

  close(): Promise<void> {
    return this.sql.destroy();
  }
}
