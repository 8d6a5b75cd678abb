/** What a sandbox did that a trainer may want to penalise. */
import * as Schema from "effect/Schema";

const { Struct, Literal, String: Text, Number: Real, NullOr } = Schema;

export const GuardEvent = Schema.Union(
  Struct({
    event: Literal("network-denied"),
    protocol: Literal("tcp", "udp", "other"),
    address: Text,
    port: NullOr(Real),
  }),
  Struct({ event: Literal("dns-denied"), domain: Text }),
  Struct({
    event: Literal("output-flood"),
    command: Text,
    stream: Literal("stdout", "stderr"),
    totalBytes: Real,
  }),
  Struct({
    event: Literal("limit-hit"),
    limit: Literal("memory", "pids", "disk", "time"),
    /** Null if it was noticed between commands. */
    command: NullOr(Text),
  }),
  Struct({ event: Literal("call-denied"), call: Text, command: NullOr(Text) }),
  Struct({ event: Literal("path-denied"), path: Text, command: NullOr(Text) }),
).annotations({ identifier: "GuardEvent" });
export type GuardEvent = typeof GuardEvent.Type;
