import * as Schema from "effect/Schema";
import { ProjectName } from "./fields.ts";
import { permissions } from "./permissions.ts";

export const KeyRequest = Schema.Struct({ project: ProjectName });
export type KeyRequest = typeof KeyRequest.Type;

export const KeyInfo = Schema.Struct({
  id: Schema.String,
  project: Schema.String,
  /** Whether it may make and revoke keys. */
  admin: Schema.Boolean,
  permissions: Schema.Array(Schema.Literal(...permissions)),
  createdAtMs: Schema.Number,
}).annotations({ identifier: "Key" });
export type KeyInfo = typeof KeyInfo.Type;

/** The secret is shown once: only its hash is stored. */
export const NewKey = Schema.Struct({ ...KeyInfo.fields, secret: Schema.String });
export type NewKey = typeof NewKey.Type;

export const KeyList = Schema.Struct({ keys: Schema.Array(KeyInfo) });
export type KeyList = typeof KeyList.Type;
