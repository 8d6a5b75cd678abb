import * as Schema from "effect/Schema";
import { Outcome } from "../../core/model.ts";
import {
  Argument,
  base64,
  DurationMs,
  Env,
  integer,
  Key,
  listOf,
  Name,
  oneOf,
  optional,
  Path,
  ShellName,
  text,
} from "./fields.ts";
import { limits } from "./limits.ts";
import { environmentFields } from "./sandboxes.ts";

export const TerminalSize = Schema.Struct({ cols: integer(1, 10_000), rows: integer(1, 10_000) });
export type TerminalSize = typeof TerminalSize.Type;

export const programFields = {
  argv: optional(listOf(Argument, 1, 65_536), "A program and its arguments. No shell reads them."),
  command: optional(Argument, "Shell text, for bash if the image has it, or else sh."),
  stdin: optional(
    base64(limits.inlineStdinBytes),
    "All of stdin. Without it, stdin is at its end.",
  ),
  timeoutMs: optional(DurationMs, "Then the command's whole tree is killed. 0 is never."),
  maxOutputBytes: optional(
    integer(2, limits.outputBytes),
    "Of a longer stream, the first and the last half of this are kept.",
  ),
  mergeStderr: optional(Schema.Boolean, "Send stderr to stdout, in the order written."),
};

export const CommandRequest = Schema.Struct({
  key: optional(Key, "The command's id. A repeat joins the first run, or returns its result."),
  ...programFields,
  shell: optional(
    ShellName,
    "A persistent shell: `command` starts with the folder, variables and functions that the last one left.",
  ),
  cwd: optional(Path, "Relative to the sandbox's."),
  env: optional(Env, "Added to the sandbox's environment."),
  user: optional(Name, "NAME, UID, NAME:GROUP or UID:GID."),
  openStdin: optional(Schema.Boolean, "Keep stdin open for later writes. Not with `stdin`."),
  pty: optional(TerminalSize, "Run on a terminal. Its stdin stays open, and all output is stdout."),
  lossless: optional(
    Schema.Boolean,
    "Make the command wait for the reader of its output stream, which then misses nothing.",
  ),
}).annotations({ identifier: "CommandRequest" });
export type CommandRequest = typeof CommandRequest.Type;

/** One stream as it was kept: its head and then its tail. */
export const Output = Schema.Struct({
  base64: Schema.String,
  /** All that the command wrote. */
  totalBytes: Schema.Number,
  /** How much is missing, and after how many bytes of the kept ones. */
  omittedBytes: Schema.Number,
  omittedAt: Schema.Number,
}).annotations({ identifier: "Output" });
export type Output = typeof Output.Type;

export const CommandEnd = Schema.Struct({
  /** If the sandbox ended under the command, the sandbox's outcome. */
  outcome: Outcome,
  /** As a shell would give it: 128 and the number for a signal. Null if the sandbox ended. */
  exitCode: Schema.NullOr(Schema.Number),
  signal: Schema.NullOr(Schema.String),
  platformFault: Schema.Boolean,
  durationMs: Schema.Number,
  /** Its time in pauses, which `durationMs` and its timeout leave out. Absent if there was none. */
  stalledMs: Schema.optional(Schema.Number),
  /** In a full VM or a privileged sandbox the task may have forged this result. Absent otherwise. */
  untrusted: Schema.optional(Schema.Literal(true)),
  /** How the platform failed a command whose sandbox lives on. */
  reason: Schema.optional(Schema.String),
}).annotations({ identifier: "CommandEnd" });
export type CommandEnd = typeof CommandEnd.Type;

export const CommandSummary = Schema.Struct({
  id: Schema.String,
  /** The start of the command, to know it by. */
  summary: Schema.String,
  startedAtMs: Schema.Number,
  /** Null while it runs. */
  end: Schema.NullOr(CommandEnd),
});
export type CommandSummary = typeof CommandSummary.Type;

export const CommandInfo = Schema.Struct({
  ...CommandSummary.fields,
  /** Null while it runs. */
  stdout: Schema.NullOr(Output),
  stderr: Schema.NullOr(Output),
}).annotations({ identifier: "Command" });
export type CommandInfo = typeof CommandInfo.Type;

/** The newest 1,000, oldest first. */
export const CommandList = Schema.Struct({ commands: Schema.Array(CommandSummary) });
export type CommandList = typeof CommandList.Type;

/** One line of a command's output stream. A jump in `offset` means that bytes were not kept. */
export const OutputEvent = Schema.Union(
  Schema.Struct({
    type: Schema.Literal("stdout", "stderr"),
    offset: Schema.Number,
    base64: Schema.String,
  }),
  Schema.Struct({ type: Schema.Literal("heartbeat") }),
  Schema.Struct({ type: Schema.Literal("end"), end: CommandEnd }),
).annotations({ identifier: "OutputEvent" });
export type OutputEvent = typeof OutputEvent.Type;

export const SignalName = oneOf(
  ...(["SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"] as const),
  ...(["SIGUSR1", "SIGUSR2", "SIGSTOP", "SIGCONT"] as const),
);
export type SignalName = typeof SignalName.Type;

export const KillRequest = Schema.Struct({
  signal: optional(SignalName, "For the whole tree. SIGKILL, the default, waits until it is gone."),
});
export type KillRequest = typeof KillRequest.Type;

export const Language = oneOf("python", "node", "bash", "sh");
export type Language = typeof Language.Type;

const CallFile = Schema.Struct({
  path: Path,
  base64: base64(limits.jsonBodyBytes),
  mode: optional(integer(0, 0o7777), "0644 by default."),
});

export const CallRequest = Schema.Struct({
  ...environmentFields,
  ...programFields,
  code: optional(
    text(0, limits.jsonBodyBytes),
    "A program's source. Not with `argv` or `command`.",
  ),
  language: optional(Language, "What runs `code`; python by default."),
  files: optional(listOf(CallFile, 0, limits.callFiles), "Written first, relative to `cwd`."),
}).annotations({ identifier: "CallRequest" });
export type CallRequest = typeof CallRequest.Type;

export const CallResult = Schema.Struct({
  sandbox: Schema.String,
  end: CommandEnd,
  stdout: Output,
  stderr: Output,
}).annotations({ identifier: "CallResult" });
export type CallResult = typeof CallResult.Type;
