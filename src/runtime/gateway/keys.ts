/** API keys. Each stands for a person or an agent in one project, and is made by another key. */
import type { SelectQueryBuilder } from "kysely";
import { randomBytes } from "node:crypto";
import { lineage } from "../../core/quota/projects.ts";
import type { KeyInfo, KeyRequest, NewKey } from "../../sdk/api/keys.ts";
import { limits } from "../../sdk/api/limits.ts";
import { fieldProblem, problem, quoted } from "../problem.ts";
import type { RolloutRef } from "./caller.ts";
import type { Revisions } from "./cluster/revisions.ts";
import type { Store, Tables } from "./tables.ts";
import { grantOf, outranks, reaches } from "./tenants/authority.ts";
import { infoOf, KeyCache, type KeyRow, keysSubject, tombstoneMs } from "./tenants/key-cache.ts";
import { OpenRequests } from "./tenants/open-requests.ts";
import { RolloutKeys } from "./tenants/rollout-keys.ts";
import { hashOf, type Identity, makeSecret } from "./tenants/secrets.ts";
import { inStatements } from "./tenants/shared-run.ts";
import { isWithinSql } from "./tenants/tables.ts";

export { hashOf, makeSecret };

const adminProject = "default";

type Selection = SelectQueryBuilder<Tables, "api_keys", object>;

/** Neither rollouts' keys nor join tokens. */
function named(sql: Store): Selection {
  return sql.selectFrom("api_keys").where("rollout_id", "is", null).where("is_join", "=", 0);
}

export function validKeys(sql: Store): Selection {
  return named(sql).where("revoked_at_ms", "is", null);
}

function rowOf(secret: string, key: Omit<KeyInfo, "id" | "admin" | "createdAtMs">): KeyRow {
  return {
    ...{ id: `key-${randomBytes(6).toString("hex")}`, hash: hashOf(secret), name: key.name },
    ...{ project: key.project, made_by: key.madeBy, permissions: JSON.stringify(key.permissions) },
    ...{ is_admin: Number(key.permissions.includes("admin")), is_join: 0, rollout_id: null },
    ...{ created_at_ms: Date.now(), expires_at_ms: key.expiresAtMs },
    ...{ revoked_at_ms: null, revision: null },
  };
}

/** The ids of the key and of those that it stems from. */
async function makersOf(sql: Store, id: string): Promise<string[]> {
  const line = sql.withRecursive("line(id, made_by)", (it) =>
    it
      .selectFrom("api_keys")
      .select(["id", "made_by"])
      .where("id", "=", id)
      .union((above) =>
        above
          .selectFrom("line")
          .innerJoin("api_keys", "api_keys.id", "line.made_by")
          .select(["api_keys.id", "api_keys.made_by"]),
      ),
  );
  return (await line.selectFrom("line").select("id").execute()).map((it) => it.id);
}

/** With all that stem from them. Gives the named keys that were valid until now. */
async function revokeAll(sql: Store, ids: readonly string[], revision: number): Promise<string[]> {
  const valid = sql.updateTable("api_keys").where("revoked_at_ms", "is", null);
  const revoking = valid.set({ revoked_at_ms: Date.now(), revision });
  const revoked: string[] = [];
  for (let generation = ids; generation.length > 0;) {
    const next: string[] = [];
    for (const some of inStatements(generation)) {
      const rows = await revoking.where("id", "in", some).returning("id").execute();
      revoked.push(...rows.map(({ id }) => id));
      await revoking.where("made_by", "in", some).where("rollout_id", "is not", null).execute();
      const made = await validKeys(sql).where("made_by", "in", some).select("id").execute();
      for (const { id } of made) next.push(id);
    }
    generation = next;
  }
  return revoked;
}

function isCurrent(key: KeyInfo | null): boolean {
  return key !== null && Date.now() < (key.expiresAtMs ?? Infinity);
}

export class Keys {
  readonly open = new OpenRequests((secret) => this.isValid(secret));
  private readonly sql: Store;
  private readonly revisions: Revisions;
  private readonly cache: KeyCache;
  private readonly ofRollouts: RolloutKeys;

  /** No key works here before `beforeNewKeys` has run after its making. */
  constructor(sql: Store, revisions: Revisions, beforeNewKeys: () => Promise<void>) {
    this.sql = sql;
    this.revisions = revisions;
    this.cache = new KeyCache(sql, beforeNewKeys);
    this.ofRollouts = new RolloutKeys(revisions);
  }

  load(): Promise<void> {
    return this.revisions.watch(keysSubject, this.cache.catchUp);
  }

  /** It asks the store only about a secret that it does not know, which may be new. */
  async identify(secret: string): Promise<Identity | null> {
    const find = (): Identity | null => this.cache.find(secret);
    const key = find() ?? (await this.cache.catchUpOnMiss().then(find));
    return isCurrent(key) ? key : null;
  }

