/** Opens a gateway's layer store: the one that it is given, or one beside its tables. */
import * as Effect from "effect/Effect";
import { refuse } from "../../../archive/errors.ts";
import { attemptInput } from "../../../core/errors.ts";
import { ChosenStore } from "../../layers/store/chosen-store.ts";
import type { ObjectTables } from "../../layers/store/database-tables.ts";
import { DatabaseStore } from "../../layers/store/database.ts";
import { type ObjectStore, unreachable } from "../../layers/store/objects.ts";
import * as Open from "../../layers/store/open.ts";
import { StoreFault, type Stores } from "../../layers/types.ts";
import type { SharedSettings } from "../../link/membership.ts";
import { hasCode } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import {
  every,
  makePrivateFolder,
  type Opened,
  opened,
  type Surroundings,
} from "../../resources.ts";
import { within } from "../../time.ts";
import type { Store } from "../tables.ts";
import { deploymentIn, inDatabase, inDataFolder, StoreClaim } from "./claim.ts";

const claimWaitMs = 6000;
const sweepPeriodMs = 10 * 60_000;

export interface ClaimedStores extends Stores {
  readonly claim: StoreClaim;
  /** What edges are told. */
  readonly shared: Pick<SharedSettings, "store" | "deployment">;
}

export function openDatabaseStore(url: string, drafts: string): Opened<DatabaseStore> {
  return Effect.gen(function* () {
    const pool = yield* opened(
      async () => (await import("../../store/postgres.ts")).openPostgres<ObjectTables>(url),
      (it) => it.destroy(),
    );
    const objects = new DatabaseStore(pool, drafts);
    yield* attemptInput(() => objects.check());
    return objects;
  });
}

/** A gateway that started in an outage may turn out to have another store than the rest. */
function onceClaimed(objects: ObjectStore, claim: StoreClaim): ObjectStore {
  return new ChosenStore({
    placeOf: (key) => objects.placeOf(key),
    async choose() {
      if (claim.isHeld) return objects;
      await claim.renew().catch((error: unknown) => {
        throw unreachable(objects.placeOf(""), error);
      });
      return objects;
    },
  });
}

/** An outage must not keep a daemon from its sandboxes, nor must a full disk. */
async function claimIfAble(claim: StoreClaim): Promise<void> {
  await claim.checkName();
  const claiming = claim.renew().catch((error: unknown) => {
    const isDiskFull = /^SQLITE_(FULL|IOERR)/.test((error as NodeJS.ErrnoException).code ?? "");
    if (!(error instanceof StoreFault || hasCode(error, "unavailable") || isDiskFull)) throw error;
  });
  await within(claimWaitMs, claiming);
}

export function openLayerStore(
  { config, folder, warn }: Surroundings,
  sql: Store,
  databaseUrl: string | undefined,
): Opened<ClaimedStores> {
  const [isShared, isDefault] = [databaseUrl !== undefined, config.layers.store === undefined];
  return Effect.gen(function* () {
    const address = yield* attemptInput(() => Open.addressOf(config.layers, folder));
    const drafts = yield* attemptInput(() => makePrivateFolder(folder, "drafts"));
    const { id: deployment } = yield* attemptInput(async () => {
      const row = await deploymentIn(sql);
      if (row.copying_from === null) return row;
      return refuse(`the copy of ${row.copying_from} is unfinished; run dsec store copy again`);
    });
    let stores: Stores;
    if (databaseUrl !== undefined && isDefault) {
      yield* attemptInput(() => Open.emptyPrivateFolder(drafts));
      const objects = yield* openDatabaseStore(databaseUrl, drafts);
      const sweep = (): Promise<void> => objects.sweep().catch(ignore);
      void sweep();
      yield* every(sweepPeriodMs, "clear away abandoned uploads", warn, sweep);
      stores = Open.storesOn(objects, { database: true }, drafts);
    } else {
      stores = yield* attemptInput(() => Open.openStores(address, drafts, warn));
    }
    const name = isDefault ? (isShared ? inDatabase : inDataFolder) : Open.nameOf(address);
    const claim = new StoreClaim({ sql, objects: stores.objects, deployment, name, isShared });
    yield* attemptInput(() => claimIfAble(claim));
    if (isShared)
      stores = Open.storesOn(onceClaimed(stores.objects, claim), stores.address, drafts);
    return { ...stores, claim, shared: { store: isDefault ? null : address, deployment } };
  });
}
