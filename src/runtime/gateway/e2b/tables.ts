/** What the E2B API keeps in the store. Its templates are images, and its sandboxes have labels. */
import type { Migration } from "../../store/migrate.ts";

export interface E2bTables {
  /** One row: the key that seals access tokens. */
  e2b_seal: { id: number; secret: string };
  e2b_builds: {
    id: string;
    project: string;
    /** JSON: a `BuildOrder`. */
    request: string;
    status: "waiting" | "building" | "ready" | "error";
    /** The build that does the work, if it is another. */
    leader: string | null;
    /** JSON: a `BuildFailure`. */
    failure: string | null;
    /** Its gateway renews it for as long as it builds. */
    changed_at_ms: number;
  };
  /** `entry` is JSON: a `LogEntry`. */
  e2b_build_logs: { build: string; line: number; entry: string };
  /** Who builds, or has built, what has this fingerprint. */
  e2b_recipes: { project: string; recipe: string; build: string };
  /** The tar that was uploaded for a COPY step, under the client's name for it. */
  e2b_uploads: { project: string; hash: string; digest: string; at_ms: number };
  /** `heritage` is JSON: a `Heritage`. */
  e2b_heritages: { project: string; digest: string; heritage: string; at_ms: number };
}

export const addE2b: Migration = async (schema) => {
  await schema
    .createTable("e2b_seal")
    .addColumn("id", "integer", (it) => it.primaryKey())
    .addColumn("secret", "text")
    .execute();
  await schema
    .createTable("e2b_builds")
    .addColumn("id", "text", (it) => it.primaryKey())
    .addColumn("project", "text", (it) => it.notNull())
    .addColumn("request", "text")
    .addColumn("status", "text")
    .addColumn("leader", "text")
    .addColumn("failure", "text")
    .addColumn("changed_at_ms", "bigint")
    .execute();
  const byProject = schema.createIndex("e2b_builds_by_project").on("e2b_builds");
  await byProject.columns(["project", "status"]).execute();
  await schema
    .createTable("e2b_build_logs")
    .addColumn("build", "text")
    .addColumn("line", "integer")
    .addColumn("entry", "text")
    .addPrimaryKeyConstraint("e2b_build_logs_key", ["build", "line"])
    .execute();
  await schema
    .createTable("e2b_recipes")
    .addColumn("project", "text")
    .addColumn("recipe", "text")
    .addColumn("build", "text")
    .addPrimaryKeyConstraint("e2b_recipes_key", ["project", "recipe"])
    .execute();
  await schema
    .createTable("e2b_uploads")
    .addColumn("project", "text")
    .addColumn("hash", "text")
    .addColumn("digest", "text")
    .addColumn("at_ms", "bigint")
    .addPrimaryKeyConstraint("e2b_uploads_key", ["project", "hash"])
    .execute();
  await schema
    .createTable("e2b_heritages")
    .addColumn("project", "text")
    .addColumn("digest", "text")
    .addColumn("heritage", "text")
    .addColumn("at_ms", "bigint")
    .addPrimaryKeyConstraint("e2b_heritages_key", ["project", "digest"])
    .execute();
};
