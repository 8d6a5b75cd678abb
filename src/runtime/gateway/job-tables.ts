/** The tables of jobs, rollouts and verifications, which any gateway can take over from another. */
import { sql as raw } from "kysely";
import type { Migration } from "../store/migrate.ts";

export const addJobs: Migration = async (schema) => {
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
    .addColumn("revision", "bigint")
    .addColumn("orders", "text")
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
    .addColumn("owner", "bigint")
    .addColumn("fate", "text")
    .addUniqueConstraint("rollouts_by_name", ["project", "job", "name"])
    .execute();
  await schema
    .createIndex("rollouts_by_end")
    .on("rollouts")
    .columns(["ended_at_ms", "result_bytes"])
    .execute();
  await schema
    .createTable("verifications")
    .addColumn("project", "text")
    .addColumn("key", "text")
    .addColumn("fingerprint", "text")
    .addColumn("progress", "text")
    .addColumn("is_over", "integer")
    .addColumn("changed_at_ms", "bigint")
    .addColumn("stage", "bigint")
    .addPrimaryKeyConstraint("verifications_key", ["project", "key"])
    .execute();
  const byAge = schema.createIndex("verifications_by_age").on("verifications");
  await byAge.columns(["is_over", "changed_at_ms"]).execute();
  const withOrders = schema.createIndex("jobs_with_orders").on("jobs").column("revision");
  await withOrders.where(raw.ref("orders"), "is not", null).execute();
  const byOwner = schema.createIndex("rollouts_by_owner").on("rollouts").column("owner");
  await byOwner.where("owner", "is not", null).execute();
  const byFate = schema.createIndex("rollouts_by_fate").on("rollouts").column("fate");
  await byFate.where("fate", "is not", null).where(raw.ref("ending"), "is", null).execute();
};
