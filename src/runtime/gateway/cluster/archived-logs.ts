/** Finds the last part of a trajectory: in its row, or for a lost node in its last shipments. */
import type { ObjectSource } from "../../layers/store/objects.ts";
import { parseId } from "../../link/ids.ts";
import {
  type Contents,
  type Extent,
  type Part,
  readMember,
  shipmentsPerWholeContents,
} from "../../link/shipments.ts";
import { problem } from "../../problem.ts";
import type { Store } from "../tables.ts";
import type { Archived } from "./archive.ts";
import { ArchivedLog } from "./archived-log.ts";

// All the clients of a lost node come at once, and nothing of an ended epoch changes.
const cachedEpochs = 16;

export class ArchivedLogs {
  private readonly sql: Store;
  private readonly objects: ObjectSource;
  private readonly lastParts = new Map<string, Promise<Map<number, Part>>>();

  constructor(sql: Store, objects: ObjectSource) {
    this.sql = sql;
    this.objects = objects;
  }

  async open({ info, lastPart: stored, isOfEndedEpoch }: Archived): Promise<ArchivedLog> {
    const { node, epoch, serial } = parseId(info.id);
    if (stored === undefined && !isOfEndedEpoch) {
      throw problem("unavailable", `the log of ${info.id} is on its way to the archive`);
    }
    const lastPart = stored !== undefined ? stored : (await this.ofEpoch(node, epoch)).get(serial);
    const own = this.sql.selectFrom("shipments").select("number").where("node", "=", node);
    const oldest = await own.orderBy("number").limit(1).executeTakeFirst();
    const oldestShipment = oldest?.number ?? Infinity;
    return new ArchivedLog(this.objects, { info, lastPart: lastPart ?? null, oldestShipment });
  }

  private ofEpoch(node: number, epoch: number): Promise<Map<number, Part>> {
    const { lastParts } = this;
    const name = `${node} ${epoch}`;
    if (!lastParts.has(name)) {
      if (lastParts.size >= cachedEpochs) lastParts.delete(lastParts.keys().next().value!);
      const reading = this.readLastParts(node, epoch);
      lastParts.set(name, reading);
      reading.catch(() => lastParts.delete(name));
    }
    return lastParts.get(name)!;
  }

  private async readLastParts(node: number, epoch: number): Promise<Map<number, Part>> {
    const newest = await this.sql
      .selectFrom("shipments")
      .select("contents")
      .where("node", "=", node)
      .where("epoch", "=", epoch)
      .where("contents", "is not", null)
      .orderBy("number", "desc")
      .limit(shipmentsPerWholeContents)
      .execute();
    const found = new Map<number, Part>();
    for (const row of newest) {
      const extent = JSON.parse(row.contents!) as Extent;
      const [{ isWhole, lastParts }] = await readMember<Contents>(this.objects, node, extent);
      for (const [serial, part] of lastParts) if (!found.has(serial)) found.set(serial, part);
      if (isWhole) break;
    }
    return found;
  }
}
