import * as Schema from "effect/Schema";
import { SandboxId } from "../../core/model.ts";

/** The edge checks that the sandbox is this project's, and for a rollout's key that rollout's. */
export const Target = Schema.Struct({
  project: Schema.String,
  rollout: Schema.optional(Schema.String),
  sandbox: SandboxId,
});
export type Target = typeof Target.Type;
