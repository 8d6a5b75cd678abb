/** Takes what edges ship into the archive, and removes it when it is old. */
import { PostgresAdapter, sql as raw } from "kysely";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import type { ObjectStore } from "../../layers/store/objects.ts";
import { parseId } from "../../link/ids.ts";
import { keyOfShipment, logSpanMs, type Shipment, type Stock } from "../../link/shipments.ts";
import { problem } from "../../problem.ts";
import type { Store, Tables } from "../tables.ts";
import type { EdgeRow, Roster } from "./roster.ts";

const rowsPerDelete = 1000;
const removalsAtOnce = 32;

export function asLostInfo(info: SandboxInfo, reason: string, endedAtMs: number): SandboxInfo {
  return {
    ...info,
    ...{ state: "ended", expiresAtMs: null, pausedBy: null, outcome: "lost", reason, endedAtMs },
    ...{ platformFault: true, usage: null, pause: null },
  };
}

function rowsOf(node: number, { epoch, sandboxes }: Shipment): Tables["sandboxes"][] {
  const rows = sandboxes.map(({ info, rollout, past, lastPart }) => ({
    ...{ ...parseId(info.id), project: info.project, job: info.job, rollout },
    ...{ info: JSON.stringify(info), ended_at_ms: info.endedAtMs },
    last_part: lastPart === undefined ? null : JSON.stringify(lastPart),
    past: past === undefined ? null : JSON.stringify(past),
  }));
  if (rows.some((it) => it.node !== node || it.epoch !== epoch)) {
    throw problem("forbidden", "an edge ships only the sandboxes of its own epoch");
  }
  // In the order in which creates add theirs, or the two could deadlock.
  return rows.sort((a, b) => a.serial - b.serial);
}

export class Shipments {
  private readonly sql: Store;
  private readonly roster: Roster;
  private readonly objects: ObjectStore;

  constructor(sql: Store, roster: Roster, objects: ObjectStore) {
    this.sql = sql;
    this.roster = roster;
    this.objects = objects;
  }

  async begin(node: number, epoch: number): Promise<number> {
    this.checkLasts(node, epoch);
    const own = this.sql.selectFrom("shipments").select("number").where("node", "=", node);
    const last = await own.orderBy("number", "desc").limit(1).executeTakeFirst();
    const number = Math.max(Date.now(), (last?.number ?? 0) + 1);
    const { numInsertedOrUpdatedRows } = await this.sql
      .insertInto("shipments")
      .values({ node, number, epoch })
      .onConflict((it) => it.doNothing())
      .executeTakeFirstOrThrow();
    return numInsertedOrUpdatedRows === 1n ? number : this.begin(node, epoch);
  }

  /** The first end that a row gets stands, as does the first end of its log. */
  async take(node: number, shipment: Shipment): Promise<void> {
    const { epoch } = shipment;
    const rows = rowsOf(node, shipment);
    await this.whileLasts(node, epoch, async (sql) => {
      if (shipment.contents !== null) {
        const contents = JSON.stringify(shipment.contents);
        await sql
          .insertInto("shipments")
          .values({ node, number: shipment.contents.shipment, epoch, contents })
          .onConflict((it) => it.columns(["node", "number"]).doUpdateSet({ contents }))
          .execute();
      }
      if (rows.length === 0) return;
      const merged = {
        info: raw<string>`
          case when sandboxes.ended_at_ms is null then excluded.info else sandboxes.info end`,
        ended_at_ms: raw<number>`coalesce(sandboxes.ended_at_ms, excluded.ended_at_ms)`,
        last_part: raw<string>`coalesce(sandboxes.last_part, excluded.last_part)`,
        past: raw<string>`coalesce(excluded.past, sandboxes.past)`,
      };
      const adding = sql.insertInto("sandboxes").values(rows);
      await adding.onConflict((it) => it.columns(["node", "serial"]).doUpdateSet(merged)).execute();
    });
  }

