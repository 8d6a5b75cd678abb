/**
 * The store's record of sandboxes, which outlasts their edges. A row goes in before a client hears
 * of its sandbox, and its edge ships its end. One whose epoch ended before that is lost, and no write
 * is needed to say so.
 */
import { sql as raw } from "kysely";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { SandboxId } from "../../../core/model.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import type { ObjectStore } from "../../layers/store/objects.ts";
import { parseId } from "../../link/ids.ts";
import type { edgeCalls, Target } from "../../link/messages.ts";
import { type Listed, type Origin, type Past, requestedAtMsOf } from "../../link/past.ts";
import { hasLabels } from "../../link/selectors.ts";
import type { Part } from "../../link/shipments.ts";
import type { CreateKey } from "../bindings.ts";
import type { Store, Tables } from "../tables.ts";
import { ArchivedLogs } from "./archived-logs.ts";
import type { EdgeLinks } from "./edge-links.ts";
import type { Roster } from "./roster.ts";
import { asLostInfo, Shipments } from "./shipments.ts";

type Row = Tables["sandboxes"];
export type ListRequest = typeof edgeCalls.list.request.Type;

export interface Archived {
  readonly info: SandboxInfo;
  /** As in a `ShippedSandbox`. */
  readonly lastPart: Part | null | undefined;
  readonly isOfEndedEpoch: boolean;
}

// With the 500 of one more create, still within SQLite's 32,766 values.
const rowsPerStatement = 1000;
const rowsPerRead = 1000;

/** `endedAtMs` is that of its epoch, as known before the row was read: an end may come until then. */
function infoOf(row: Pick<Row, "info">, endedAtMs: number | undefined): SandboxInfo {
  const info = JSON.parse(row.info) as SandboxInfo;
  if (info.outcome !== null) return { ...info, state: "ended" };
  return endedAtMs === undefined ? info : asLostInfo(info, "its node was declared lost", endedAtMs);
}

export class Archive {
  readonly shipments: Shipments;
  readonly logs: ArchivedLogs;
  private readonly sql: Store;
  private readonly roster: Roster;
  private readonly links: EdgeLinks;
  private batch: { readonly rows: Row[]; readonly written: Promise<unknown> } | null = null;

  constructor(sql: Store, roster: Roster, links: EdgeLinks, objects: ObjectStore) {
    this.shipments = new Shipments(sql, roster, objects);
    this.logs = new ArchivedLogs(sql, objects);
    this.sql = sql;
    this.roster = roster;
    this.links = links;
  }

  /** All of one create go in together. Creates of one turn of the event loop share a statement. */
  async add(
    { rollout, isWorker }: CreateKey,
    sandboxes: readonly SandboxInfo[],
    origin: Origin,
  ): Promise<void> {
    const rows = sandboxes
      .filter(({ node }) => !this.links.isOwn(node))
      .map((info): Row => {
        const { node, epoch, serial } = parseId(info.id);
        return {
          node,
          epoch,
          serial,
          project: info.project,
          job: info.job,
          rollout: isWorker ? null : (rollout?.id ?? null),
          info: JSON.stringify(info),
          ended_at_ms: info.endedAtMs,
          last_part: null,
          past: JSON.stringify(origin),
        };
      });
    if (rows.length === 0) return;
    if (this.batch === null || this.batch.rows.length >= rowsPerStatement) {
      const all: Row[] = [];
      this.batch = { rows: all, written: nextTurn().then(() => this.insert(all)) };
    }
    this.batch.rows.push(...rows);
    await this.batch.written;
  }

  async find({ project, rollout, sandbox }: Target): Promise<Archived | undefined> {
    const lostAtMs = this.roster.lostAtMs(sandbox);
    const row = await this.read(sandbox);
    if (row?.project !== project || (rollout ?? row.rollout) !== row.rollout) return undefined;
    const lastPart =
      row.last_part === null ? undefined : (JSON.parse(row.last_part) as Part | null);
    return { info: infoOf(row, lostAtMs), lastPart, isOfEndedEpoch: lostAtMs !== undefined };
  }

