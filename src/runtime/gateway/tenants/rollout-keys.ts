/** Writes rollouts' keys. They come and go in thousands, so those of one moment share a commit. */
import { randomBytes } from "node:crypto";
import type { KeyInfo } from "../../../sdk/api/keys.ts";
import { problem } from "../../problem.ts";
import type { RolloutRef } from "../caller.ts";
import type { Revisions } from "../cluster/revisions.ts";
import { usualPermissionsOf } from "./authority.ts";
import { type KeyRow, keysSubject } from "./key-cache.ts";
import { hashOf, makeRolloutSecret } from "./secrets.ts";
import { inStatements, sharedRun } from "./shared-run.ts";

type NewRow = Omit<KeyRow, "name" | "permissions" | "expires_at_ms" | "revoked_at_ms" | "revision">;

export class RolloutKeys {
  private readonly revisions: Revisions;
  private readonly made: NewRow[] = [];
  /** Rollouts' ids. */
  private readonly ended: string[] = [];
  private readonly store = sharedRun(() => this.write(this.made.splice(0), this.ended.splice(0)));

  constructor(revisions: Revisions) {
    this.revisions = revisions;
  }

  /** Gives its secret. It is in no list, and lasts until `removeAllOf` or the end of its maker. */
  async create(maker: KeyInfo, rollout: RolloutRef): Promise<string> {
    const secret = makeRolloutSecret(rollout, { ...maker, permissions: usualPermissionsOf(maker) });
    this.made.push({
      ...{ id: `key-${randomBytes(12).toString("hex")}`, hash: hashOf(secret) },
      ...{ project: maker.project, made_by: maker.id, rollout_id: rollout.id },
      ...{ is_admin: 0, is_join: 0, created_at_ms: Date.now() },
    });
    if ((await this.store()).has(maker.id)) return secret;
    throw problem("unauthorized", "the API key has been revoked");
  }

  async removeAllOf(rolloutId: string): Promise<void> {
    this.ended.push(rolloutId);
    await this.store();
  }

  /** Gives the makers that are still valid. The keys of the others are not stored. */
  private write(made: readonly NewRow[], ended: readonly string[]): Promise<Set<string>> {
    return this.revisions.change(keysSubject, async (sql, revision) => {
      for (const ids of inStatements(ended)) {
        const revoking = sql.updateTable("api_keys").set({ revoked_at_ms: Date.now(), revision });
        await revoking.where("rollout_id", "in", ids).execute();
      }
      const makers = new Set<string>();
      const valid = sql.selectFrom("api_keys").select("id").where("revoked_at_ms", "is", null);
      for (const ids of inStatements([...new Set(made.map((it) => it.made_by!))])) {
        for (const { id } of await valid.where("id", "in", ids).execute()) makers.add(id);
      }
      for (const rows of inStatements(made.filter((it) => makers.has(it.made_by!)))) {
        await sql
          .insertInto("api_keys")
          .values(rows.map((it) => ({ ...it, revision })))
          .execute();
      }
      return makers;
    });
  }
}
