/** `dsec store export`: takes the layers of a cluster that has outgrown its database to a store of their own. */
import * as Effect from "effect/Effect";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { refuse } from "../../../archive/errors.ts";
import { attemptInput } from "../../../core/errors.ts";
import { nameOf, objectsAt } from "../../layers/store/open.ts";
import { ownerKey, ownerOf, setOwner } from "../../layers/store/owner.ts";
import type { DirectAddress } from "../../layers/types.ts";
import { type Opened, opened } from "../../resources.ts";
import { inDatabase, isAnyGatewayRunning } from "../layers/claim.ts";
import { openDatabaseStore } from "../layers/open.ts";
import { openDatabase } from "../open-store.ts";
import { type Copied, copyObjects } from "./objects.ts";

/** Until its last steps the database remains the store. It keeps its copies. */
export function exportLayers(url: string, address: DirectAddress): Opened<Copied> {
  return Effect.gen(function* () {
    const sql = yield* opened(
      () => openDatabase(url),
      (it) => it.destroy(),
    );
    const drafts = yield* opened(
      () => mkdtempSync(join(tmpdir(), "dsec-export-")),
      (it) => rmSync(it, { recursive: true, force: true }),
    );
    const from = yield* openDatabaseStore(url, drafts);
    const checkStopped = async (): Promise<void> => {
      if (await isAnyGatewayRunning(sql)) refuse("stop every gateway first; sandboxes run on");
    };
    return yield* attemptInput(async () => {
      const row = await sql.selectFrom("deployment").selectAll().executeTakeFirst();
      if (row?.store !== inDatabase) {
        refuse(`the database keeps no layers${row?.store ? `: they are in ${row.store}` : ""}`);
      }
      await checkStopped();
      const to = await objectsAt(address, drafts);
      await to.check();
      if (![null, row.id].includes(await ownerOf(to))) {
        refuse(`layers.store: ${nameOf(address)} belongs to another deployment`);
      }
      const copied = await copyObjects(from, to, await from.keys());
      await checkStopped();
      await setOwner(to, row.id);
      await sql
        .updateTable("deployment")
        .set({ store: nameOf(address) })
        .execute();
      await from.remove(ownerKey);
      return copied;
    });
  });
}
