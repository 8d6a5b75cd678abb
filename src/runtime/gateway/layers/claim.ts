/** Makes sure that a layer store is this deployment's, and that all of its gateways have the same. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { refuse } from "../../../archive/errors.ts";
import type { ObjectStore } from "../../layers/store/objects.ts";
import { ownerKey, ownerOf, setOwner } from "../../layers/store/owner.ts";
import { StoreFault } from "../../layers/types.ts";
import { within } from "../../time.ts";
import type { Store, Tables } from "../tables.ts";

/** The names of the two default stores. */
export const inDataFolder = "the data folder";
export const inDatabase = "the database";

// More than two beats.
const watchMs = 2500;
const markLimitMs = 5000;

export interface ClaimParts {
  readonly sql: Store;
  readonly objects: ObjectStore;
  readonly deployment: string;
  readonly name: string;
  /** Whether other gateways can open `sql`. */
  readonly isShared: boolean;
}

/** `first` becomes the row if there is none. */
export async function deploymentIn(
  sql: Store,
  first: Tables["deployment"] = { id: randomUUID(), store: null, copying_from: null },
): Promise<Tables["deployment"]> {
  const row = sql.selectFrom("deployment").selectAll();
  // A full disk must not keep a daemon from starting again.
  const found = await row.executeTakeFirst();
  if (found !== undefined) return found;
  const adding = sql.insertInto("deployment").values(first);
  await adding.onConflict((it) => it.doNothing()).execute();
  return row.executeTakeFirstOrThrow();
}

export async function isAnyGatewayRunning(sql: Store): Promise<boolean> {
  const beats = async (): Promise<string[]> =>
    (await sql.selectFrom("gateways").selectAll().execute()).map(
      (it) => `${it.id} ${it.beat_at_ms}`,
    );
  const before = new Set(await beats());
  if (before.size === 0) return false;
  await sleep(watchMs);
  return (await beats()).some((it) => !before.has(it));
}

/** Its methods throw an `InputError` for a wrong store, and a `StoreFault` in an outage. */
export class StoreClaim {
  isHeld = false;
  private readonly parts: ClaimParts;
  private renewing: Promise<void> | null = null;

  constructor(parts: ClaimParts) {
    this.parts = parts;
  }

  /** Needs no answer from the store. A copy of one is as good as it only once nobody uses that. */
  async checkName(): Promise<void> {
    const { sql, name, isShared } = this.parts;
    const { store } = await deploymentIn(sql);
    if (!isShared || store === null || store === name || !(await isAnyGatewayRunning(sql))) return;
    refuse(
      `layers.store: the other gateways keep layers in ${store}, and this one would in ${name}; give all the same`,
    );
  }

  renew(): Promise<void> {
    return (this.renewing ??= this.claim().finally(() => (this.renewing = null)));
  }

  private async claim(): Promise<void> {
    const { sql, objects, deployment, name } = this.parts;
    const isMarked = (await ownerOf(objects)) === deployment;
    if (!isMarked || (await deploymentIn(sql)).store !== name) {
      this.isHeld = false;
      await this.checkName();
      await sql.transaction().execute((it) => this.mark(it));
    }
    this.isHeld = true;
  }

  /** Under the row's lock, as gateways with different stores may start at once. */
  private async mark(sql: Store): Promise<void> {
    const { objects, name } = this.parts;
    const locking = sql.updateTable("deployment").set((it) => ({ id: it.ref("id") }));
    const { store } = await locking.returning("store").executeTakeFirstOrThrow();
    if ((await within(markLimitMs, this.markAfter(store))) === undefined) {
      throw new StoreFault("unreachable", `the layer store at ${objects.placeOf("")} is silent`);
    }
    await sql.updateTable("deployment").set({ store: name }).execute();
  }

  private async markAfter(claimed: string | null): Promise<true> {
    const { objects, deployment, name, isShared } = this.parts;
    const [owner, marker] = [await ownerOf(objects), objects.placeOf(ownerKey)];
    if (owner === deployment) return true;
    if (owner !== null && name !== inDataFolder) {
      const remedy = `give this one another, or delete ${marker} if that one is gone for good`;
      refuse(`layers.store belongs to another deployment: ${remedy}`);
    }
    if (isShared && claimed !== null) {
      const cause =
        claimed === name
          ? `${name} is not the store of that name that this cluster has claimed, as it lacks ${ownerKey}; every gateway must see the same one`
          : `this cluster keeps its layers in ${claimed}, and not in ${name}; give every gateway that, or move the layers first`;
      refuse(`layers.store: ${cause}${claimed === inDatabase ? " with dsec store export" : ""}`);
    }
    await setOwner(objects, deployment);
    return true;
  }
}
