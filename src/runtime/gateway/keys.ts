/** API keys. Secrets that we make are random, so a plain hash is enough to store. */
import type { SelectQueryBuilder } from "kysely";
import { createHash, randomBytes } from "node:crypto";
import type { KeyInfo, NewKey } from "../../sdk/api/keys.ts";
import { permissions } from "../../sdk/api/permissions.ts";
import { problem, quoted } from "../problem.ts";
import type { Caller, RolloutRef } from "./caller.ts";
import type { Store, Tables } from "./tables.ts";

export interface Identity extends KeyInfo, Caller {}

const adminProject = "default";

export function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

function infoOf({ id, project, is_admin, created_at_ms }: Tables["api_keys"]): KeyInfo {
  const held = is_admin === 1 ? permissions : (["read", "run", "images"] as const);
  return { id, project, admin: is_admin === 1, permissions: held, createdAtMs: created_at_ms };
}

export function makeSecret(): string {
  return `dsec_${randomBytes(24).toString("base64url")}`;
}

export class Keys {
  private readonly sql: Store;
  private readonly known = new Map<string, Identity>();

  constructor(sql: Store) {
    this.sql = sql;
  }

  async identify(secret: string): Promise<Identity | null> {
    const hash = hashOf(secret);
    const known = this.known.get(hash);
    if (known !== undefined) return known;
    const row = await this.valid().where("hash", "=", hash).selectAll().executeTakeFirst();
    if (row === undefined) return null;
    const rollout = row.rollout === null ? undefined : (JSON.parse(row.rollout) as RolloutRef);
    this.known.set(hash, { ...infoOf(row), rollout });
    return this.known.get(hash)!;
  }

  /** False if the secret is already a project's key, or was revoked: neither is promoted. */
  async admitAdmin(secret: string): Promise<boolean> {
    await this.insert(secret, adminProject, true);
    return (await this.identify(secret))?.admin === true;
  }

  async create(project: string): Promise<NewKey> {
    const secret = makeSecret();
    return { ...(await this.insert(secret, project, false)), secret };
  }

  /** Gives its secret. It is in no list, and lasts until `removeAllOf`. */
  async createFor(project: string, rollout: RolloutRef): Promise<string> {
    const secret = makeSecret();
    await this.insert(secret, project, false, rollout);
    return secret;
  }

  async removeAllOf(rolloutId: string): Promise<void> {
    const removing = this.sql.deleteFrom("api_keys").where("rollout_id", "=", rolloutId);
    for (const { hash } of await removing.returning("hash").execute()) this.known.delete(hash);
  }

  async list(): Promise<KeyInfo[]> {
    const listed = this.valid().where("rollout_id", "is", null);
    return (await listed.selectAll().orderBy("created_at_ms").execute()).map(infoOf);
  }

  async revoke(id: string): Promise<void> {
    const revoking = this.sql.updateTable("api_keys").set({ revoked_at_ms: Date.now() });
    const { numUpdatedRows } = await revoking.where("id", "=", id).executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) throw problem("not-found", `there is no key ${quoted(id)}`);
    this.known.clear();
  }

  private valid(): SelectQueryBuilder<Tables, "api_keys", object> {
    return this.sql
      .selectFrom("api_keys")
      .where("revoked_at_ms", "is", null)
      .where("is_join", "=", 0);
  }

  private async insert(
    secret: string,
    project: string,
    isAdmin: boolean,
    rollout?: RolloutRef,
  ): Promise<KeyInfo> {
    const row = {
      id: `key-${randomBytes(6).toString("hex")}`,
      hash: hashOf(secret),
      project,
      is_admin: Number(isAdmin),
      created_at_ms: Date.now(),
      revoked_at_ms: null,
      is_join: 0,
      rollout_id: rollout?.id ?? null,
      rollout: rollout ? JSON.stringify(rollout) : null,
    };
    await this.sql
      .insertInto("api_keys")
      .values(row)
      .onConflict((it) => it.doNothing())
      .execute();
    return infoOf(row);
  }
}