  /** As far as this gateway has heard. */
  isValid(secret: string): boolean {
    return isCurrent(this.cache.find(secret));
  }

  /** False if the secret is already a project's key, or was revoked: neither is promoted. */
  async admitAdmin(secret: string): Promise<boolean> {
    const first = { name: "admin", project: adminProject, madeBy: null, expiresAtMs: null };
    const row = rowOf(secret, { ...first, permissions: ["admin"] });
    if (!this.isValid(secret)) {
      await this.revisions.change(keysSubject, (sql, revision) =>
        sql
          .insertInto("api_keys")
          .values({ ...row, revision })
          .onConflict((it) => it.doNothing())
          .execute(),
      );
    }
    return (await this.identify(secret))?.admin === true;
  }

  async create(maker: KeyInfo, request: KeyRequest): Promise<NewKey> {
    const { project, name = null } = request;
    const secret = makeSecret();
    const row = rowOf(secret, {
      project,
      name,
      madeBy: maker.id,
      ...grantOf(maker, request, Date.now()),
    });
    await this.changeAs(maker, async (sql, revision) => {
      const [top = project] = lineage(project);
      const { count } = await validKeys(sql)
        .where(isWithinSql("project", top))
        .select((it) => it.fn.countAll<number>().as("count"))
        .executeTakeFirstOrThrow();
      if (count >= limits.keysPerTree) {
        const cause = `${top} and the projects below it have ${count} keys, which is the limit`;
        throw fieldProblem("project", cause, "conflict");
      }
      await sql
        .insertInto("api_keys")
        .values({ ...row, revision })
        .execute();
    });
    return { ...infoOf(row), secret };
  }

  createFor(maker: KeyInfo, rollout: RolloutRef): Promise<string> {
    return this.ofRollouts.create(maker, rollout);
  }

  removeAllOf(rolloutId: string): Promise<void> {
    return this.ofRollouts.removeAllOf(rolloutId);
  }

  async list(viewer: KeyInfo): Promise<KeyInfo[]> {
    const all = validKeys(this.sql).selectAll().orderBy("created_at_ms");
    const seen = viewer.admin ? all : all.where(isWithinSql("project", viewer.project));
    return (await seen.execute()).map(infoOf).filter(isCurrent);
  }

  /** With `adopts`, the keys that it made stay, and end with the actor's. */
  revoke(
    actor: KeyInfo,
    id: string,
    adopts: boolean,
  ): Promise<{ project: string; revoked: string[] }> {
    return this.changeAs(actor, async (sql, revision) => {
      const row = await named(sql).where("id", "=", id).selectAll().executeTakeFirst();
      if (row === undefined || !reaches(actor, row.project)) {
        throw problem("not-found", `there is no key ${quoted(id)}`);
      }
      if ((await makersOf(sql, actor.id)).includes(id)) {
        throw problem("conflict", "a key cannot revoke itself, or a key that it stems from");
      }
      const isOwn = (await makersOf(sql, id)).includes(actor.id);
      if (!isOwn && !outranks(actor, infoOf(row))) {
        const cause =
          "those that stem from it, and those in projects below its own that can do no more than it";
        throw problem("forbidden", `a key may revoke only ${cause}`);
      }
      if (adopts) {
        const made = sql.updateTable("api_keys").where("made_by", "=", id);
        await made
          .set({ made_by: actor.id, revision })
          .where("revoked_at_ms", "is", null)
          .execute();
      }
      return { project: row.project, revoked: await revokeAll(sql, [id], revision) };
    });
  }

  /** Takes expired keys out of every gateway's memory, and ended rollouts' out of the store. */
  async forgetOld(): Promise<void> {
    const expired = validKeys(this.sql).where("expires_at_ms", "<=", Date.now());
    const ids = (await expired.select("id").execute()).map(({ id }) => id);
    if (ids.length > 0) {
      await this.revisions.change(keysSubject, (sql, revision) => revokeAll(sql, ids, revision));
    }
    const ofRollouts = this.sql.deleteFrom("api_keys").where("rollout_id", "is not", null);
    await ofRollouts.where("revoked_at_ms", "<", Date.now() - tombstoneMs).execute();
  }

  /** A key that was revoked through another gateway a moment ago must leave no key behind. */
  private changeAs<A>(
    actor: KeyInfo,
    write: (sql: Store, revision: number) => Promise<A>,
  ): Promise<A> {
    return this.revisions.change(keysSubject, async (sql, revision) => {
      const row = await validKeys(sql).where("id", "=", actor.id).select("id").executeTakeFirst();
      if (row === undefined) throw problem("unauthorized", "the API key has been revoked");
      return write(sql, revision);
    });
  }
}