  /** A power cut may undo a journal's last writes, and with them sandboxes that clients know. */
  async takeStock(node: number, { epoch, lastSerial, owed }: Stock): Promise<void> {
    const open = await this.sql
      .selectFrom("sandboxes")
      .select(["serial", "info", "rollout"])
      .where("node", "=", node)
      .where("epoch", "=", epoch)
      .where("serial", "<=", lastSerial)
      .where("ended_at_ms", "is", null)
      .execute();
    const known = new Set(owed);
    const reason = "its node came back with no record of it, as after a power cut";
    for (const { info, rollout } of open.filter(({ serial }) => !known.has(serial))) {
      const lost = asLostInfo(JSON.parse(info) as SandboxInfo, reason, Date.now());
      const sandboxes = [{ info: lost, rollout, lastPart: null }];
      await this.take(node, { epoch, sandboxes, contents: null });
    }
  }

  async forgetOld(keptMs: number, atMs = Date.now()): Promise<void> {
    const beforeMs = atMs - keptMs;
    const old = this.sql
      .selectFrom("sandboxes")
      .select(["node", "serial"])
      .where("ended_at_ms", "<", beforeMs)
      .limit(rowsPerDelete);
    const deleting = this.sql.deleteFrom("sandboxes").where(raw<boolean>`(node, serial) in ${old}`);
    while ((await deleting.executeTakeFirstOrThrow()).numDeletedRows > 0n);
    for (const { node, lostAtMs } of this.roster.rows.values()) {
      const epochs = Object.keys(lostAtMs).map(Number);
      const gone = epochs.filter((epoch) => lostAtMs[epoch]! < beforeMs);
      if (gone.length === 0) continue;
      const lost = this.sql.deleteFrom("sandboxes").where("ended_at_ms", "is", null);
      await lost.where("node", "=", node).where("epoch", "in", gone).execute();
    }
    for (const node of this.roster.rows.keys()) {
      await this.removeObjects(node, beforeMs - Math.min(keptMs, logSpanMs));
    }
  }

  private async removeObjects(node: number, before: number): Promise<void> {
    const { sql, objects } = this;
    const own = sql.selectFrom("shipments").select("number").where("node", "=", node);
    const oldest = own.where("number", "<", before).orderBy("number").limit(removalsAtOnce);
    for (let rows = await oldest.execute(); rows.length > 0; rows = await oldest.execute()) {
      const numbers = rows.map(({ number }) => number);
      await Promise.all(numbers.map((it) => objects.remove(keyOfShipment(node, it))));
      const deleting = sql.deleteFrom("shipments").where("node", "=", node);
      await deleting.where("number", "in", numbers).execute();
    }
  }

  private checkLasts(node: number, epoch: number): EdgeRow {
    const row = this.roster.rows.get(node);
    if (row?.epoch === epoch && !(epoch in row.lostAtMs)) return row;
    throw problem("conflict", `epoch ${epoch} of node ${node} has ended`);
  }

  /** It holds the node's row, so a loss is stored either after all of `write`, or in its place. */
  private async whileLasts(
    node: number,
    epoch: number,
    write: (sql: Store) => Promise<void>,
  ): Promise<void> {
    for (; ; await this.roster.refresh()) {
      const { version } = this.checkLasts(node, epoch);
      const isWritten = await this.sql.transaction().execute(async (sql) => {
        // A gateway that is cut off here must not keep the others from that row.
        if (sql.getExecutor().adapter instanceof PostgresAdapter) {
          await raw`set local idle_in_transaction_session_timeout = '3s'`.execute(sql);
        }
        const holding = sql.updateTable("edges").set({ version }).where("node", "=", node);
        const { numUpdatedRows } = await holding.where("version", "=", version).executeTakeFirst();
        return numUpdatedRows === 1n && (await write(sql), true);
      });
      if (isWritten) return;
    }
  }
}
