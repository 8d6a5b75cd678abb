/**
 * `dsec store copy`: takes a stopped daemon's store to PostgreSQL. The database is marked first, so
 * that no gateway starts on a part; the layers follow, and then all rows in one transaction.
 */
import * as Effect from "effect/Effect";
import { existsSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { refuse } from "../../../archive/errors.ts";
import { attemptInput } from "../../../core/errors.ts";
import type { DatabaseStore } from "../../layers/store/database.ts";
import { FolderSource } from "../../layers/store/folder-source.ts";
import { setOwner } from "../../layers/store/owner.ts";
import { makePrivateFolder, type Opened, opened } from "../../resources.ts";
import { migrate } from "../../store/migrate.ts";
import { describeDatabase } from "../../store/postgres.ts";
import { openSqlite } from "../../store/sqlite.ts";
import { isLost, Roster } from "../cluster/roster.ts";
import { deploymentIn, inDatabase, inDataFolder } from "../layers/claim.ts";
import { openDatabaseStore } from "../layers/open.ts";
import { movedNoteOf, openDatabase } from "../open-store.ts";
import { migrations, type Store, type Tables } from "../tables.ts";
import { type Copied, copyObjects, keysInFolder } from "./objects.ts";
import { copyTable, hasRows, tablesOf } from "./rows.ts";

/** For an operator to start the edges again. */
const excuseMs = 24 * 3_600_000;

export interface Moved {
  readonly rows: number;
  /** Or the name of the store that they stay in. */
  readonly layers: Copied | string;
}

async function reserve(
  from: Store,
  to: Store,
  id: string,
  source: string,
  url: string,
): Promise<void> {
  const name = describeDatabase(url);
  const found = await to.selectFrom("deployment").selectAll().executeTakeFirst();
  if (found?.id === id && found.copying_from === null) {
    refuse(`${name} holds this store already; start dsec gateway --db on it`);
  }
  for (const table of await tablesOf(from)) {
    if (await hasRows(to, table)) refuse(`${name} is not empty: it has rows in ${table}`);
  }
  const row = await deploymentIn(to, { id, store: null, copying_from: source });
  if (row.id !== id) refuse(`${name} is not empty: it is another deployment's`);
}

async function copyLayers(folder: string, to: DatabaseStore, deployment: string): Promise<Copied> {
  const keys = await keysInFolder(folder);
  // The daemon may have run on, and collected some, since a try that was cut off.
  const kept = new Set(keys);
  for (const key of await to.keys()) if (!kept.has(key)) await to.remove(key);
  const copied = await copyObjects(new FolderSource(folder), to, keys);
  await setOwner(to, deployment);
  return copied;
}

/** Or a new gateway would declare them lost, with their sandboxes, if they were slow to join it. */
async function excuseEdges(sql: Store): Promise<void> {
  const roster = new Roster(sql);
  await roster.refresh();
  for (const row of roster.rows.values()) {
    if (!isLost(row)) await roster.swap({ ...row, awayUntilMs: Date.now() + excuseMs });
  }
}

export function copyToDatabase(folder: string, url: string): Opened<Moved> {
  const file = join(folder, "gateway", "store.db");
  const close = (sql: Store): Promise<void> => sql.destroy();
  const lacking = `${folder} holds no store of its own; give the --data of a stopped dsec up`;
  return Effect.gen(function* () {
    // Its lock keeps the daemon out meanwhile.
    const from = yield* opened(
      () => (existsSync(file) ? openSqlite<Tables>(file) : refuse(lacking)),
      close,
    );
    const { id, store } = yield* attemptInput(async () => {
      if ((await tablesOf(from)).length === 0) refuse(lacking);
      await migrate(from, file, migrations);
      return deploymentIn(from);
    });
    const to = yield* opened(() => openDatabase(url), close);
    yield* attemptInput(() => reserve(from, to, id, `${folder} on ${hostname()}`, url));

    const ownLayers = join(folder, "layers");
    let layers: Moved["layers"] = store ?? "its layers.store";
    if (store === inDataFolder || (store === null && existsSync(ownLayers))) {
      const drafts = yield* attemptInput(() => makePrivateFolder(folder, "drafts"));
      const objects = yield* openDatabaseStore(url, drafts);
      layers = yield* attemptInput(() => copyLayers(ownLayers, objects, id));
    }

    const finish = async (sql: Store): Promise<Moved> => {
      let rows = 0;
      for (const table of await tablesOf(from)) rows += await copyTable(from, sql, table);
      await excuseEdges(sql);
      const claimed = typeof layers === "string" ? store : inDatabase;
      await sql.updateTable("deployment").set({ store: claimed, copying_from: null }).execute();
      // Before the commit, so that there are never two stores to go on with.
      writeFileSync(movedNoteOf(folder), `${describeDatabase(url)}\n`, { flush: true });
      return { rows, layers };
    };
    return yield* attemptInput(() => to.transaction().execute(finish));
  });
}
