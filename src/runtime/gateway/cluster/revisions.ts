/** Tells each gateway when its copy of something in the store is out of date. */
import type { Store } from "../tables.ts";

interface Watch {
  readonly reload: () => Promise<void>;
  loaded: number;
  turn: Promise<unknown>;
}

export class Revisions {
  private readonly sql: Store;
  private readonly watches = new Map<string, Watch>();

  constructor(sql: Store) {
    this.sql = sql;
  }

  /** Calls `reload` now, and then within a beat of each change, one call at a time. */
  async watch(subject: string, reload: () => Promise<void>): Promise<void> {
    this.watches.set(subject, { reload, loaded: -1, turn: Promise.resolve() });
    await this.poll();
  }

  /** Makes a change and counts it, both or neither. Changes of one subject take turns. */
  async change<A>(
    subject: string,
    write: (sql: Store, revision: number) => Promise<A>,
  ): Promise<A> {
    const result = await this.sql.transaction().execute(async (sql) => {
      const { revision } = await sql
        .insertInto("revisions")
        .values({ subject, revision: 1 })
        .onConflict((it) =>
          it
            .column("subject")
            .doUpdateSet((of) => ({ revision: of("revisions.revision", "+", 1) })),
        )
        .returning("revision")
        .executeTakeFirstOrThrow();
      return write(sql, revision);
    });
    await this.poll();
    return result;
  }

  async poll(): Promise<void> {
    const rows = await this.sql.selectFrom("revisions").selectAll().execute();
    const reloads = [...this.watches].map(([subject, watch]) => {
      const revision = rows.find((it) => it.subject === subject)?.revision ?? 0;
      const catchUp = async (): Promise<void> => {
        if (revision <= watch.loaded) return;
        await watch.reload();
        watch.loaded = revision;
      };
      return (watch.turn = watch.turn.then(catchUp, catchUp));
    });
    await Promise.all(reloads);
  }
}
