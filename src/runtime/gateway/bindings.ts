/** Binds each create's key to its sandboxes, so that a create which is sent again starts nothing. */
import type { InsertQueryBuilder, InsertResult } from "kysely";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { SandboxId } from "../../core/model.ts";
import type { Retention } from "../config.ts";
import { fieldProblem, quoted } from "../problem.ts";
import { ignore } from "../promises.ts";
import { compiledOnce } from "../store/compiled.ts";
import type { Caller } from "./caller.ts";
import type { Edges } from "./edges.ts";
import type { Store, Tables } from "./tables.ts";

const maxRowsPerStatement = 500;
// Each names up to 500 sandboxes, and SQLite takes 32,766 values in a statement.
const rowsPerLook = 50;

export interface CreateKey extends Caller {
  /** Whether it makes the worker of `rollout`, rather than a sandbox for that worker. */
  readonly isWorker?: boolean;
  readonly key: string;
  readonly fingerprint: string;
  /** Tells this try from others with the same key, at any gateway. */
  readonly attempt?: string;
}

export interface Binding {
  readonly version: number;
  readonly sandboxes: readonly SandboxId[];
}

type Row = Tables["bindings"];

function textOf(sandboxes: readonly SandboxId[]): string {
  return JSON.stringify(sandboxes, ["node", "epoch", "serial"]);
}

function bindingOf({ version, sandboxes }: Pick<Row, "version" | "sandboxes">): Binding {
  return { version, sandboxes: JSON.parse(sandboxes) as SandboxId[] };
}

export function checkSameCreate({ key, fingerprint }: CreateKey, earlier: string): void {
  if (fingerprint === earlier) return;
  throw fieldProblem(
    "key",
    `${quoted(key.slice(key.indexOf(" ") + 1))} was used for another request`,
    "conflict",
  );
}

/** Of these rows' `sandboxes`, those of which an edge has a record, or may have one. */
async function stillKnown(edges: Edges, rows: readonly string[]): Promise<string[]> {
  const idsOf = (row: string): SandboxId[] => JSON.parse(row) as SandboxId[];
  const ids = rows.flatMap(idsOf);
  const known = new Map<number, Set<number>>();
  for (const node of new Set(ids.map((it) => it.node))) {
    const serials = ids.filter((it) => it.node === node).map(({ serial }) => serial);
    const found = await edges.findSerials(node, serials).catch(ignore);
    if (found !== undefined) known.set(node, new Set(found));
  }
  return rows.filter((row) => idsOf(row).some((it) => known.get(it.node)?.has(it.serial) ?? true));
}

function insertionOf(
  sql: Store,
  rows: Row[],
): InsertQueryBuilder<Tables, "bindings", InsertResult> {
  const inserting = sql.insertInto("bindings").values(rows);
  return inserting.onConflict((it) => it.doNothing());
}

export class Bindings {
  private readonly sql: Store;
  private batch: { readonly rows: Row[]; readonly written: Promise<Set<string>> } | null = null;
  // Not shared between instances, whose stores may differ in dialect.
  private readonly readRow = compiledOnce(
    (sql: Store, { project, key }: Pick<Row, "project" | "key">) =>
      sql.selectFrom("bindings").selectAll().where("project", "=", project).where("key", "=", key),
  );
  private readonly insertRow = compiledOnce((sql: Store, row: Row) => insertionOf(sql, [row]));

  constructor(sql: Store) {
    this.sql = sql;
  }

  /** Fails if the key stands for another request. */
  async find(create: CreateKey): Promise<Binding | undefined> {
    const row = await this.read(create);
    if (row === undefined) return undefined;
    checkSameCreate(create, row.fingerprint);
    return bindingOf(row);
  }

  /** Whatever request the key stands for. */
  async sandboxesOf(
    create: Pick<CreateKey, "project" | "key">,
  ): Promise<readonly SandboxId[] | undefined> {
    const row = await this.read(create);
    return row && bindingOf(row).sandboxes;
  }

  /** As `find`, for a try that may tell its client of them. No other try can then give them up. */
  async share(create: CreateKey): Promise<Binding | undefined> {
    if ((await this.find(create)) === undefined) return undefined;
    const row = await this.sql
      .updateTable("bindings")
      .set({ owner: null })
      .where("project", "=", create.project)
      .where("key", "=", create.key)
      .where("fingerprint", "=", create.fingerprint)
      .returning(["version", "sandboxes"])
      .executeTakeFirst();
    return row && bindingOf(row);
  }

