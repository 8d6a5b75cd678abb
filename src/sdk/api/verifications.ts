import * as Schema from "effect/Schema";
import { CallResult, programFields } from "./commands.ts";
import { listOf, Path } from "./fields.ts";
import { limits } from "./limits.ts";
import { environmentFields } from "./sandboxes.ts";

export const VerifyRequest = Schema.Struct({
  key: environmentFields.key,
  workspace: listOf(Path, 1, limits.excludedPaths),
  layers: environmentFields.layers,
  ...programFields,
}).annotations({ identifier: "VerifyRequest" });
export type VerifyRequest = typeof VerifyRequest.Type;

export const VerifyResult = CallResult;
export type VerifyResult = typeof VerifyResult.Type;
