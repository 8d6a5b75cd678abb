/**
 * Keeps one gateway from removing an object that another is adding. A remover writes its mark and
 * then looks for rows; an adder writes its row and then looks for a mark. So one sees the other.
 */
import type { Store, Tables } from "../tables.ts";

export type Kind = Tables["removals"]["kind"];

/** A mark is then taken for a dead gateway's. The gateways' clocks must agree to a minute or so. */
const lapsesAfterMs = 5 * 60_000;
const startWithinMs = 60_000;

export class Removals {
  private readonly sql: Store;

  constructor(sql: Store) {
    this.sql = sql;
  }

  async isUnderWay(digest: string): Promise<boolean> {
    const marks = this.sql.selectFrom("removals").select("digest").where("digest", "=", digest);
    const fresh = marks.where("started_at_ms", ">=", Date.now() - lapsesAfterMs);
    return (await fresh.executeTakeFirst()) !== undefined;
  }

  /** Those that were cut off, and may have left an object with no row. */
  lapsed(): Promise<Tables["removals"][]> {
    const marks = this.sql.selectFrom("removals").selectAll();
    return marks.where("started_at_ms", "<", Date.now() - lapsesAfterMs).execute();
  }

  /** Does nothing if another is at it. After a failure the mark stays, as the store may yet obey. */
  async run(
    { kind, digest }: { readonly kind: Kind; readonly digest: string },
    isUnused: () => Promise<boolean>,
    remove: () => Promise<void>,
  ): Promise<void> {
    const startMs = Date.now();
    const mark = await this.sql
      .insertInto("removals")
      .values({ digest, kind, started_at_ms: startMs })
      .onConflict((it) =>
        it
          .column("digest")
          .doUpdateSet({ started_at_ms: startMs })
          .where("removals.started_at_ms", "<", startMs - lapsesAfterMs),
      )
      .returning("digest")
      .executeTakeFirst();
    if (mark === undefined) return;
    if (await isUnused()) {
      // This gateway has stood still, and its mark could lapse before the object is gone.
      if (Date.now() - startMs > startWithinMs) return;
      await remove();
    }
    const own = this.sql.deleteFrom("removals").where("digest", "=", digest);
    await own.where("started_at_ms", "=", startMs).execute();
  }
}
