/** The cluster's edges in the store, and this gateway's copy of that, which outlasts an outage. */
import { sql as raw } from "kysely";
import type { SandboxId } from "../../../core/model.ts";
import type { Hello } from "../../link/membership.ts";
import { problem } from "../../problem.ts";
import { Turns } from "../../promises.ts";
import { hashOf } from "../keys.ts";
import type { Store, Tables } from "../tables.ts";

interface Standing {
  readonly name: string;
  readonly dsecVersion: string;
  readonly secretHash: string | null;
  /** Goes up whenever any gateway lets it in. */
  readonly joins: number;
  readonly isDraining: boolean;
  /** It is gone for good by an operator's word, or stopped before it had ever served. */
  readonly isRemoved: boolean;
  /** Until then it is restarting, by its own word. */
  readonly awayUntilMs: number;
  /** When each of its epochs ended. */
  readonly lostAtMs: Readonly<Record<number, number>>;
}

export interface EdgeRow extends Standing {
  readonly identity: string;
  readonly node: number;
  readonly epoch: number;
  readonly version: number;
}

const maxMissedEpochs = 100;

const newcomer: Standing = {
  ...{ name: "", dsecVersion: "", secretHash: null, joins: 0 },
  ...{ isDraining: false, isRemoved: false, awayUntilMs: 0, lostAtMs: {} },
};

function rowOf({ name: identity, standing, ...rest }: Tables["edges"]): EdgeRow {
  return { ...newcomer, ...(JSON.parse(standing ?? "{}") as Partial<Standing>), identity, ...rest };
}

export function isLost({ epoch, lostAtMs }: EdgeRow): boolean {
  return epoch in lostAtMs;
}

export function asLost(row: EdgeRow): EdgeRow {
  return isLost(row) ? row : { ...row, lostAtMs: { ...row.lostAtMs, [row.epoch]: Date.now() } };
}

export function asRemoved(row: EdgeRow): EdgeRow {
  return { ...asLost(row), isRemoved: true, awayUntilMs: 0 };
}

export function checkSecret({ secretHash }: EdgeRow, { secret }: Hello): void {
  if (secretHash === null || secretHash === hashOf(secret)) return;
  throw problem("forbidden", "another edge has this identity; give this one a new data folder");
}

export class Roster {
  /** By node. No row is ever deleted, so no number stands for two edges. */
  readonly rows = new Map<number, EdgeRow>();
  readonly listeners = new Set<(row: EdgeRow, before: EdgeRow | undefined) => void>();
  private readonly sql: Store;
  /** Edges that first join together would all try for one number, round after round. */
  private readonly numbering = new Turns();
  private nextRefresh: Promise<void> | null = null;
  private lastRefresh: Promise<unknown> = Promise.resolve();

  constructor(sql: Store) {
    this.sql = sql;
  }

  /** Reads what has been stored before this call. Callers that wait share one query. */
  refresh(): Promise<void> {
    const read = async (): Promise<void> => {
      this.nextRefresh = null;
      const known = new Map(this.rows);
      for (const stored of await this.sql.selectFrom("edges").selectAll().execute()) {
        if (stored.version >= (known.get(stored.node)?.version ?? 0)) known.delete(stored.node);
        if (stored.version !== this.rows.get(stored.node)?.version) this.absorb(rowOf(stored));
      }
      // No swap of these rows could ever succeed.
      if (known.size === 0) return;
      const cause = "the database has lost writes, as by a restore; restart all gateways together";
      throw problem("unavailable", cause);
    };
    this.nextRefresh ??= this.lastRefresh = this.lastRefresh.then(read, read);
    return this.nextRefresh;
  }

  find(identity: string): EdgeRow | undefined {
    return [...this.rows.values()].find((it) => it.identity === identity);
  }

  /** Undefined while the epoch lasts. */
  lostAtMs({ node, epoch }: Omit<SandboxId, "serial">): number | undefined {
    return this.rows.get(node)?.lostAtMs[epoch];
  }

  /** An edge that was declared lost gets its next epoch. */
  async join(hello: Hello): Promise<EdgeRow> {
    await this.refresh();
    const known = this.find(hello.identity);
    if (known === undefined) {
      if (hello.hasServed) {
        const cause = "this edge's data folder has served another cluster; give it a new one";
        throw problem("forbidden", cause);
      }
      await this.numbering.take(() => this.add(hello.identity));
      return this.join(hello);
    }
    return this.change(known.node, (stored) => {
      checkSecret(stored, hello);
      let row = stored;
      // A database that was restored may have missed the end of some.
      while (row.epoch < Math.min(hello.epoch, stored.epoch + maxMissedEpochs)) {
        row = { ...asLost(row), epoch: row.epoch + 1 };
      }
      return {
        ...row,
        ...{ name: hello.name, dsecVersion: hello.version, secretHash: hashOf(hello.secret) },
        ...{ epoch: row.epoch + Number(isLost(row)), joins: row.joins + 1 },
        ...{ isRemoved: false, awayUntilMs: 0 },
      };
    });
  }

  /** It adds nothing if another gateway takes the number first. */
  private async add(name: string): Promise<void> {
    const next = raw<number>`(select coalesce(max(node), -1) + 1 from edges)`;
    const row = { name, node: next, epoch: 1, version: 0, standing: null };
    const adding = this.sql.insertInto("edges").values(row);
    await adding.onConflict((it) => it.doNothing()).execute();
  }

  /** `change` may be called again, and may refuse by throwing. */
  async change(node: number, change: (row: EdgeRow) => EdgeRow): Promise<EdgeRow> {
    for (; ; await this.refresh()) {
      const after = await this.swap(change(this.rows.get(node)!));
      if (after !== null) return after;
    }
  }

  /** One compare and swap. Null if the stored row is no longer of this `version`. */
  async swap(changed: EdgeRow): Promise<EdgeRow | null> {
    const { identity, node, epoch, version, ...standing } = changed;
    const { numUpdatedRows } = await this.sql
      .updateTable("edges")
      .set({ epoch, version: version + 1, standing: JSON.stringify(standing) })
      .where("name", "=", identity)
      .where("version", "=", version)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) return null;
    this.absorb({ ...changed, version: version + 1 });
    return this.rows.get(node)!;
  }

  /** Takes in a row that has been stored, unless a newer one is known. */
  absorb(row: EdgeRow): void {
    const before = this.rows.get(row.node);
    if (before !== undefined && before.version >= row.version) return;
    this.rows.set(row.node, row);
    for (const listener of this.listeners) listener(row, before);
  }
}
