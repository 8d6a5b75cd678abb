/** What a sandbox's snapshots and forks take over from its template. It is too long for a label. */
import { fingerprintOf } from "../../fingerprint.ts";
import type { Store } from "../tables.ts";
import type { TemplateFacts } from "./templates.ts";

export type Heritage = Pick<TemplateFacts, "start" | "buildEnv">;

/** From its last use. Three times the longest timeout. */
const keptMs = 90 * 86_400_000;

export class Heritages {
  private readonly sql: Store;

  constructor(sql: Store) {
    this.sql = sql;
  }

  /** Gives its name, unless there is nothing to inherit. */
  async keep(project: string, { start, buildEnv }: Heritage): Promise<string | undefined> {
    if (start === undefined && Object.keys(buildEnv ?? {}).length === 0) return undefined;
    const heritage = JSON.stringify({ start, buildEnv });
    const row = { project, digest: fingerprintOf(heritage), heritage, at_ms: Date.now() };
    await this.sql
      .insertInto("e2b_heritages")
      .values(row)
      .onConflict((it) => it.columns(["project", "digest"]).doUpdateSet({ at_ms: row.at_ms }))
      .execute();
    return row.digest;
  }

  async find(project: string, digest: string): Promise<Heritage> {
    const row = await this.sql
      .updateTable("e2b_heritages")
      .set({ at_ms: Date.now() })
      .where("project", "=", project)
      .where("digest", "=", digest)
      .returning("heritage")
      .executeTakeFirst();
    return JSON.parse(row?.heritage ?? "{}") as Heritage;
  }

  async forgetOld(): Promise<void> {
    const beforeMs = Date.now() - keptMs;
    await this.sql.deleteFrom("e2b_heritages").where("at_ms", "<", beforeMs).execute();
  }
}
