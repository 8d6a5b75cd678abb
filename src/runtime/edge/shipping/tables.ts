/** What the journal keeps of what has reached the archive. */
import type { Generated } from "kysely";
import type { Migration } from "../../store/migrate.ts";

/** How much of a sandbox the archive has. Each stage takes in those before it. */
export const stages = { nothing: 0, start: 1, end: 2, log: 3 } as const;

export interface ShippingColumns {
  /** One of `stages`. */
  shipped: Generated<number>;
  shipped_steps: Generated<number>;
}

export interface ShippingTables {
  /** Until its sandbox's log is whole. `part` is JSON: a `Part`. */
  shipped_parts: { serial: number; position: number; part: string };
  /** All that is left of one that was dropped too soon. `sandbox` is JSON: a `ShippedSandbox`. */
  remnants: { serial: number; epoch: number; sandbox: string };
}

export const addShipping: Migration = async (schema) => {
  await schema
    .createIndex("sandboxes_to_ship")
    .on("sandboxes")
    .columns(["serial", "shipped", "shipped_steps", "ended_at_ms", "epoch"])
    .where("shipped", "<", stages.log)
    .execute();
  await schema
    .createTable("shipped_parts")
    .addColumn("serial", "bigint")
    .addColumn("position", "integer")
    .addColumn("part", "text")
    .addPrimaryKeyConstraint("shipped_parts_key", ["serial", "position"])
    .execute();
  await schema
    .createTable("remnants")
    .addColumn("serial", "integer", (it) => it.primaryKey())
    .addColumn("epoch", "integer")
    .addColumn("sandbox", "text")
    .execute();
};
