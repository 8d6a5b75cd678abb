/** Why creates waited or were refused. Those of one moment share a row, as they share their reasons. */
import type { Migration } from "../../store/migrate.ts";

export interface WaitTables {
  /** `body` is JSON: a `Batch`. */
  wait_batches: { id: string; at_ms: number; creates: number; body: string };
  /** One for each create in a batch, and one for each of its sandboxes. */
  wait_names: { name: string; batch: string; at_ms: number };
}

export const addWaits: Migration = async (schema) => {
  await schema
    .createTable("wait_batches")
    .addColumn("id", "text", (it) => it.primaryKey())
    .addColumn("at_ms", "bigint")
    .addColumn("creates", "integer")
    .addColumn("body", "text")
    .execute();
  const byAge = schema.createIndex("wait_batches_by_age").on("wait_batches");
  await byAge.columns(["at_ms", "creates"]).execute();
  await schema
    .createTable("wait_names")
    .addColumn("name", "text")
    .addColumn("batch", "text")
    .addColumn("at_ms", "bigint")
    .addPrimaryKeyConstraint("wait_names_key", ["name", "batch"])
    .execute();
  await schema.createIndex("wait_names_by_age").on("wait_names").column("at_ms").execute();
};
