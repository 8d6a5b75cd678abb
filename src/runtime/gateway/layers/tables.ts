/** What gateways need to agree on one layer store, and to collect it together. */
import { sql } from "kysely";
import { addObjects, type ObjectTables } from "../../layers/store/database-tables.ts";
import type { Migration } from "../../store/migrate.ts";

export interface LayerTables extends ObjectTables {
  /** One row, which tells this deployment from any other. */
  deployment: {
    id: string;
    /** The name of the layer store that it has claimed. */
    store: string | null;
    /** Set while `dsec store copy` fills this database. */
    copying_from: string | null;
  };
  /** An object that a gateway is removing. */
  removals: { digest: string; kind: "layers" | "volumes"; started_at_ms: number };
}

export const addSharedLayers: Migration = async (schema) => {
  await addObjects(schema);
  await schema
    .createTable("deployment")
    .addColumn("id", "text")
    .addColumn("store", "text")
    .addColumn("copying_from", "text")
    .execute();
  const single = schema.createIndex("deployment_is_single").on("deployment").unique();
  await single.expression(sql`(id is null)`).execute();
  await schema
    .createTable("removals")
    .addColumn("digest", "text", (it) => it.primaryKey())
    .addColumn("kind", "text")
    .addColumn("started_at_ms", "bigint")
    .execute();
};
