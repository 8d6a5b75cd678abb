/** The gateways that share a database. Each writes its own row at every beat. */
import type { GatewayAddress } from "../../link/membership.ts";
import { nowMs } from "../../time.ts";
import { hashOf, makeSecret } from "../keys.ts";
import type { Store } from "../tables.ts";

export interface GatewayRow extends GatewayAddress {
  readonly secretHash: string;
  readonly reaches: readonly number[];
  readonly beatAtMs: number;
  /** When this gateway last saw that change, by its own clock. */
  readonly movedAtMs: number;
}

const replacedAfterMs = 3000;
const silentAfterMs = 10_000;
const goneAfterMs = 60_000;

export class GatewayRows {
  readonly id: number;
  readonly secret = makeSecret();
  /** By id, as last read. */
  others = new Map<number, GatewayRow>();
  /** Where the others and the edges dial this one. Null on a store that only it can open. */
  url: string | null = null;
  private readonly sql: Store;
  private readAtMs = 0;

  constructor(sql: Store, id: number) {
    this.sql = sql;
    this.id = id;
  }

  /** As of the last time that the store answered. One that has just died may be among them. */
  get living(): GatewayRow[] {
    return [...this.others.values()].filter((it) => this.readAtMs - it.movedAtMs < silentAfterMs);
  }

  isAlive(id: number): boolean {
    return id === this.id || this.living.some((it) => it.id === id);
  }

  /** The oldest does the chores. For a while there may be none, or two. */
  get isEldest(): boolean {
    return this.living.every(({ id }) => id > this.id);
  }

  /** With those that are silent, since they may lack only the store. */
  get addresses(): GatewayAddress[] {
    const { id, url } = this;
    const others = [...this.others.values()].map((it) => ({ id: it.id, url: it.url }));
    return url === null ? [] : [{ id, url }, ...others].sort((a, b) => a.id - b.id);
  }

  async beat(reaches: readonly number[], isLinked: (id: number) => boolean): Promise<void> {
    const { sql, id, url } = this;
    if (url === null) return;
    const changing = { beat_at_ms: Math.round(nowMs()), reaches: JSON.stringify(reaches) };
    await sql
      .insertInto("gateways")
      .values({ id, url, secret_hash: hashOf(this.secret), ...changing })
      .onConflict((it) => it.column("id").doUpdateSet(changing))
      .execute();
    await this.read();
    for (const other of this.others.values()) {
      // A gateway that was killed has come back, or one that was cut off will write its row again.
      const limitMs = other.url === url ? replacedAfterMs : goneAfterMs;
      if (this.readAtMs - other.movedAtMs < limitMs || isLinked(other.id)) continue;
      const row = sql.deleteFrom("gateways").where("id", "=", other.id);
      await row.where("beat_at_ms", "=", other.beatAtMs).execute();
    }
  }

  async read(): Promise<void> {
    const rows = this.sql.selectFrom("gateways").selectAll().where("id", "<>", this.id);
    const stored = await rows.execute();
    // Nobody could write during an outage.
    const wasAway = nowMs() - this.readAtMs > silentAfterMs / 2;
    this.readAtMs = nowMs();
    const read = stored.map(
      ({ id, url, secret_hash: secretHash, beat_at_ms: beatAtMs, reaches }) => {
        const before = this.others.get(id);
        const movedAtMs = before?.beatAtMs === beatAtMs && !wasAway ? before.movedAtMs : nowMs();
        return {
          id,
          url,
          secretHash,
          beatAtMs,
          movedAtMs,
          reaches: JSON.parse(reaches) as number[],
        };
      },
    );
    this.others = new Map(read.map((it) => [it.id, it]));
  }

  async leave(): Promise<void> {
    if (this.url === null) return;
    this.url = null;
    await this.sql.deleteFrom("gateways").where("id", "=", this.id).execute();
  }
}