  /** Compare and swap. Returns the row afterwards, whoever wrote it; no row is version 0. */
  async bind(
    create: CreateKey,
    expectedVersion: number,
    sandboxes: readonly SandboxId[],
  ): Promise<Binding> {
    const { project, key, fingerprint, attempt: owner = null } = create;
    const next = { version: expectedVersion + 1, sandboxes: textOf(sandboxes) };
    const hasWon =
      expectedVersion === 0
        ? await this.insert({
            project,
            key,
            fingerprint,
            owner,
            ...next,
            created_at_ms: Date.now(),
          })
        : await this.update(create, expectedVersion, next);
    if (hasWon) return { version: next.version, sandboxes };
    return (await this.share(create)) ?? this.bind(create, 0, sandboxes);
  }

  /** False if another try knows of its sandboxes, which must then stay. */
  async giveUp({ project, key, attempt }: CreateKey): Promise<boolean> {
    if (attempt === undefined) return false;
    const { numDeletedRows } = await this.sql
      .deleteFrom("bindings")
      .where("project", "=", project)
      .where("key", "=", key)
      .where("owner", "=", attempt)
      .executeTakeFirstOrThrow();
    return numDeletedRows === 1n;
  }

  /** For sandboxes that no client was told of, and that none can be. */
  async release({ project, key }: CreateKey, sandboxes: readonly SandboxId[]): Promise<void> {
    await this.sql
      .deleteFrom("bindings")
      .where("project", "=", project)
      .where("key", "=", key)
      .where("sandboxes", "=", textOf(sandboxes))
      .execute();
  }

  /** A key lasts as long as a record of its sandboxes, or a repeat would start them again. */
  async forgetOld(
    { age, sandboxes, archive }: Retention,
    liveSandboxes: number,
    edges: Edges,
  ): Promise<void> {
    // The archive has no bound on its rows, so a look at any younger key would be in vain.
    const beforeMs = edges.hasArchive()
      ? Date.now() - archive
      : Math.max(Date.now() - age, await this.findOldestKeptMs(sandboxes + liveSandboxes));
    // Those that are kept count as newer, so that they are not looked at again for a while.
    const renewedMs = Math.max(beforeMs, Math.min(Date.now(), beforeMs + age));
    const old = this.sql
      .selectFrom("bindings")
      .select("sandboxes")
      .where("created_at_ms", "<", beforeMs);
    for (; ; await nextTurn()) {
      const rows = await old.orderBy("created_at_ms").limit(rowsPerLook).execute();
      if (rows.length === 0) return;
      const kept = await stillKnown(
        edges,
        rows.map((it) => it.sandboxes),
      );
      const seen = rows.map((it) => it.sandboxes);
      const renewing = this.sql.updateTable("bindings").set({ created_at_ms: renewedMs });
      if (kept.length > 0)
        await renewing
          .where("created_at_ms", "<", beforeMs)
          .where("sandboxes", "in", kept)
          .execute();
      const deleting = this.sql.deleteFrom("bindings").where("created_at_ms", "<", beforeMs);
      await deleting.where("sandboxes", "in", seen).execute();
    }
  }

  /** When the key was made that has this many newer ones, or 0. */
  private async findOldestKeptMs(count: number): Promise<number> {
    const all = this.sql.selectFrom("bindings").select("created_at_ms");
    const oldest = all.orderBy("created_at_ms", "desc").limit(1).offset(count);
    return (await oldest.executeTakeFirst())?.created_at_ms ?? 0;
  }

  private async read({
    project,
    key,
  }: Pick<CreateKey, "project" | "key">): Promise<Row | undefined> {
    return (await this.readRow(this.sql, { project, key })).rows[0];
  }

  private async update(
    { project, key }: CreateKey,
    expectedVersion: number,
    next: Pick<Row, "version" | "sandboxes">,
  ): Promise<boolean> {
    const { numUpdatedRows } = await this.sql
      .updateTable("bindings")
      .set(next)
      .where("project", "=", project)
      .where("key", "=", key)
      .where("version", "=", expectedVersion)
      .executeTakeFirstOrThrow();
    return numUpdatedRows === 1n;
  }

  /** First binds that come in one turn of the event loop share a statement. */
  private async insert(row: Row): Promise<boolean> {
    if (this.batch === null || this.batch.rows.length >= maxRowsPerStatement) {
      const rows: Row[] = [];
      this.batch = { rows, written: nextTurn().then(() => this.insertAll(rows)) };
    }
    this.batch.rows.push(row);
    return (await this.batch.written).has(row.sandboxes);
  }

  /** Returns the `sandboxes` of the rows that went in, which no two requests share. */
  private async insertAll(rows: Row[]): Promise<Set<string>> {
    if (this.batch?.rows === rows) this.batch = null;
    if (rows.length === 1) {
      const { numAffectedRows } = await this.insertRow(this.sql, rows[0]!);
      return new Set(numAffectedRows === 1n ? [rows[0]!.sandboxes] : []);
    }
    const inserted = await insertionOf(this.sql, rows).returning("sandboxes").execute();
    return new Set(inserted.map((it) => it.sandboxes));
  }
}
