/** What the journal holds that the archive lacks. It adds nothing to the path of a command. */
import { type Kysely, sql as raw } from "kysely";
import { parseId } from "../../link/ids.ts";
import { type Part, sandboxesPerShipment, type ShippedSandbox } from "../../link/shipments.ts";
import { infoOf, pastOf, type SandboxRecord } from "../record.ts";
import type { Tables } from "../tables.ts";
import { stages } from "./tables.ts";

/** A log with entries to ship. */
export interface DueLog {
  readonly serial: number;
  readonly nextStep: number;
  /** In the journal, when it was looked at. */
  readonly lastStep: number;
}

/** What one shipment holds of one log. */
export interface Progress {
  readonly serial: number;
  readonly parts: Part[];
  nextStep: number;
}

const rowsPerLook = 200;
// As a literal, or SQLite would not use the partial index.
const isOpen = raw<boolean>`shipped < ${raw.lit(stages.log)}`;
const lastStep = raw<number>`
  coalesce((select max(step) from steps where steps.serial = sandboxes.serial), 0)`;

function partOf({ part }: { part: string }): Part {
  return JSON.parse(part) as Part;
}

export function shippedOf(record: SandboxRecord): ShippedSandbox {
  const { rollout } = record.setup;
  const state = record.end !== null ? "ended" : record.pausedAtMs === null ? "running" : "paused";
  return {
    info: infoOf(record, state),
    rollout: rollout?.isWorker === false ? rollout.id : null,
    ...(record.end !== null && { past: pastOf(record) }),
  };
}

export class Backlog {
  /** Whether there is an archive to keep things for. */
  isWanted = false;
  private readonly sql: Kysely<Tables>;

  constructor(sql: Kysely<Tables>) {
    this.sql = sql;
  }

  /** The archive has closed its books on earlier epochs. */
  async writeOffBefore(epoch: number): Promise<void> {
    const { sql } = this;
    const old = sql
      .selectFrom("sandboxes")
      .select("serial")
      .where(isOpen)
      .where("epoch", "<", epoch);
    await sql.deleteFrom("remnants").where("epoch", "<", epoch).execute();
    if ((await old.limit(1).execute()).length === 0) return;
    await sql.deleteFrom("shipped_parts").where("serial", "in", old).execute();
    const closing = sql.updateTable("sandboxes").set({ shipped: stages.log });
    await closing.where(isOpen).where("epoch", "<", epoch).execute();
  }

  /** Those whose end is due, and up to `lastOldSerial` their start: a gateway stored the others'. */
  async dueRecords(lastOldSerial: number): Promise<number[]> {
    const rows = await this.sql
      .selectFrom("sandboxes")
      .select("serial")
      .where(isOpen)
      .where(
        raw<boolean>`(shipped < ${stages.end} and ended_at_ms is not null
          or shipped = ${stages.nothing} and serial <= ${lastOldSerial})`,
      )
      .limit(sandboxesPerShipment)
      .execute();
    return rows.map(({ serial }) => serial);
  }

  /** Those whose end the archive lacks, whether or not they have one yet. */
  async owedEnds(): Promise<number[]> {
    const open = this.sql.selectFrom("sandboxes").select("serial").where(isOpen);
    const remnants = this.sql.selectFrom("remnants").select("serial");
    const rows = await open.where("shipped", "<", stages.end).unionAll(remnants).execute();
    return rows.map(({ serial }) => serial);
  }

  async remnants(): Promise<ShippedSandbox[]> {
    const some = this.sql.selectFrom("remnants").select("sandbox").limit(sandboxesPerShipment);
    return (await some.execute()).map(({ sandbox }) => JSON.parse(sandbox) as ShippedSandbox);
  }

  /** In the order of their serials. Empty at the end. */
  dueLogs(afterSerial: number): Promise<DueLog[]> {
    return this.sql
      .selectFrom("sandboxes")
      .select(["serial", "shipped_steps as nextStep", lastStep.as("lastStep")])
      .where(isOpen)
      .where("serial", ">", afterSerial)
      .where(raw<boolean>`(ended_at_ms is not null or ${lastStep} >= shipped_steps)`)
      .orderBy("serial")
      .limit(rowsPerLook)
      .execute();
  }

