/** A store in PostgreSQL, for gateways that share nothing else. */
import { type Kysely, sql as raw } from "kysely";
import { randomUUID } from "node:crypto";
import type { FileHandle } from "node:fs/promises";
import { ignore, Slots } from "../../promises.ts";
import type { ObjectTables } from "./database-tables.ts";
import { throughDraft } from "./draft.ts";
import { readAt } from "./folder-source.ts";
import { missing, type ObjectStore, unreachable, type WriteAt } from "./objects.ts";
import { RangedSource } from "./ranged-source.ts";

type Sql = Kysely<ObjectTables>;

const chunkBytes = 1024 * 1024;
/** Also the most connections that it takes. */
const statementsAtOnce = 4;
const chunksPerNote = 64;
const chunksPerDelete = 64;
const abandonedAfterMs = 3_600_000;
const discarded = { key: null, written_at_ms: 0 };

/** PostgreSQL then skips its slow compressor, and can read a part of a chunk. */
async function storeUncompressed(sql: Sql): Promise<void> {
  const { rows } = await raw`select from pg_attribute
    where attrelid = 'object_chunks'::regclass and attname = 'content' and attstorage = 'e'`.execute(
    sql,
  );
  if (rows.length > 0) return;
  await raw`alter table object_chunks alter content set storage external`.execute(sql);
}

export class DatabaseStore extends RangedSource implements ObjectStore {
  private readonly sql: Sql;
  private readonly drafts: string;
  private readonly slots = new Slots(statementsAtOnce);

  /** `sql` should be a pool of its own, so that no create waits behind cold reads. */
  constructor(sql: Sql, drafts: string) {
    super();
    this.sql = sql;
    this.drafts = drafts;
  }

  placeOf(key: string): string {
    return `${key} (in the database)`;
  }

  async readPiece(
    key: string,
    start: number,
    bytes: number,
    signal?: AbortSignal,
  ): Promise<Buffer> {
    const end = start + bytes;
    const within = (byte: number): unknown =>
      raw`least(greatest(${byte}::bigint - position::bigint * ${chunkBytes}, 0), ${chunkBytes})::int`;
    // One statement, so that it sees one object even while that is replaced.
    const query = raw<{ part: Buffer | null }>`
      select substr(content, ${within(start)} + 1, ${within(end)} - ${within(start)}) as part
      from objects left join object_chunks on object = id
        and position >= ${Math.floor(start / chunkBytes)}::bigint
        and position < ${Math.ceil(end / chunkBytes)}::bigint
      where key = ${key} order by position`;
    const { rows } = await this.run(key, (sql) => (signal?.throwIfAborted(), query.execute(sql)));
    if (rows.length === 0) throw missing(this.placeOf(key));
    return Buffer.concat(rows.flatMap(({ part }) => (part === null ? [] : [part])));
  }

  put<A>(fill: (write: WriteAt) => Promise<A>, keyOf: (filled: A) => string): Promise<A> {
    return throughDraft(this.drafts, fill, async (filled, file) => {
      const [id, key] = [randomUUID(), keyOf(filled)];
      await this.upload(id, key, file);
      await this.clear(await this.run(key, (sql) => this.publish(sql, id, key))).catch(ignore);
    });
  }

  async remove(key: string): Promise<void> {
    await this.clear(await this.run(key, (sql) => this.unpublish(sql, key))).catch(ignore);
  }

  async check(): Promise<void> {
    await this.run("v1", storeUncompressed);
  }

  async keys(): Promise<string[]> {
    const named = this.sql.selectFrom("objects").select("key").where("key", "is not", null);
    return (await this.run("v1", () => named.execute())).map(({ key }) => key!);
  }

  /** Clears away what uploads and removals left when they were cut off. Others may be at it too. */
  async sweep(): Promise<void> {
    const abandoned = this.sql
      .updateTable("objects")
      .set(discarded)
      .where("key", "is", null)
      .where("written_at_ms", "<", Date.now() - abandonedAfterMs);
    await this.clear(await this.run("v1", () => abandoned.returning("id").execute()));
  }

  private async upload(id: string, key: string, file: FileHandle): Promise<void> {
    const row = { id, key: null, written_at_ms: Date.now() };
    await this.run(key, (sql) => sql.insertInto("objects").values(row).execute());
    const { size } = await file.stat();
    for (let position = 0; position * chunkBytes < size; position++) {
      const content = await readAt(file, position * chunkBytes, chunkBytes);
      await this.run(key, async (sql) => {
        await sql.insertInto("object_chunks").values({ object: id, position, content }).execute();
        if ((position + 1) % chunksPerNote === 0) await this.note(sql, id, null);
      });
    }
  }

  /** Fails if it has been taken for abandoned, as chunks of it may then be gone. */
  private async note(sql: Sql, id: string, key: string | null): Promise<void> {
    const { numUpdatedRows } = await sql
      .updateTable("objects")
      .set({ key, written_at_ms: Date.now() })
      .where("id", "=", id)
      .where("written_at_ms", ">", 0)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) throw new Error("the upload stalled, and was cleared away");
  }

  /** Gives what it replaced. */
  private publish(pool: Sql, id: string, key: string): Promise<{ id: string }[]> {
    return pool.transaction().execute(async (sql) => {
      // Or two uploads could both find the key free.
      await raw`select pg_advisory_xact_lock(hashtextextended(${key}, 0))`.execute(sql);
      const replaced = await this.unpublish(sql, key);
      await this.note(sql, id, key);
      return replaced;
    });
  }

  private unpublish(sql: Sql, key: string): Promise<{ id: string }[]> {
    const named = sql.updateTable("objects").where("key", "=", key);
    return named.set(discarded).returning("id").execute();
  }

  /** In short statements, as an object may have 256 GiB. */
  private async clear(objects: readonly { id: string }[]): Promise<void> {
    for (const { id } of objects) {
      const chunks = this.sql.selectFrom("object_chunks").where("object", "=", id);
      const some = this.sql
        .deleteFrom("object_chunks")
        .where("object", "=", id)
        .where("position", "in", chunks.select("position").limit(chunksPerDelete));
      for (let deleted = chunksPerDelete; deleted === chunksPerDelete;) {
        deleted = Number((await this.run(id, () => some.executeTakeFirstOrThrow())).numDeletedRows);
      }
      await this.run(id, (sql) => sql.deleteFrom("objects").where("id", "=", id).execute());
    }
  }

  private async run<A>(key: string, statement: (sql: Sql) => Promise<A>): Promise<A> {
    await this.slots.take();
    try {
      return await statement(this.sql);
    } catch (error) {
      throw unreachable(this.placeOf(key), error);
    } finally {
      this.slots.give();
    }
  }
}
