import { type Kysely, PostgresAdapter, type SchemaModule, sql as raw } from "kysely";
import { InputError } from "../../core/errors.ts";

/** Takes a database from one format to the next. A released migration never changes. */
export type Migration = (schema: SchemaModule) => Promise<void>;

// "dsec" in ASCII.
const migrationLock = 0x64736563;

/** The format's version is the number of migrations that have run. All of them run, or none. */
export async function migrate<Tables>(
  database: Kysely<Tables>,
  name: string,
  migrations: readonly Migration[],
): Promise<void> {
  const versioned = database as unknown as Kysely<{ format: { version: number } }>;
  await versioned.transaction().execute(async (sql) => {
    // Several gateways may start at once.
    if (sql.getExecutor().adapter instanceof PostgresAdapter) {
      await raw`select pg_advisory_xact_lock(${migrationLock})`.execute(sql);
    }
    await sql.schema.createTable("format").ifNotExists().addColumn("version", "integer").execute();
    const row = await sql.selectFrom("format").select("version").executeTakeFirst();
    const version = row?.version ?? 0;
    if (version > migrations.length) {
      const message = `${name} has format ${version}, and this dsec reads up to ${migrations.length}; upgrade dsec`;
      throw new InputError({ message });
    }
    for (const migration of migrations.slice(version)) await migration(sql.schema);
    await sql.deleteFrom("format").execute();
    await sql.insertInto("format").values({ version: migrations.length }).execute();
  });
}
