/** What the store holds of projects, and of what their keys did. */
import { type Expression, sql as raw, type SqlBool } from "kysely";
import type { Migration } from "../../store/migrate.ts";

/** Columns of `api_keys`. */
export interface DelegationColumns {
  name: string | null;
  /** JSON: a list of `Permission`s. */
  permissions: string | null;
  made_by: string | null;
  expires_at_ms: number | null;
  /** Of the last change to this row, so that a gateway reads only what is new to it. */
  revision: number | null;
}

export interface TenantTables {
  /** Null is no limit. */
  projects: {
    name: string;
    cpu_milli: number | null;
    memory_mib: number | null;
    sandboxes: number | null;
  };
  audit: {
    /** Hexadecimal, and begins with the time, so that it sorts alike in any collation. */
    id: string;
    /** Empty for the cluster. */
    project: string;
    key_id: string | null;
    /** JSON: its `AuditEntry`. */
    entry: string;
  };
}

/** LIKE would not do: names hold `_`, and SQLite's ignores case. */
export function isWithinSql(column: string, ancestor: string): Expression<SqlBool> {
  const [name, below] = [raw.ref(column), `${ancestor}/`];
  return raw<SqlBool>`(${name} = ${ancestor} or substr(${name}, 1, ${raw.lit(below.length)}) = ${below})`;
}

export const addTenants: Migration = async (schema) => {
  await schema
    .createTable("api_keys")
    .addColumn("id", "text", (it) => it.primaryKey())
    .addColumn("hash", "text", (it) => it.notNull().unique())
    .addColumn("project", "text", (it) => it.notNull())
    .addColumn("is_admin", "integer")
    .addColumn("created_at_ms", "bigint")
    .addColumn("revoked_at_ms", "bigint")
    .addColumn("rollout_id", "text")
    .addColumn("is_join", "integer", (it) => it.notNull().defaultTo(0))
    .addColumn("name", "text")
    .addColumn("permissions", "text")
    .addColumn("made_by", "text")
    .addColumn("expires_at_ms", "bigint")
    .addColumn("revision", "bigint")
    .execute();
  await schema.createIndex("api_keys_by_rollout").on("api_keys").column("rollout_id").execute();
  for (const name of ["made_by", "revision", "revoked_at_ms"]) {
    await schema.createIndex(`api_keys_by_${name}`).on("api_keys").column(name).execute();
  }
  const named = schema.createIndex("api_keys_named").on("api_keys").column("project");
  await named.where(raw.ref("rollout_id"), "is", null).execute();
  await schema
    .createTable("projects")
    .addColumn("name", "text", (it) => it.primaryKey())
    .addColumn("cpu_milli", "bigint")
    .addColumn("memory_mib", "bigint")
    .addColumn("sandboxes", "bigint")
    .execute();
  await schema
    .createTable("audit")
    .addColumn("id", "text", (it) => it.primaryKey())
    .addColumn("project", "text", (it) => it.notNull())
    .addColumn("key_id", "text")
    .addColumn("entry", "text", (it) => it.notNull())
    .execute();
  await schema.createIndex("audit_by_key").on("audit").columns(["key_id", "id"]).execute();
};
