/** Embedded SQL behind the same asynchronous interface as a database server. */
import {
  type CompiledQuery,
  Kysely,
  sql as raw,
  type SqliteDatabase,
  SqliteDialect,
  type SqliteStatement,
} from "kysely";
import Database from "libsql";
import { InputError } from "../../core/errors.ts";
import { messageOf } from "../problem.ts";

// Lists of varying length make a statement each, so the cache needs a bound.
const maxCachedStatements = 256;

export type Statement = Pick<CompiledQuery, "sql" | "parameters">;

const databases = new WeakMap<object, SqliteDatabase>();

function connect(file: string): Database.Database {
  try {
    const database = new Database(file);
    // The lock keeps a second daemon out, and dies with the process. A commit survives kill -9
    // without an fsync; a power cut may undo the last ones, but it ends the sandboxes too.
    database.exec(`
      pragma locking_mode = exclusive;
      pragma journal_mode = wal;
      pragma synchronous = normal;
      begin exclusive; commit`);
    return database;
  } catch (error) {
    const isLocked = (error as { code?: string }).code === "SQLITE_BUSY";
    const cause = isLocked ? "another dsec daemon is using it" : messageOf(error);
    throw new InputError({ message: `cannot open ${file}: ${cause}` });
  }
}

function withCachedStatements(database: Database.Database): SqliteDatabase {
  const statements = new Map<string, SqliteStatement>();
  const prepare = (sql: string): SqliteStatement => {
    const statement = database.prepare(sql);
    return {
      reader: statement.reader,
      all: (values) => statement.all(values),
      // A full disk ends the transaction by itself, and a failed rollback would hide that cause.
      run: (values) =>
        sql === "rollback" && !database.inTransaction
          ? { changes: 0, lastInsertRowid: 0 }
          : statement.run(values),
      iterate: (values) => statement.iterate(values),
    };
  };
  return {
    close: () => {
      database.exec("pragma wal_checkpoint(truncate)");
      database.close();
    },
    prepare(sql) {
      if (statements.size >= maxCachedStatements) statements.clear();
      if (!statements.has(sql)) statements.set(sql, prepare(sql));
      return statements.get(sql)!;
    },
  };
}

export function openSqlite<Tables>(file: string): Kysely<Tables> {
  const database = withCachedStatements(connect(file));
  const sql = new Kysely<Tables>({ dialect: new SqliteDialect({ database }) });
  databases.set(sql, database);
  return sql;
}

/**
 * A transaction that does not yield, as the promises around a statement cost more than a small
 * write. `run` gives the number of rows that changed. `sql` must be from `openSqlite`.
 */
export function writeAtOnce<Tables, A>(
  sql: Kysely<Tables>,
  write: (run: (statement: Statement) => number) => A,
): Promise<A> {
  const database = databases.get(sql)!;
  const run = (it: Statement): number =>
    Number(database.prepare(it.sql).run(it.parameters).changes);
  // It waits its turn for the connection, or it could land within another transaction.
  return sql.getExecutor().provideConnection(() => {
    run({ sql: "begin", parameters: [] });
    try {
      const result = write(run);
      run({ sql: "commit", parameters: [] });
      return Promise.resolve(result);
    } catch (error) {
      run({ sql: "rollback", parameters: [] });
      throw error;
    }
  });
}

/** For a write that must outlast a power cut. It blocks for an fsync. */
export function durably<Tables, A>(
  database: Kysely<Tables>,
  write: (sql: Kysely<Tables>) => Promise<A>,
): Promise<A> {
  return database.connection().execute(async (sql) => {
    await raw`pragma synchronous = full`.execute(sql);
    return write(sql).finally(() => raw`pragma synchronous = normal`.execute(sql));
  });
}
