/** Opens a gateway's store: a database that it shares, or a file in its data folder. */
import * as Effect from "effect/Effect";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { refuse } from "../../archive/errors.ts";
import { attemptInput, InputError } from "../../core/errors.ts";
import { messageOf } from "../problem.ts";
import { makePrivateFolder, type Opened, opened } from "../resources.ts";
import { migrate } from "../store/migrate.ts";
import { openSqlite } from "../store/sqlite.ts";
import { migrations, type Store, type Tables } from "./tables.ts";

/** A file that `dsec store copy` leaves. */
export function movedNoteOf(folder: string): string {
  return join(folder, "gateway", "moved");
}

function checkNotMoved(folder: string): void {
  const note = movedNoteOf(folder);
  if (!existsSync(note)) return;
  const remedy = `use dsec gateway --db, or delete ${note} to go back to the store as it was`;
  refuse(`the store was copied to ${readFileSync(note, "utf8").trim()}; ${remedy}`);
}

export async function openDatabase(url: string): Promise<Store> {
  const { describeDatabase, openPostgres } = await import("../store/postgres.ts");
  const sql = openPostgres<Tables>(url);
  try {
    await migrate(sql, describeDatabase(url), migrations);
    return sql;
  } catch (error) {
    await sql.destroy();
    throw new InputError({ message: messageOf(error) });
  }
}

export function openStore(folder: string, databaseUrl: string | undefined): Opened<Store> {
  const close = (sql: Store): Promise<void> => sql.destroy();
  return Effect.gen(function* () {
    const file = yield* attemptInput(() => join(makePrivateFolder(folder, "gateway"), "store.db"));
    // Beside a database too, as its lock keeps a second gateway out of the folder.
    const own = yield* opened(() => openSqlite<Tables>(file), close);
    if (databaseUrl !== undefined) return yield* opened(() => openDatabase(databaseUrl), close);
    yield* attemptInput(() => checkNotMoved(folder));
    yield* attemptInput(() => migrate(own, file, migrations));
    return own;
  });
}
