import * as Schema from "effect/Schema";

const Text = Schema.NullOr(Schema.String);

export const AuditEntry = Schema.Struct({
  /** Later entries have greater ids. */
  id: Schema.String,
  atMs: Schema.Number,
  /** Null if the call had no valid key. */
  key: Schema.NullOr(Schema.Struct({ id: Schema.String, name: Text, project: Schema.String })),
  /** The other end of the connection, which may be a proxy. */
  address: Text,
  /** The project that it concerns, or null for the cluster. */
  project: Text,
  /** The operation's id in OpenAPI, such as `keys.create`. */
  action: Schema.String,
  /** The method, the path and the query. */
  request: Schema.String,
  /** JSON, which may be cut short: what the body asked for, and what was made or revoked. */
  detail: Text,
  /** `ok`, the code of a problem, or `unknown` while it runs and if its gateway died meanwhile. */
  result: Schema.String,
}).annotations({ identifier: "AuditEntry" });
export type AuditEntry = typeof AuditEntry.Type;

/** Newest first. */
export const AuditPage = Schema.Struct({ entries: Schema.Array(AuditEntry), next: Text });
export type AuditPage = typeof AuditPage.Type;
