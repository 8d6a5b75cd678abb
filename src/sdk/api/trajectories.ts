/** A sandbox's trajectory: all that was asked of it and all that came of that, in one order. */
import * as Schema from "effect/Schema";
import { CommandEnd, CommandRequest, Output, SignalName, TerminalSize } from "./commands.ts";
import { EntryChange } from "./entries.ts";
import { GuardEvent } from "./events.ts";
import { NetworkRules } from "./network.ts";
import { CreateRequest, SandboxInfo, TtlRequest } from "./sandboxes.ts";
import { InputAction } from "./screen.ts";

const { Struct, Literal, String: Text, Number: Real, NullOr } = Schema;

export const trajectoryFormat = 1;

const common = {
  sandbox: Text,
  /** Counts from 0, without gaps. */
  step: Real,
  /** Milliseconds since 1970. */
  atMs: Real,
};

/** Bytes that a client sent. `base64` is null if they were too many to keep. */
const content = { bytes: Real, sha256: Text, base64: NullOr(Text) };
const inCommand = { ...common, command: Text };
const onPath = { ...common, path: Text, user: NullOr(Text) };
const upload = { ...onPath, owner: Schema.optional(Text), ...content };

export const TrajectoryEntry = Schema.Union(
  Struct({
    ...common,
    type: Literal("created"),
    format: Real,
    /** With its defaults filled in, and without `key`, `count` and `secrets`. */
    request: CreateRequest,
    /** The names of its secrets. */
    secrets: Schema.Array(Text),
    /** The digests of its tars or its disk, or an Engine's id of its image. */
    digests: Schema.Array(Text),
  }),
  Struct({
    ...inCommand,
    type: Literal("command"),
    /** Null if it was too large to keep. */
    request: NullOr(CommandRequest),
  }),
  Struct({ ...inCommand, type: Literal("refused"), reason: Text }),
  Struct({
    ...inCommand,
    type: Literal("stdin"),
    offset: NullOr(Real),
    ...content,
    closes: Schema.Boolean,
  }),
  Struct({ ...inCommand, type: Literal("resize"), size: TerminalSize }),
  Struct({ ...inCommand, type: Literal("kill"), signal: SignalName }),
  Struct({
    ...inCommand,
    type: Literal("result"),
    end: CommandEnd,
    stdout: Output,
    stderr: Output,
  }),
  Struct({ ...upload, type: Literal("write-file"), mode: NullOr(Real) }),
  /** Its `base64` is a tar. `bytes` and `sha256` are of the files as the agent got them, less their times. */
  Struct({ ...upload, type: Literal("unpack") }),
  Struct({ ...onPath, type: Literal("read-file", "pack", "list", "watch") }),
  Struct({ ...common, type: Literal("change"), request: EntryChange }),
  Struct({ ...common, type: Literal("ttl"), request: TtlRequest }),
  Struct({ ...common, type: Literal("connect"), port: Real }),
  Struct({ ...common, type: Literal("input"), actions: Schema.Array(InputAction) }),
  Struct({ ...common, type: Literal("network"), rules: NetworkRules }),
  Struct({ ...common, type: Literal("snapshot", "paused", "resumed") }),
  /** From here on, entries of this type or events of this kind are left out: there were too many. */
  Struct({ ...common, type: Literal("omitted"), kind: Text }),
  /** Entries are missing here. Whatever follows it at the end of a log is the archive's own. */
  Struct({ ...common, type: Literal("cut"), reason: Text }),
  Schema.extend(Struct({ ...common, type: Literal("event") }), GuardEvent),
  Struct({
    ...common,
    type: Literal("ended"),
    ...SandboxInfo.pick("outcome", "reason", "platformFault").fields,
  }),
).annotations({ identifier: "TrajectoryEntry" });
export type TrajectoryEntry = typeof TrajectoryEntry.Type;
