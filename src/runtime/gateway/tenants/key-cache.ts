/** A gateway's copy of every valid key, which outlasts an outage of the store. */
import type { KeyInfo } from "../../../sdk/api/keys.ts";
import { type Permission, permissions } from "../../../sdk/api/permissions.ts";
import type { Store, Tables } from "../tables.ts";
import { usualPermissions } from "./authority.ts";
import { hashOf, type Identity, readRolloutSecret } from "./secrets.ts";
import { missGapMs, sharedRun } from "./shared-run.ts";

export type KeyRow = Tables["api_keys"];

export const keysSubject = "keys";
/** How long the row of a rollout's revoked key stays, for every gateway to learn of its end. */
export const tombstoneMs = 3_600_000;

export function infoOf(row: KeyRow): KeyInfo {
  const admin = row.is_admin === 1;
  const stored = JSON.parse(row.permissions ?? "null") as Permission[] | null;
  return {
    ...{ id: row.id, name: row.name, project: row.project, admin },
    permissions: admin ? permissions : (stored ?? usualPermissions),
    ...{ madeBy: row.made_by, createdAtMs: row.created_at_ms, expiresAtMs: row.expires_at_ms },
  };
}

/** A slice of the text would keep all of it alive. */
function packed(hash: string): string {
  return Buffer.from(hash, "hex").toString("latin1");
}

export class KeyCache {
  /** Reads what has changed in the store. */
  readonly catchUp = sharedRun(() => this.read());
  /** The same, at a bounded rate. */
  readonly catchUpOnMiss = sharedRun(this.catchUp, missGapMs);
  private readonly sql: Store;
  private readonly beforeNewKeys: () => Promise<void>;
  /** By hash. */
  private named = new Map<string, KeyInfo>();
  /** Their hashes, packed. */
  private ofRollouts = new Set<string>();
  private revision = 0;
  private readAtMs = -Infinity;

  constructor(sql: Store, beforeNewKeys: () => Promise<void>) {
    this.sql = sql;
    this.beforeNewKeys = beforeNewKeys;
  }

  /** It may have expired. */
  find(secret: string): Identity | null {
    const hash = hashOf(secret);
    const named = this.named.get(hash);
    return named ?? (this.ofRollouts.has(packed(hash)) ? readRolloutSecret(secret) : null);
  }

  private async read(): Promise<void> {
    const atMs = Date.now();
    // After so long, the rows that told of some revocations may be gone.
    await (atMs - this.readAtMs > tombstoneMs / 2 ? this.readAll() : this.readChanges());
    this.readAtMs = atMs;
  }

  private async readAll(): Promise<void> {
    // First, so that a change which falls between these queries is read again.
    const counted = this.sql.selectFrom("revisions").where("subject", "=", keysSubject);
    const { revision = 0 } = (await counted.select("revision").executeTakeFirst()) ?? {};
    const valid = this.sql
      .selectFrom("api_keys")
      .where("revoked_at_ms", "is", null)
      .where("is_join", "=", 0);
    const named = await valid.where("rollout_id", "is", null).selectAll().execute();
    const ofRollouts = await valid.where("rollout_id", "is not", null).select("hash").execute();
    await this.beforeNewKeys();
    this.named = new Map(named.map((row) => [row.hash, infoOf(row)]));
    this.ofRollouts = new Set(ofRollouts.map(({ hash }) => packed(hash)));
    this.revision = revision;
  }

  /** Changes commit in the order of their revisions, so none can turn up behind this. */
  private async readChanges(): Promise<void> {
    const changed = this.sql.selectFrom("api_keys").where("revision", ">", this.revision);
    const rows = await changed.selectAll().execute();
    if (rows.some((it) => it.rollout_id === null && it.revoked_at_ms === null)) {
      await this.beforeNewKeys();
    }
    for (const row of rows) {
      const isValid = row.revoked_at_ms === null;
      if (row.rollout_id !== null) this.ofRollouts[isValid ? "add" : "delete"](packed(row.hash));
      else if (isValid) this.named.set(row.hash, infoOf(row));
      else this.named.delete(row.hash);
      this.revision = Math.max(this.revision, row.revision!);
    }
  }
}
