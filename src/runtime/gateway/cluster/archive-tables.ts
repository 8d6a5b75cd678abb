/** Where the store finds the trajectories that edges have shipped. */
import { sql as raw } from "kysely";
import type { Migration } from "../../store/migrate.ts";

export interface ArchiveTables {
  /** A row goes in before its object does, so no object is ever unknown. */
  shipments: {
    node: number;
    number: number;
    epoch: number;
    /** JSON: an `Extent`. Null until the edge has said that the object is in the store. */
    contents: string | null;
  };
}

export const addArchive: Migration = async (schema) => {
  const unended = schema.createIndex("sandboxes_unended").on("sandboxes");
  await unended.columns(["node", "epoch"]).where(raw.ref("ended_at_ms"), "is", null).execute();
  await schema
    .createTable("shipments")
    .addColumn("node", "integer")
    .addColumn("number", "bigint")
    .addColumn("epoch", "integer")
    .addColumn("contents", "text")
    .addPrimaryKeyConstraint("shipments_key", ["node", "number"])
    .execute();
};
