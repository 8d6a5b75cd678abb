/** What lets any gateway finish the work that another began on jobs, rollouts and verifications. */
import { sql as raw } from "kysely";
import type { Migration } from "../store/migrate.ts";

export const addTakeOvers: Migration = async (schema) => {
  const addCount = (table: string, column: string): Promise<void> =>
    schema
      .alterTable(table)
      .addColumn(column, "bigint", (it) => it.defaultTo(0))
      .execute();
  await addCount("jobs", "revision");
  await addCount("verifications", "stage");
  // No gateway has the id 0, so the rollouts that there are get taken over.
  await addCount("rollouts", "owner");
  await schema.alterTable("jobs").addColumn("orders", "text").execute();
  await schema.alterTable("rollouts").addColumn("fate", "text").execute();
  const withOrders = schema.createIndex("jobs_with_orders").on("jobs").column("revision");
  await withOrders.where(raw.ref("orders"), "is not", null).execute();
  const byOwner = schema.createIndex("rollouts_by_owner").on("rollouts").column("owner");
  await byOwner.where("owner", "is not", null).execute();
  const byFate = schema.createIndex("rollouts_by_fate").on("rollouts").column("fate");
  await byFate.where("fate", "is not", null).where(raw.ref("ending"), "is", null).execute();
};
