/** The rows of a store that is kept in PostgreSQL. */
import type { Migration } from "../../store/migrate.ts";

export interface ObjectTables {
  objects: {
    id: string;
    /** Null until it is whole, and again once it has been removed or replaced. */
    key: string | null;
    /** Zero once its chunks may go. */
    written_at_ms: number;
  };
  /** All but an object's last are 1 MiB. */
  object_chunks: { object: string; position: number; content: Buffer };
}

export const addObjects: Migration = async (schema) => {
  await schema
    .createTable("objects")
    .addColumn("id", "text", (it) => it.primaryKey())
    .addColumn("key", "text", (it) => it.unique())
    .addColumn("written_at_ms", "bigint")
    .execute();
  await schema
    .createTable("object_chunks")
    .addColumn("object", "text", (it) => it.references("objects.id").onDelete("cascade"))
    .addColumn("position", "integer")
    .addColumn("content", "bytea")
    .addPrimaryKeyConstraint("object_chunks_key", ["object", "position"])
    .execute();
};
