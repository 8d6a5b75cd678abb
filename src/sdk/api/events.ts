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
    /** Null if it was met while no command ran, or several did. */
    command: NullOr(Text),
  }),
  /** The image's bash or sh was overwritten, replaced or removed. */
  Struct({ event: Literal("shell-changed"), command: NullOr(Text) }),
  Struct({
    event: Literal("call-denied"),
    /** A system call, or an ioctl's name. */
    call: Text,
    /** Null if the command that started the caller had ended. */
    command: NullOr(Text),
  }),
).annotations({ identifier: "GuardEvent" });
export type GuardEvent = typeof GuardEvent.Type;
