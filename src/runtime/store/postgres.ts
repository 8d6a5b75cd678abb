/** PostgreSQL behind the same interface as the embedded store. */
import { Kysely, PostgresDialect, type PostgresPoolClient } from "kysely";
import pg from "pg";
import { refuse } from "../../archive/errors.ts";
import { problem } from "../problem.ts";
import { ignore } from "../promises.ts";

const maxConnections = 10;
const connectionTimeoutMillis = 5000;
const queryTimeoutMs = 15_000;
/**
 * A gateway that freezes or is cut off amid a transaction would keep its locks for hours. Not for
 * the whole connection, as a pooler such as PgBouncer refuses that.
 */
const begin = "begin; set local idle_in_transaction_session_timeout = '10s'";

/** A URL that names a Unix socket may have a user and no host, which only PostgreSQL allows. */
function parse(url: string): URL {
  const whole = url.replace("@/", "@localhost/");
  if (/^postgres(ql)?:\/\//.test(url) && URL.canParse(whole)) return new URL(whole);
  return refuse("--db: expected a URL such as postgres://USER:PASSWORD@HOST/DATABASE");
}

/** Without its password, for messages. */
export function describeDatabase(url: string): string {
  const { host, pathname, searchParams } = parse(url);
  return `the database at ${searchParams.get("host") ?? (host || "localhost")}${pathname}`;
}

/** Faults of the connection, of resources, of the operator or of a standby, by their SQLSTATE. */
function isOutage(error: unknown): boolean {
  const outages = /^(08|28|3D|40|53|57|58|25006|25P03)/;
  return !(error instanceof pg.DatabaseError) || outages.test(error.code!);
}

function explain(error: unknown, url: string): unknown {
  const { message, code } = error as NodeJS.ErrnoException;
  if (code === "22021") return problem("invalid", "a name cannot hold the character NUL");
  if (!isOutage(error)) return error;
  return problem("unavailable", `cannot use ${describeDatabase(url)}: ${message || code}`);
}

async function connect(pool: pg.Pool, url: string): Promise<PostgresPoolClient> {
  const client = await pool.connect().catch((error: unknown) => {
    throw explain(error, url);
  });
  // The server may hang up between two queries, and the second is not told why.
  let hangUp: Error | undefined;
  const noteHangUp = (error: Error): void => void (hangUp ??= error);
  client.on("error", noteHangUp);
  // After a timeout its query may still be under way.
  let isSpoilt = false;
  const query = async (sql: string, values: unknown[]): Promise<unknown> => {
    // Closing the connection rolls back too, and a failed rollback would hide what led to it.
    const isRollback = sql === "rollback";
    if (isRollback && isSpoilt) return { rows: [] };
    try {
      return await client.query(sql === "begin" ? begin : sql, values);
    } catch (error) {
      isSpoilt ||= isRollback || isOutage(error);
      if (isRollback) return { rows: [] };
      throw explain(error instanceof pg.DatabaseError ? error : (hangUp ?? error), url);
    }
  };
  const release = (): void => client.off("error", noteHangUp).release(isSpoilt);
  return { query: query as PostgresPoolClient["query"], release };
}

/** While the server is out of reach, queries fail with the problem `unavailable`. */
export function openPostgres<Tables>(url: string): Kysely<Tables> {
  parse(url);
  const types = new pg.TypeOverrides();
  // Times and counts are within 2^53. A sum of them has the type numeric.
  for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) {
    types.setTypeParser(type, Number);
  }
  const pool = new pg.Pool({
    ...{ connectionString: url, max: maxConnections, connectionTimeoutMillis, types },
    ...{ query_timeout: queryTimeoutMs, keepAlive: true, application_name: "dsec" },
  });
  // The next query hears of a broken connection.
  pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  const source = { connect: () => connect(pool, url), end: () => pool.end() };
  return new Kysely<Tables>({ dialect: new PostgresDialect({ pool: source }) });
}
