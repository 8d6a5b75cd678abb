/**
 * The store's record of sandboxes, which outlasts their edges. A row goes in before a client hears
 * of its sandbox. One whose epoch ended before it did is lost, and no write is needed to say so.
 */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { SandboxId } from "../../../core/model.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import { parseId } from "../../link/ids.ts";
import type { edgeCalls, Target } from "../../link/messages.ts";
import { hasLabels } from "../../link/selectors.ts";
import type { CreateKey } from "../bindings.ts";
import type { Store, Tables } from "../tables.ts";
import type { EdgeLinks } from "./edge-links.ts";
import type { Roster } from "./roster.ts";

type Row = Tables["sandboxes"];
export type ListRequest = typeof edgeCalls.list.request.Type;

// With the 500 of one more create, still within SQLite's 32,766 values.
const rowsPerStatement = 1000;
const rowsPerRead = 1000;

export class Archive {
  private readonly sql: Store;
  private readonly roster: Roster;
  private readonly links: EdgeLinks;
  private batch: { readonly rows: Row[]; readonly written: Promise<unknown> } | null = null;

  constructor(sql: Store, roster: Roster, links: EdgeLinks) {
    this.sql = sql;
    this.roster = roster;
    this.links = links;
  }

  /** All of one create go in together. Creates of one turn of the event loop share a statement. */
  async add({ rollout, isWorker }: CreateKey, sandboxes: readonly SandboxInfo[]): Promise<void> {
    const rows = sandboxes
      .filter(({ node }) => !this.links.isOwn(node))
      .map((info) => ({
        ...parseId(info.id),
        ...{
          project: info.project,
          job: info.job,
          rollout: isWorker ? null : (rollout?.id ?? null),
        },
        ...{ info: JSON.stringify(info), ended_at_ms: info.endedAtMs },
      }));
    if (rows.length === 0) return;
    if (this.batch === null || this.batch.rows.length >= rowsPerStatement) {
      const all: Row[] = [];
      this.batch = { rows: all, written: nextTurn().then(() => this.insert(all)) };
    }
    this.batch.rows.push(...rows);
    await this.batch.written;
  }

  async find({ project, rollout, sandbox }: Target): Promise<SandboxInfo | undefined> {
    const row = await this.read(sandbox);
    const isReached = row?.project === project && (rollout ?? row.rollout) === row.rollout;
    return isReached ? this.infoOf(row) : undefined;
  }

  /** Whether one of these was on a node that has been lost, and has no row. */
  async lacksLost(ids: readonly SandboxId[]): Promise<boolean> {
    const lost = ids.find((id) => this.roster.lostAtMs(id) !== undefined);
    return lost !== undefined && (await this.read(lost)) === undefined;
  }

  async findSerials(node: number, serials: readonly number[]): Promise<number[]> {
    const own = this.sql.selectFrom("sandboxes").select("serial").where("node", "=", node);
    return (await own.where("serial", "in", serials).execute()).map(({ serial }) => serial);
  }

  /** In the order of their serials. Of those that have not ended, it knows only how they began. */
  async list(
    node: number,
    { project, selector, afterSerial, limit }: ListRequest,
    which: "ended" | "live" | "all",
  ): Promise<SandboxInfo[]> {
    const { job, rollout, labels } = selector;
    const page: SandboxInfo[] = [];
    for (let last = afterSerial; ;) {
      const rows = await this.sql
        .selectFrom("sandboxes")
        .selectAll()
        .where("node", "=", node)
        .where("serial", ">", last)
        .where("project", "=", project)
        .$if(job !== null, (it) => it.where("job", "=", job))
        .$if(rollout !== undefined, (it) => it.where("rollout", "=", rollout!))
        .$if(which === "live", (it) => it.where("ended_at_ms", "is", null))
        .orderBy("serial")
        .limit(rowsPerRead)
        .execute();
      for (const info of rows.map((row) => this.infoOf(row))) {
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

  private infoOf(row: Row): SandboxInfo {
    const info = JSON.parse(row.info) as SandboxInfo;
    if (info.outcome !== null) return { ...info, state: "ended" };
    const endedAtMs = this.roster.lostAtMs(row);
    if (endedAtMs === undefined) return info;
    return {
      ...info,
      ...{ state: "ended", outcome: "lost", reason: "its node was declared lost", endedAtMs },
      ...{ platformFault: true, usage: null, pause: null },
    };
  }

  private async insert(rows: Row[]): Promise<void> {
    if (this.batch?.rows === rows) this.batch = null;
    // In one order everywhere, or two gateways with the same creates could deadlock.
    rows.sort((a, b) => a.node - b.node || a.serial - b.serial);
    const inserting = this.sql.insertInto("sandboxes").values(rows);
    await inserting.onConflict((it) => it.doNothing()).execute();
  }
}
