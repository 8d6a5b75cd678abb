/** The format of the gateways' store. It uses only SQL that SQLite and PostgreSQL share. */
import type { Kysely } from "kysely";
import type { Migration } from "../store/migrate.ts";
import { addArchive, addPasts, type ArchiveTables } from "./cluster/archive-tables.ts";
import { addCluster, type ClusterTables } from "./cluster/tables.ts";
import { addE2b, addE2bHeritages, type E2bTables } from "./e2b/tables.ts";
import { addTakeOvers } from "./job-tables.ts";
import { addSharedLayers, type LayerTables } from "./layers/tables.ts";
import { addWaits, type WaitTables } from "./explain/tables.ts";
import { addPolicies, type PolicyTables } from "./policy/tables.ts";
import { addTenants, type DelegationColumns, type TenantTables } from "./tenants/tables.ts";

export interface Tables
  extends
    TenantTables,
    ClusterTables,
    LayerTables,
    ArchiveTables,
    PolicyTables,
    WaitTables,
    E2bTables {
  api_keys: DelegationColumns & {
    id: string;
    /** SHA-256 of the secret. */
    hash: string;
    project: string;
    is_admin: number;
    created_at_ms: number;
    revoked_at_ms: number | null;
    /** For a rollout's key: the rollout's id. */
    rollout_id: string | null;
    /** A join token admits edges, and nothing else. */
    is_join: number;
  };
  jobs: {
    project: string;
    name: string;
    version: number;
    stage: "held" | "lapsed" | "reclaimed" | "removed";
    is_paused: number;
    holder: string | null;
    /** JSON: a `JobLease`. */
    lease: string | null;
    /** That of its last order. */
    revision: number;
    /** JSON: the `orders` of a `JobRow`. Null if it has none. */
    orders: string | null;
    changed_at_ms: number;
  };
  rollouts: {
    id: string;
    project: string;
    job: string;
    name: string;
    fingerprint: string;
    /** Set once its command has begun. */
    worker: string | null;
    created_at_ms: number;
    ended_at_ms: number | null;
    /** JSON: a `CommandEnd` and a `RolloutResult`. */
    ending: string | null;
    result: string | null;
    result_bytes: number | null;
    /** The gateway that sees it through. Null once it is recorded and cleared away. */
    owner: number | null;
    /** Once it has one, its command must not begin. */
    fate: "cancelled" | "abandoned" | null;
  };
  /** A create's idempotency key, and the sandboxes that it stands for, as JSON. */
  bindings: {
    project: string;
    key: string;
    fingerprint: string;
    version: number;
    sandboxes: string;
    created_at_ms: number;
    /** The one try that knows of these sandboxes, and so may give them up. Null after a second. */
    owner: string | null;
  };
  /** `progress` is JSON: a `Progress` of verifications.ts. */
  verifications: {
    project: string;
    key: string;
    fingerprint: string;
    progress: string;
    /** 1 once it has left its first step. */
    stage: number;
    is_over: number;
    changed_at_ms: number;
  };
  /** `definition` is JSON: a `Definition` of catalogue.ts. */
  images: { project: string; name: string; definition: string; created_at_ms: number };
  /** A project may use only layers that it has uploaded: knowing a digest is not enough. */
  layers: { project: string; digest: string; bytes: number; used_at_ms: number };
  /**
   * An EROFS layer under the key of its conversion, or a disk under its project and digest. `info`
   * is JSON: a `VolumeInfo` or a `DiskInfo`.
   */
  volumes: { key: string; digest: string; info: string; used_at_ms: number };
}

export type Store = Kysely<Tables>;

