/** What sandboxes asked for and what they used: all that a trace needs. */
import * as Schema from "effect/Schema";
import { SandboxInfo } from "./sandboxes.ts";

const { Number: Real, NullOr } = Schema;

export const UseStep = Schema.Tuple(Real, Real, Real, Schema.Boolean).annotations({
  description:
    "Milliseconds of its running time, thousandths of a core, MiB, and whether it was idle. It lasts until the next step.",
});
export type UseStep = typeof UseStep.Type;

export const HistoryEntry = Schema.Struct({
  ...SandboxInfo.pick("id", "outcome", "platformFault", "project", "job", "backend").fields,
  ...SandboxInfo.pick("image", "layers", "cpu", "memoryMiB", "diskMiB", "priority", "qos").fields,
  /** When the gateway got its create, in milliseconds since 1970. */
  requestedAtMs: Real,
  /** Shared by the sandboxes of a create with a count. */
  group: NullOr(Schema.String),
  imageMiB: NullOr(Real),
  /** From ready to its end, less pauses. Null if it has not ended, or never started. */
  durationMs: NullOr(Real),
  /** Null until it has ended, and if no sample of it was kept. */
  use: NullOr(Schema.Array(UseStep)),
}).annotations({ identifier: "HistoryEntry" });
export type HistoryEntry = typeof HistoryEntry.Type;

export const History = Schema.Struct({
  sandboxes: Schema.Array(HistoryEntry),
  /** Pass it as `after` for the next page. Null on the last. */
  next: NullOr(Schema.String),
});
export type History = typeof History.Type;