  /** When the oldest thing happened that is not shipped. It reads every open log's row. */
  async findOldestMs(): Promise<number | null> {
    const atMs = raw<number | null>`min(case shipped_steps when 0 then created_at_ms else coalesce(
      (select at_ms from steps where steps.serial = sandboxes.serial and step = shipped_steps),
      ended_at_ms) end)`;
    const open = this.sql.selectFrom("sandboxes").select(atMs.as("atMs")).where(isOpen);
    return (await open.executeTakeFirstOrThrow()).atMs;
  }

  /** The newest of a log's parts, oldest first. */
  async newestParts(serial: number, count: number): Promise<Part[]> {
    const own = this.sql.selectFrom("shipped_parts").select("part").where("serial", "=", serial);
    return (await own.orderBy("position", "desc").limit(count).execute()).map(partOf).reverse();
  }

  async firstPart(serial: number): Promise<Part | undefined> {
    const own = this.sql.selectFrom("shipped_parts").select("part").where("serial", "=", serial);
    return (await own.where("position", "=", 1).execute()).map(partOf)[0];
  }

  /** Of every open log, by serial. */
  async lastParts(): Promise<[number, Part][]> {
    const last = raw<string | null>`(select part from shipped_parts
      where shipped_parts.serial = sandboxes.serial order by position desc limit 1)`;
    const open = this.sql.selectFrom("sandboxes").select(["serial", last.as("part")]);
    const rows = await open.where(isOpen).where("shipped_steps", ">", 0).execute();
    return rows.flatMap(({ serial, part }) => (part === null ? [] : [[serial, partOf({ part })]]));
  }

  async rewind(serial: number): Promise<void> {
    await this.sql.transaction().execute(async (sql) => {
      await sql.deleteFrom("shipped_parts").where("serial", "=", serial).execute();
      const own = sql.updateTable("sandboxes").where("serial", "=", serial);
      await own.set({ shipped_steps: 0 }).execute();
    });
  }

  /** Call it once a gateway has taken these, so that no part ever points to one that it has not. */
  async note(sandboxes: readonly ShippedSandbox[], logs: readonly Progress[] = []): Promise<void> {
    await this.sql.transaction().execute(async (sql) => {
      for (const { serial, parts, nextStep } of logs) {
        const own = sql.updateTable("sandboxes").where("serial", "=", serial).where(isOpen);
        const { numUpdatedRows } = await own.set({ shipped_steps: nextStep }).executeTakeFirst();
        if (numUpdatedRows === 0n) continue;
        for (const part of parts) {
          const row = { serial, position: part.position, part: JSON.stringify(part) };
          await sql.insertInto("shipped_parts").values(row).execute();
        }
      }
      for (const { info, lastPart } of sandboxes) {
        const { serial } = parseId(info.id);
        const stage = lastPart !== undefined ? "log" : info.outcome === null ? "start" : "end";
        const own = sql.updateTable("sandboxes").where("serial", "=", serial);
        await own.where("shipped", "<", stages[stage]).set({ shipped: stages[stage] }).execute();
        if (stage !== "log") continue;
        await sql.deleteFrom("shipped_parts").where("serial", "=", serial).execute();
        await sql.deleteFrom("remnants").where("serial", "=", serial).execute();
      }
    });
  }

  /** For a record that is about to be dropped: its end is kept, and the rest of its log given up. */
  async leaveRemnant(record: SandboxRecord): Promise<void> {
    const { serial, epoch } = record.id;
    const [lastPart = null] = await this.newestParts(serial, 1);
    const sandbox = JSON.stringify({ ...shippedOf(record), lastPart });
    const adding = this.sql.insertInto("remnants").values({ serial, epoch, sandbox });
    await adding.onConflict((it) => it.doNothing()).execute();
  }
}
