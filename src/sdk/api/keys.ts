import * as Schema from "effect/Schema";
import { integer, listOf, Name, oneOf, optional, ProjectName } from "./fields.ts";
import { permissions } from "./permissions.ts";

const Permission = oneOf(...permissions);
const tenYearsMs = 3650 * 86_400_000;

export const KeyRequest = Schema.Struct({
  project: ProjectName,
  name: optional(Name, "Who or what holds it, for lists and the audit log."),
  permissions: optional(
    listOf(Permission, 1, permissions.length),
    "By default read, run and images, as far as its maker has them.",
  ),
  ttlMs: optional(integer(1, tenYearsMs), "By default it expires when its maker does."),
});
export type KeyRequest = typeof KeyRequest.Type;

export const KeyInfo = Schema.Struct({
  id: Schema.String,
  name: Schema.NullOr(Schema.String),
  project: Schema.String,
  /** Whether it has the permission `admin`. */
  admin: Schema.Boolean,
  permissions: Schema.Array(Permission),
  /** The id of the key whose revocation ends this one too. Null for a gateway's first key. */
  madeBy: Schema.NullOr(Schema.String),
  createdAtMs: Schema.Number,
  expiresAtMs: Schema.NullOr(Schema.Number),
}).annotations({ identifier: "Key" });
export type KeyInfo = typeof KeyInfo.Type;

/** The secret is shown once: only its hash is stored. */
export const NewKey = Schema.Struct({ ...KeyInfo.fields, secret: Schema.String });
export type NewKey = typeof NewKey.Type;

export const KeyList = Schema.Struct({ keys: Schema.Array(KeyInfo) });
export type KeyList = typeof KeyList.Type;

export const JoinTokenRequest = Schema.Struct({ name: optional(Name, "Which edges it is for.") });

export const JoinTokenInfo = KeyInfo.pick("id", "name", "createdAtMs").annotations({
  identifier: "JoinToken",
});
export type JoinTokenInfo = typeof JoinTokenInfo.Type;

export const NewJoinToken = Schema.Struct({ ...JoinTokenInfo.fields, secret: Schema.String });
export type NewJoinToken = typeof NewJoinToken.Type;

export const JoinTokenList = Schema.Struct({ tokens: Schema.Array(JoinTokenInfo) });
export type JoinTokenList = typeof JoinTokenList.Type;
