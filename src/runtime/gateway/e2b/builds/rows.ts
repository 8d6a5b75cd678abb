/** Builds in the store, where any gateway can tell of one and join it. */
import { randomUUID } from "node:crypto";
import { problem, quoted } from "../../../problem.ts";
import type { Store, Tables } from "../../tables.ts";

export interface BuildOrder {
  readonly name: string;
  readonly tags: readonly string[];
  readonly cpu?: number | undefined;
  readonly memoryMiB?: number | undefined;
  /** The least that its sandboxes may write. */
  readonly diskMiB?: number | undefined;
}

export interface BuildFailure {
  readonly message: string;
  /** `base`, `finalize`, or a step's number from 1. */
  readonly step?: string;
}

export interface LogEntry {
  readonly timestamp: string;
  readonly level: "info" | "error";
  readonly step: string;
  readonly message: string;
}

export interface Build extends Pick<Tables["e2b_builds"], "id" | "project" | "status" | "leader"> {
  readonly order: BuildOrder;
  readonly failure: BuildFailure | null;
}

export const beatMs = 500;
const abandonedAfterMs = 30_000;
const maxUnfinished = 1000;
/** Clients ask for a build, upload its files, and only then start it. */
const startedWithinMs = 3_600_000;
const linesPerStatement = 200;

export class BuildRows {
  private readonly sql: Store;

  constructor(sql: Store) {
    this.sql = sql;
  }

  async add(project: string, order: BuildOrder): Promise<string> {
    const { count } = await this.sql
      .selectFrom("e2b_builds")
      .where("project", "=", project)
      .where("status", "in", ["waiting", "building"])
      .where("changed_at_ms", ">", Date.now() - startedWithinMs)
      .select((it) => it.fn.countAll<number>().as("count"))
      .executeTakeFirstOrThrow();
    if (count >= maxUnfinished) {
      throw problem("busy", `${project} has the maximum number of concurrent builds, ${count}`);
    }
    const row = { id: randomUUID(), project, request: JSON.stringify(order) };
    const state = { status: "waiting", changed_at_ms: Date.now() } as const;
    await this.sql
      .insertInto("e2b_builds")
      .values({ ...row, ...state })
      .execute();
    return row.id;
  }

  /** A build whose gateway has fallen silent fails here. */
  async find(project: string, id: string): Promise<Build | undefined> {
    const own = this.sql.selectFrom("e2b_builds").selectAll().where("project", "=", project);
    const row = /^[\da-f-]{36}$/.test(id) && (await own.where("id", "=", id).executeTakeFirst());
    if (!row) return undefined;
    if (row.status === "building" && row.changed_at_ms < Date.now() - abandonedAfterMs) {
      await this.end(id, {
        message: "the gateway that ran this build has stopped; build it again",
      });
      return this.find(project, id);
    }
    const { status, leader } = row;
    const order = JSON.parse(row.request) as BuildOrder;
    const failure = JSON.parse(row.failure ?? "null") as BuildFailure | null;
    return { id, project, status, leader, order, failure };
  }

  async get(project: string, id: string): Promise<Build> {
    const build = await this.find(project, id);
    if (build === undefined) throw problem("not-found", `the build ${quoted(id)} was not found`);
    return build;
  }

  /** False if it has been started before. */
  begin(id: string): Promise<boolean> {
    return this.change(id, "waiting", { status: "building" });
  }

  /** False if it has been given up meanwhile. */
  beat(id: string): Promise<boolean> {
    return this.change(id, "building", {});
  }

  follow(id: string, leader: string): Promise<boolean> {
    return this.change(id, "building", { leader });
  }

  end(id: string, failure: BuildFailure | null): Promise<boolean> {
    const status = failure === null ? "ready" : "error";
    return this.change(id, "building", { status, failure: failure && JSON.stringify(failure) });
  }

  /** Gives the build that has the recipe now. `id` gets it if nobody has it, or only `instead`. */
  async claim(project: string, recipe: string, id: string, instead = ""): Promise<string> {
    await this.sql
      .insertInto("e2b_recipes")
      .values({ project, recipe, build: id })
      .onConflict((it) =>
        it
          .columns(["project", "recipe"])
          .doUpdateSet({ build: id })
          .where("e2b_recipes.build", "=", instead),
      )
      .execute();
    const own = this.sql.selectFrom("e2b_recipes").select("build").where("project", "=", project);
    const row = await own.where("recipe", "=", recipe).executeTakeFirst();
    return row?.build ?? this.claim(project, recipe, id);
  }

  /** May be repeated. */
  async addLines(build: string, from: number, entries: readonly LogEntry[]): Promise<void> {
    const rows = entries.map((it, at) => ({ build, line: from + at, entry: JSON.stringify(it) }));
    while (rows.length > 0) {
      const adding = this.sql
        .insertInto("e2b_build_logs")
        .values(rows.splice(0, linesPerStatement));
      await adding.onConflict((it) => it.doNothing()).execute();
    }
  }

  async readLog(build: string, from: number, limit: number): Promise<LogEntry[]> {
    const own = this.sql.selectFrom("e2b_build_logs").select("entry").where("build", "=", build);
    const page = own
      .where("line", ">=", Math.min(from, 2 ** 30))
      .orderBy("line")
      .limit(limit);
    return (await page.execute()).map(({ entry }) => JSON.parse(entry) as LogEntry);
  }

  async forgetOld(beforeMs: number): Promise<void> {
    const { sql } = this;
    const oldMs = Math.min(beforeMs, Date.now() - startedWithinMs);
    const old = sql.selectFrom("e2b_builds").select("id").where("changed_at_ms", "<", oldMs);
    await sql.deleteFrom("e2b_build_logs").where("build", "in", old).execute();
    await sql.deleteFrom("e2b_recipes").where("build", "in", old).execute();
    await sql.deleteFrom("e2b_builds").where("changed_at_ms", "<", oldMs).execute();
  }

  private async change(
    id: string,
    from: Build["status"],
    columns: Partial<Tables["e2b_builds"]>,
  ): Promise<boolean> {
    const changing = this.sql
      .updateTable("e2b_builds")
      .set({ ...columns, changed_at_ms: Date.now() });
    const done = await changing.where("id", "=", id).where("status", "=", from).executeTakeFirst();
    return done.numUpdatedRows > 0n;
  }
}
