/** The secrets that admit edges. They are stored as keys are, and each gateway has all of them. */
import type { SelectQueryBuilder } from "kysely";
import { randomBytes } from "node:crypto";
import type { JoinTokenInfo, NewJoinToken } from "../../../sdk/api/keys.ts";
import { problem, quoted } from "../../problem.ts";
import type { Store, Tables } from "../tables.ts";
import { hashOf, makeSecret } from "../tenants/secrets.ts";
import { missGapMs, sharedRun } from "../tenants/shared-run.ts";
import type { Revisions } from "./revisions.ts";

const subject = "join tokens";

export class JoinTokens {
  private readonly sql: Store;
  private readonly revisions: Revisions;
  private readonly pollOnMiss = sharedRun(() => this.revisions.poll(), missGapMs);
  private hashes = new Set<string>();

  constructor(sql: Store, revisions: Revisions) {
    this.sql = sql;
    this.revisions = revisions;
  }

  load(): Promise<void> {
    return this.revisions.watch(subject, async () => {
      this.hashes = new Set((await this.valid().select("hash").execute()).map(({ hash }) => hash));
    });
  }

  /** As far as this gateway has heard. */
  isKnown(secret: string): boolean {
    return this.hashes.has(hashOf(secret));
  }

  async isValid(secret: string): Promise<boolean> {
    // Another gateway may have taken it since the last beat.
    if (!this.isKnown(secret)) await this.pollOnMiss();
    return this.isKnown(secret);
  }

  /** False if the secret is an API key, or was revoked. */
  async admit(secret: string): Promise<boolean> {
    if (!this.isKnown(secret)) await this.insert(secret, null);
    return this.isKnown(secret);
  }

  async create(name: string | null): Promise<NewJoinToken> {
    const secret = makeSecret();
    return { ...(await this.insert(secret, name)), secret };
  }

  list(): Promise<JoinTokenInfo[]> {
    const columns = ["id", "name", "created_at_ms as createdAtMs"] as const;
    return this.valid().select(columns).orderBy("created_at_ms").execute();
  }

  async revoke(id: string): Promise<void> {
    await this.revisions.change(subject, async (sql) => {
      const token = sql.updateTable("api_keys").where("id", "=", id).where("is_join", "=", 1);
      const { numUpdatedRows } = await token
        .set({ revoked_at_ms: Date.now() })
        .executeTakeFirstOrThrow();
      if (numUpdatedRows === 0n) throw problem("not-found", `there is no join token ${quoted(id)}`);
    });
  }

  private valid(): SelectQueryBuilder<Tables, "api_keys", object> {
    return this.sql
      .selectFrom("api_keys")
      .where("revoked_at_ms", "is", null)
      .where("is_join", "=", 1);
  }

  private async insert(secret: string, name: string | null): Promise<JoinTokenInfo> {
    const [id, createdAtMs] = [`join-${randomBytes(6).toString("hex")}`, Date.now()];
    const row = { id, name, hash: hashOf(secret), created_at_ms: createdAtMs };
    await this.revisions.change(subject, (sql) =>
      sql
        .insertInto("api_keys")
        .values({ ...row, project: "", is_admin: 0, is_join: 1 })
        .onConflict((it) => it.doNothing())
        .execute(),
    );
    return { id, name, createdAtMs };
  }
}
