/** Copies whatever tables there are from SQLite to PostgreSQL, which have had the same migrations. */
import { type Kysely, sql as raw } from "kysely";
import { refuse } from "../../../archive/errors.ts";
import { messageOf, quoted } from "../../problem.ts";
import type { Store } from "../tables.ts";

type Row = Record<string, unknown>;
type Untyped = Kysely<Record<string, Row>>;

// A rollout's result may have some MiB.
const rowsPerStatement = 200;
const charactersPerStatement = 8 * 1024 * 1024;

/** The copy writes these in its own way. */
const apart = ["format", "deployment", "objects", "object_chunks"];

/** In the order in which they were made, so that none refers to a later one. */
export async function tablesOf(sqlite: Store): Promise<string[]> {
  const { rows } = await raw<{ name: string }>`select name from sqlite_master
    where type = 'table' and name not like 'sqlite%' order by rowid`.execute(sqlite);
  return rows.map(({ name }) => name).filter((name) => !apart.includes(name));
}

export async function hasRows(sql: Store, table: string): Promise<boolean> {
  return (await raw`select 1 from ${raw.table(table)} limit 1`.execute(sql)).rows.length > 0;
}

async function wholeColumnsOf(postgres: Store, table: string): Promise<Set<string>> {
  const { rows } = await raw<{ name: string }>`select attname as name from pg_attribute
    where attrelid = quote_ident(${table})::regclass
      and atttypid in ('integer'::regtype, 'bigint'::regtype)`.execute(postgres);
  return new Set(rows.map(({ name }) => name));
}

/** SQLite keeps a fraction in a column of integers. */
function fitted(value: unknown, isWhole: boolean): unknown {
  if (value instanceof ArrayBuffer) return Buffer.from(value);
  return isWhole && typeof value === "number" ? Math.round(value) : value;
}

function sizeOf(row: Row): number {
  return Object.values(row).reduce<number>(
    (sum, it) => sum + ((it as string | null)?.length ?? 8),
    0,
  );
}

function checkText(table: string, row: Row): void {
  for (const [column, value] of Object.entries(row)) {
    if (typeof value !== "string" || !value.includes("\0")) continue;
    refuse(`PostgreSQL takes no NUL in text, and ${table}.${column} holds ${quoted(value)}`);
  }
}

/** Gives the number of rows. */
export async function copyTable(from: Store, to: Store, table: string): Promise<number> {
  const whole = await wholeColumnsOf(to, table);
  let [batch, characters, count] = [[] as Row[], 0, 0];
  const flush = async (): Promise<void> => {
    if (batch.length === 0) return;
    const adding = (to as unknown as Untyped).insertInto(table).values(batch);
    await adding.execute().catch((error: unknown) => {
      refuse(`cannot copy the table ${table}: ${messageOf(error)}`);
    });
    count += batch.length;
    [batch, characters] = [[], 0];
  };
  for await (const stored of (from as unknown as Untyped).selectFrom(table).selectAll().stream()) {
    const values = Object.entries(stored).map(([name, it]) => [name, fitted(it, whole.has(name))]);
    const row = Object.fromEntries(values) as Row;
    checkText(table, row);
    characters += sizeOf(row);
    if (batch.push(row) === rowsPerStatement || characters > charactersPerStatement) await flush();
  }
  await flush();
  return count;
}