  /** Whether each has a row, and so has started. */
  async hasAll(ids: readonly SandboxId[]): Promise<boolean> {
    for (const node of new Set(ids.map((it) => it.node))) {
      const serials = ids.filter((it) => it.node === node).map(({ serial }) => serial);
      if ((await this.findSerials(node, serials)).length < serials.length) return false;
    }
    return true;
  }

  /**
   * Whether one of these was on a node that has been lost, and has no row. That another has one
   * proves nothing: edges also ship those that no client has heard of.
   */
  async lacksLost(ids: readonly SandboxId[]): Promise<boolean> {
    return !(await this.hasAll(ids.filter((id) => this.roster.lostAtMs(id) !== undefined)));
  }

  /** Of the sandboxes that a rollout's key reaches. */
  async findNodes(rollout: string): Promise<number[]> {
    const own = this.sql.selectFrom("sandboxes").where("rollout", "=", rollout);
    return (await own.select("node").distinct().execute()).map(({ node }) => node);
  }

  /** Of the sandboxes whose end has not come, for a node that is out of reach. */
  countJobs(node: number, project: string): Promise<{ job: string; count: number }[]> {
    return this.sql
      .selectFrom("sandboxes")
      .select(({ fn }) => ["job", fn.countAll<number>().as("count")])
      .where("node", "=", node)
      .where("epoch", "=", this.roster.rows.get(node)!.epoch)
      .where("ended_at_ms", "is", null)
      .where("project", "=", project)
      .where("job", "<>", "")
      .groupBy("job")
      .execute();
  }

  async findSerials(node: number, serials: readonly number[]): Promise<number[]> {
    const own = this.sql.selectFrom("sandboxes").select("serial").where("node", "=", node);
    return (await own.where("serial", "in", serials).execute()).map(({ serial }) => serial);
  }

  /** In the order of their serials. Of those that have not ended, it knows only how they began. */
  async list(
    node: number,
    { project, selector, pastSinceMs, afterSerial, limit }: ListRequest,
    which: "ended" | "live" | "all",
  ): Promise<Listed[]> {
    const { job, rollout, labels } = selector;
    const { lostAtMs } = this.roster.rows.get(node)!;
    const page: Listed[] = [];
    for (let last = afterSerial; ;) {
      const rows = await this.sql
        .selectFrom("sandboxes")
        .select(["serial", "epoch", "info"])
        .$if(pastSinceMs !== undefined, (it) =>
          it.select("past").where(raw<boolean>`coalesce(ended_at_ms >= ${pastSinceMs}, true)`),
        )
        .where("node", "=", node)
        .where("serial", ">", last)
        .where("project", "=", project)
        .$if(job !== null, (it) => it.where("job", "=", job))
        .$if(rollout !== undefined, (it) => it.where("rollout", "=", rollout!))
        .$if(which === "live", (it) => it.where("ended_at_ms", "is", null))
        .orderBy("serial")
        .limit(rowsPerRead)
        .execute();
      for (const row of rows) {
        let info: Listed = infoOf(row, lostAtMs[row.epoch]);
        if (row.past) info = { ...info, past: JSON.parse(row.past) as Past };
        if (requestedAtMsOf(info) < (pastSinceMs ?? 0)) continue;
        const isWanted = which === "all" || (which === "ended") === (info.state === "ended");
        if (isWanted && hasLabels(info.labels, labels) && page.push(info) === limit) return page;
      }
      if (rows.length < rowsPerRead) return page;
      last = rows.at(-1)!.serial;
    }
  }

  private read({ node, epoch, serial }: SandboxId): Promise<Row | undefined> {
    const own = this.sql.selectFrom("sandboxes").selectAll().where("node", "=", node);
    return own.where("serial", "=", serial).where("epoch", "=", epoch).executeTakeFirst();
  }

  private async insert(rows: Row[]): Promise<void> {
    if (this.batch?.rows === rows) this.batch = null;
    // In one order everywhere, or two gateways with the same creates could deadlock.
    rows.sort((a, b) => a.node - b.node || a.serial - b.serial);
    const inserting = this.sql.insertInto("sandboxes").values(rows);
    await inserting.onConflict((it) => it.doNothing()).execute();
  }
}
