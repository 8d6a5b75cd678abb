/** What a trace needs of a sandbox beyond its `SandboxInfo`. Only a listing that asks gets it. */
import * as Schema from "effect/Schema";
import { UseStep } from "../../sdk/api/history.ts";
import { SandboxInfo } from "../../sdk/api/sandboxes.ts";

const { Struct, Number: Real, optional } = Schema;

/** The try of a create that made it. The time is by that gateway's clock. */
export const Origin = Struct({ requestedAtMs: Real, group: optional(Schema.String) });
export type Origin = typeof Origin.Type;

/** The archive stores this. All but the origin come from its edge, with its end. */
export const Past = Struct({
  ...Origin.fields,
  imageMiB: optional(Real),
  /** Null if it never started. */
  durationMs: optional(Schema.NullOr(Real)),
  use: optional(Schema.Array(UseStep)),
});
export type Past = typeof Past.Type;

export const Listed = Struct({ ...SandboxInfo.fields, past: optional(Past) });
export type Listed = typeof Listed.Type;

export function requestedAtMsOf({ past, createdAtMs }: Listed): number {
  return past?.requestedAtMs ?? createdAtMs;
}
