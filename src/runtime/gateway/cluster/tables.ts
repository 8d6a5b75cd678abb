/** What the store holds for gateways and edges to find each other, and to outlast each other. */
import type { Migration } from "../../store/migrate.ts";

export interface ClusterTables {
  edges: {
    /** The edge's identity. */
    name: string;
    node: number;
    epoch: number;
    /** Each change is a compare and swap on this. */
    version: number;
    /** JSON: the rest of an `EdgeRow`. Null until the row's first change. */
    standing: string | null;
  };
  gateways: {
    id: number;
    url: string;
    /** SHA-256 of what it shows to the others. */
    secret_hash: string;
    /** By its own clock, so only a change means anything. */
    beat_at_ms: number;
    /** JSON: the nodes that it vouches for. */
    reaches: string;
  };
  /** One row: a checkpoint of the core's quota ledger. */
  ledger: { id: number; version: number; checkpoint: string };
  /** Counts the changes to whatever gateways keep a copy of. */
  revisions: { subject: string; revision: number };
  /** Each sandbox that a client has been told of, unless its edge is the gateway's own. */
  sandboxes: {
    node: number;
    serial: number;
    epoch: number;
    project: string;
    job: string;
    /** The id of the rollout whose key reaches it. */
    rollout: string | null;
    /** JSON: its `SandboxInfo`, as last heard. */
    info: string;
    ended_at_ms: number | null;
    /** JSON: the `lastPart` of a `ShippedSandbox`. */
    last_part: string | null;
    /** JSON: a `Past`. */
    past: string | null;
  };
}

export const addCluster: Migration = async (schema) => {
  await schema
    .createTable("edges")
    .addColumn("name", "text", (it) => it.primaryKey())
    .addColumn("node", "integer", (it) => it.notNull().unique())
    .addColumn("epoch", "integer")
    .addColumn("version", "bigint", (it) => it.notNull().defaultTo(0))
    .addColumn("standing", "text")
    .execute();
  await schema
    .createTable("gateways")
    .addColumn("id", "bigint", (it) => it.primaryKey())
    .addColumn("url", "text")
    .addColumn("secret_hash", "text")
    .addColumn("beat_at_ms", "bigint")
    .addColumn("reaches", "text")
    .execute();
  await schema
    .createTable("ledger")
    .addColumn("id", "integer", (it) => it.primaryKey())
    .addColumn("version", "bigint")
    .addColumn("checkpoint", "text")
    .execute();
  await schema
    .createTable("revisions")
    .addColumn("subject", "text", (it) => it.primaryKey())
    .addColumn("revision", "bigint")
    .execute();
  await schema
    .createTable("sandboxes")
    .addColumn("node", "integer")
    .addColumn("serial", "bigint")
    .addColumn("epoch", "integer")
    .addColumn("project", "text", (it) => it.notNull())
    .addColumn("job", "text", (it) => it.notNull())
    .addColumn("rollout", "text")
    .addColumn("info", "text")
    .addColumn("ended_at_ms", "bigint")
    .addColumn("last_part", "text")
    .addColumn("past", "text")
    .addPrimaryKeyConstraint("sandboxes_key", ["node", "serial"])
    .execute();
  const byJob = schema.createIndex("sandboxes_by_job").on("sandboxes");
  await byJob.columns(["project", "job", "node", "serial"]).execute();
  const byRollout = schema.createIndex("sandboxes_by_rollout").on("sandboxes").column("rollout");
  await byRollout.where("rollout", "is not", null).execute();
  const byEnd = schema.createIndex("sandboxes_by_end").on("sandboxes").column("ended_at_ms");
  await byEnd.where("ended_at_ms", "is not", null).execute();
};