export const migrations: readonly Migration[] = [
  async (schema) => {
    await schema
      .createTable("api_keys")
      .addColumn("id", "text", (it) => it.primaryKey())
      .addColumn("hash", "text", (it) => it.notNull().unique())
      .addColumn("project", "text", (it) => it.notNull())
      .addColumn("is_admin", "integer")
      .addColumn("created_at_ms", "bigint")
      .addColumn("revoked_at_ms", "bigint")
      .execute();
    await schema
      .createTable("edges")
      .addColumn("name", "text", (it) => it.primaryKey())
      .addColumn("node", "integer", (it) => it.notNull().unique())
      .addColumn("epoch", "integer")
      .execute();
    await schema
      .createTable("bindings")
      .addColumn("project", "text")
      .addColumn("key", "text")
      .addColumn("fingerprint", "text")
      .addColumn("version", "integer")
      .addColumn("sandboxes", "text")
      .addColumn("created_at_ms", "bigint")
      .addPrimaryKeyConstraint("bindings_key", ["project", "key"])
      .execute();
    await schema.createIndex("bindings_by_age").on("bindings").column("created_at_ms").execute();
    await schema
      .createTable("images")
      .addColumn("project", "text")
      .addColumn("name", "text")
      .addColumn("definition", "text")
      .addColumn("created_at_ms", "bigint")
      .addPrimaryKeyConstraint("images_key", ["project", "name"])
      .execute();
    await schema
      .createTable("layers")
      .addColumn("project", "text")
      .addColumn("digest", "text")
      .addColumn("bytes", "bigint")
      .addColumn("used_at_ms", "bigint")
      .addPrimaryKeyConstraint("layers_key", ["project", "digest"])
      .execute();
  },
  async (schema) => {
    await schema
      .createTable("volumes")
      .addColumn("key", "text", (it) => it.primaryKey())
      .addColumn("digest", "text", (it) => it.notNull())
      .addColumn("info", "text")
      .addColumn("used_at_ms", "bigint")
      .execute();
    await schema.createTable("deployment").addColumn("id", "text").execute();
    for (const table of ["layers", "volumes"]) {
      await schema.createIndex(`${table}_by_digest`).on(table).column("digest").execute();
    }
  },
  async (schema) => {
    for (const name of ["rollout_id", "rollout"]) {
      await schema.alterTable("api_keys").addColumn(name, "text").execute();
    }
    await schema.createIndex("api_keys_by_rollout").on("api_keys").column("rollout_id").execute();
    await schema
      .createTable("jobs")
      .addColumn("project", "text")
      .addColumn("name", "text")
      .addColumn("version", "bigint")
      .addColumn("stage", "text")
      .addColumn("is_paused", "integer")
      .addColumn("holder", "text")
      .addColumn("lease", "text")
      .addColumn("changed_at_ms", "bigint")
      .addPrimaryKeyConstraint("jobs_key", ["project", "name"])
      .execute();
    await schema
      .createIndex("jobs_with_lease")
      .on("jobs")
      .column("lease")
      .where("lease", "is not", null)
      .execute();
    await schema
      .createTable("rollouts")
      .addColumn("id", "text", (it) => it.primaryKey())
      .addColumn("project", "text", (it) => it.notNull())
      .addColumn("job", "text", (it) => it.notNull())
      .addColumn("name", "text", (it) => it.notNull())
      .addColumn("fingerprint", "text")
      .addColumn("worker", "text")
      .addColumn("created_at_ms", "bigint")
      .addColumn("ended_at_ms", "bigint")
      .addColumn("result_bytes", "bigint")
      .addColumn("ending", "text")
      .addColumn("result", "text")
      .addUniqueConstraint("rollouts_by_name", ["project", "job", "name"])
      .execute();
    await schema
      .createIndex("rollouts_by_end")
      .on("rollouts")
      .columns(["ended_at_ms", "result_bytes"])
      .execute();
  },
  async (schema) => {
    await schema
      .createTable("verifications")
      .addColumn("project", "text")
      .addColumn("key", "text")
      .addColumn("fingerprint", "text")
      .addColumn("progress", "text")
      .addColumn("is_over", "integer")
      .addColumn("changed_at_ms", "bigint")
      .addPrimaryKeyConstraint("verifications_key", ["project", "key"])
      .execute();
    const byAge = schema.createIndex("verifications_by_age").on("verifications");
    await byAge.columns(["is_over", "changed_at_ms"]).execute();
  },
  addCluster,
  addArchive,
  addTakeOvers,
  addTenants,
  addPolicies,
  addWaits,
  addSharedLayers,
  addE2b,
  addE2bHeritages,
  addPasts,
];
