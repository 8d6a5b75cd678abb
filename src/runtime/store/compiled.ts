/** For the statements of every command and every start, which cost more to build than to run. */
import type { Compilable, CompiledQuery, Kysely, QueryResult } from "kysely";

class Field {
  readonly name: string;

  constructor(name: string) {
    this.name = name;
  }
}

/**
 * `build` runs once, on stand-ins for the fields, so it may only pass them on. Every call must give
 * the same fields, none undefined, and a database of the same dialect.
 */
export function templateOf<Tables, Fields extends object, Row>(
  build: (sql: Kysely<Tables>, fields: Fields) => Compilable<Row>,
): (sql: Kysely<Tables>, fields: Fields) => CompiledQuery<Row> {
  let template: CompiledQuery<Row> | undefined;
  return (sql, fields) => {
    template ??= build(
      sql,
      Object.fromEntries(Object.keys(fields).map((it) => [it, new Field(it)])) as Fields,
    ).compile();
    const parameters = template.parameters.map((it) =>
      it instanceof Field ? fields[it.name as keyof Fields] : it,
    );
    return { ...template, parameters };
  };
}

/** As `templateOf`, and it runs the statement. */
export function compiledOnce<Tables, Fields extends object, Row>(
  build: (sql: Kysely<Tables>, fields: Fields) => Compilable<Row>,
): (sql: Kysely<Tables>, fields: Fields) => Promise<QueryResult<Row>> {
  const fill = templateOf(build);
  return (sql, fields) => sql.executeQuery(fill(sql, fields));
}
