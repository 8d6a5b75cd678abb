/** The format of the gateways' store. It uses only SQL that SQLite and PostgreSQL share. */
import type { Kysely } from "kysely";
import type { Migration } from "../store/migrate.ts";
import { addArchive, type ArchiveTables } from "./cluster/archive-tables.ts";
import { addCluster, type ClusterTables } from "./cluster/tables.ts";
import { addE2b, type E2bTables } from "./e2b/tables.ts";
import { addJobs } from "./job-tables.ts";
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

const addImagesAndBindings: Migration = async (schema) => {
  await schema
    .createTable("bindings")
    .addColumn("project", "text")
    .addColumn("key", "text")
    .addColumn("fingerprint", "text")
    .addColumn("version", "integer")
    .addColumn("sandboxes", "text")
    .addColumn("created_at_ms", "bigint")
    .addColumn("owner", "text")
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
  await schema
    .createTable("volumes")
    .addColumn("key", "text", (it) => it.primaryKey())
    .addColumn("digest", "text", (it) => it.notNull())
    .addColumn("info", "text")
    .addColumn("used_at_ms", "bigint")
    .execute();
  for (const table of ["layers", "volumes"]) {
    await schema.createIndex(`${table}_by_digest`).on(table).column("digest").execute();
  }
};

/** A later format is one more entry here. What format 1 runs never changes. */
export const migrations: readonly Migration[] = [
  async (schema) => {
    const parts = [addTenants, addImagesAndBindings, addSharedLayers, addJobs, addCluster];
    for (const add of [...parts, addArchive, addPolicies, addWaits, addE2b]) await add(schema);
  },
];
