/** The format of an edge's journal. */
import type { Outcome } from "../../core/model.ts";
import type { DriverName } from "../../sdk/api/sandboxes.ts";
import type { Migration } from "../store/migrate.ts";
import { addShipping, type ShippingColumns, type ShippingTables } from "./shipping/tables.ts";

/** A sandbox gets its row when it is ready, or ends. So one that is half-made has none. */
export interface SandboxRow extends ShippingColumns {
  serial: number;
  node: number;
  epoch: number;
  project: string;
  driver: DriverName;
  /** JSON: a `SandboxSpec` and a `Setup`. */
  spec: string;
  setup: string;
  created_at_ms: number;
  ready_at_ms: number | null;
  ended_at_ms: number | null;
  outcome: Outcome | null;
  reason: string | null;
  output_bytes: number;
  paused_at_ms: number | null;
  paused_by: "request" | "ttl" | "lack-of-room" | null;
  /** Null while the TTL is that of `spec`. */
  ttl_ms: number | null;
  stalled_ms: number;
  launched_at_ms: number;
  /** JSON: the `NetworkRules` in force. */
  network: string | null;
  /** The id of the rollout whose key reaches it. */
  rollout: string | null;
  /** JSON: a list of `NotedCause`. */
  causes: string | null;
  /** JSON: a `KeptUse`. */
  use_curve: string | null;
}

/** A command gets its row before the agent hears of it. */
export interface CommandRow {
  serial: number;
  id: string;
  project: string;
  number: number;
  fingerprint: string;
  summary: string;
  shell: string | null;
  started_at_ms: number;
  /** Its sandbox's time in pauses, when it started. */
  stalled_before_ms: number;
  /** JSON: a `CommandEnd`. */
  ending: string | null;
  stdout_bytes: number;
  stdout_head_bytes: number;
  stderr_bytes: number;
  stderr_head_bytes: number;
  /** The head and then the tail. Null while it runs, and once dropped to save space. */
  stdout: Uint8Array | null;
  stderr: Uint8Array | null;
}

/** One entry of a trajectory. */
export interface StepRow {
  serial: number;
  step: number;
  at_ms: number;
  key: string | null;
  /** JSON: a `StepBody`. */
  body: string;
  /** What a client sent is here, or in the pieces of this name, or was not kept. */
  content: Uint8Array | null;
  pieces: string | null;
  bytes: number;
}

export interface Tables extends ShippingTables {
  /** One row. No serial above the ceiling has ever left this edge. */
  edge: { name: string; serial_ceiling: number };
  sandboxes: SandboxRow;
  commands: CommandRow;
  steps: StepRow;
  pieces: { serial: number; name: string; position: number; bytes: Uint8Array };
}

/** A later format is one more entry here. What format 1 runs never changes. */
export const migrations: readonly Migration[] = [
  async (schema) => {
    await schema
      .createTable("edge")
      .addColumn("name", "text")
      .addColumn("serial_ceiling", "bigint")
      .execute();
    await schema
      .createTable("sandboxes")
      .addColumn("serial", "integer", (it) => it.primaryKey())
      .addColumn("node", "integer")
      .addColumn("epoch", "integer")
      .addColumn("project", "text", (it) => it.notNull())
      .addColumn("driver", "text")
      .addColumn("spec", "text")
      .addColumn("setup", "text")
      .addColumn("created_at_ms", "bigint")
      .addColumn("ready_at_ms", "bigint")
      .addColumn("ended_at_ms", "bigint")
      .addColumn("outcome", "text")
      .addColumn("reason", "text")
      .addColumn("output_bytes", "bigint")
      .addColumn("paused_at_ms", "bigint")
      .addColumn("paused_by", "text")
      .addColumn("ttl_ms", "bigint")
      .addColumn("stalled_ms", "bigint")
      .addColumn("launched_at_ms", "bigint")
      .addColumn("network", "text")
      .addColumn("rollout", "text")
      .addColumn("shipped", "integer", (it) => it.notNull().defaultTo(0))
      .addColumn("shipped_steps", "integer", (it) => it.notNull().defaultTo(0))
      .addColumn("causes", "text")
      .addColumn("use_curve", "text")
      .execute();
    await schema
      .createIndex("sandboxes_by_end")
      .on("sandboxes")
      .columns(["ended_at_ms", "output_bytes"])
      .execute();
    const byRollout = schema.createIndex("sandboxes_by_rollout").on("sandboxes").column("rollout");
    await byRollout.where("rollout", "is not", null).execute();
    await schema
      .createTable("commands")
      .addColumn("serial", "bigint")
      .addColumn("id", "text")
      .addColumn("project", "text", (it) => it.notNull())
      .addColumn("number", "bigint")
      .addColumn("fingerprint", "text")
      .addColumn("summary", "text")
      .addColumn("shell", "text")
      .addColumn("started_at_ms", "bigint")
      .addColumn("stalled_before_ms", "bigint")
      .addColumn("ending", "text")
      .addColumn("stdout_bytes", "bigint")
      .addColumn("stdout_head_bytes", "bigint")
      .addColumn("stderr_bytes", "bigint")
      .addColumn("stderr_head_bytes", "bigint")
      .addColumn("stdout", "blob")
      .addColumn("stderr", "blob")
      .addPrimaryKeyConstraint("commands_key", ["serial", "id"])
      .execute();
    await schema
      .createTable("steps")
      .addColumn("serial", "bigint")
      .addColumn("step", "bigint")
      .addColumn("at_ms", "bigint")
      .addColumn("key", "text")
      .addColumn("pieces", "text")
      .addColumn("bytes", "bigint")
      .addColumn("body", "text")
      .addColumn("content", "blob")
      .addPrimaryKeyConstraint("steps_key", ["serial", "step"])
      .execute();
    const byKey = schema.createIndex("steps_by_key").on("steps").columns(["serial", "key"]);
    await byKey.unique().where("key", "is not", null).execute();
    await schema
      .createTable("pieces")
      .addColumn("serial", "bigint")
      .addColumn("name", "text")
      .addColumn("position", "bigint")
      .addColumn("bytes", "blob")
      .addPrimaryKeyConstraint("pieces_key", ["serial", "name", "position"])
      .execute();
    await addShipping(schema);
  },
];
