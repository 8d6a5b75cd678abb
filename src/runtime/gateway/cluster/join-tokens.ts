/** The secrets that admit edges. They are stored as keys are, and each gateway has all of them. */
import { randomBytes } from "node:crypto";
import { hashOf } from "../keys.ts";
import type { Store } from "../tables.ts";
import type { Revisions } from "./revisions.ts";

const subject = "join tokens";

export class JoinTokens {
  private readonly sql: Store;
  private readonly revisions: Revisions;
  private hashes = new Set<string>();

  constructor(sql: Store, revisions: Revisions) {
    this.sql = sql;
    this.revisions = revisions;
  }

  load(): Promise<void> {
    const valid = this.sql.selectFrom("api_keys").where("revoked_at_ms", "is", null);
    return this.revisions.watch(subject, async () => {
      const rows = await valid.select("hash").where("is_join", "=", 1).execute();
      this.hashes = new Set(rows.map(({ hash }) => hash));
    });
  }

  async isValid(secret: string): Promise<boolean> {
    const hash = hashOf(secret);
    // Another gateway may have taken it since the last beat.
    if (!this.hashes.has(hash)) await this.revisions.poll();
    return this.hashes.has(hash);
  }

  /** False if the secret is an API key, or was revoked. */
  async admit(secret: string): Promise<boolean> {
    const row = {
      ...{ id: `join-${randomBytes(6).toString("hex")}`, hash: hashOf(secret) },
      ...{ project: "", is_admin: 0, is_join: 1, created_at_ms: Date.now() },
    };
    if (await this.isValid(secret)) return true;
    await this.revisions.change(subject, (sql) =>
      sql
        .insertInto("api_keys")
        .values(row)
        .onConflict((it) => it.doNothing())
        .execute(),
    );
    return this.isValid(secret);
  }
}
