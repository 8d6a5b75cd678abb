/** Turns a request into the agent's terms, and the agent's answers into the API's. */
import { constants } from "node:os";
import { posix } from "node:path";
import { getSystemErrorMap } from "node:util";
import { isPlatformFault, type Outcome } from "../../core/model.ts";
import type { CommandEnd, CommandRequest } from "../../sdk/api/commands.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { ProblemCode } from "../../sdk/api/problems.ts";
import { filesToRecords } from "../agent/records.ts";
import { type AgentEnd, AgentRefusal, type Launch, type Program } from "../agent/session.ts";
import type { GivenFile, Setup } from "../link/messages.ts";
import { fieldProblem, problem, type ProblemError, quoted } from "../problem.ts";
import { commandVariable, shellScript } from "./persistent-shell.ts";

const noBytes = new Uint8Array();
// Half of it is the window of a transfer.
const transferBufferBytes = 2 * 2 ** 20;

function programOf({ argv, command, pty }: CommandRequest): Program {
  if (argv !== undefined && command !== undefined) {
    throw fieldProblem("argv", "give argv or command, not both");
  }
  if (argv !== undefined) return { kind: "exec", argv };
  if (command === undefined && pty === undefined) {
    throw fieldProblem("command", "is missing; give command or argv");
  }
  return { kind: "shell", text: command ?? null };
}

function stdinOf({ stdin, openStdin, pty }: CommandRequest): Launch["stdin"] {
  if (openStdin !== true && pty === undefined) {
    return stdin === undefined ? noBytes : Buffer.from(stdin, "base64");
  }
  if (stdin !== undefined) throw fieldProblem("stdin", "write to an open stdin after the start");
  return "open";
}

function inShell(launch: Launch, request: CommandRequest, setup: Setup, name: string): Launch {
  const { command, env = {}, cwd } = request;
  if (command === undefined) throw fieldProblem("shell", "a shell takes command, not argv");
  const turn = {
    name,
    user: launch.user,
    inherited: Object.keys({ ...setup.env, ...setup.secrets }),
    env,
  };
  return {
    ...launch,
    program: { kind: "shell", text: shellScript({ ...turn, cwd: cwd && launch.cwd }) },
    env: { ...launch.env, [commandVariable]: command },
  };
}

function checkSize({ program, env }: Launch): void {
  const words = program.kind === "exec" ? program.argv : [];
  const text = (program.kind === "shell" && program.text) || "";
  const bytes = Buffer.byteLength([...words, text, ...Object.entries(env).flat()].join(" "));
  if (bytes <= limits.launchBytes && Buffer.byteLength(text) <= limits.argumentBytes) return;
  const cause = `the command and its environment have ${bytes} bytes, which is too much; pass data in a file`;
  throw fieldProblem(words.length > 0 ? "argv" : "env", cause, "too-large");
}

export function launchOfCommand(
  request: CommandRequest,
  files: readonly GivenFile[],
  setup: Setup,
): Launch {
  const { pty = null, shell } = request;
  const plain: Launch = {
    program: programOf(request),
    cwd: posix.resolve(setup.cwd, request.cwd ?? "."),
    makesCwd: request.cwd === undefined,
    env: { ...(pty && { TERM: "xterm-256color" }), ...setup.env, ...setup.secrets, ...request.env },
    user: request.user ?? setup.user,
    stdin: stdinOf(request),
    ...(files.length > 0 && { records: filesToRecords(files) }),
    pty,
    mergesStderr: request.mergeStderr ?? false,
    timeoutMs: request.timeoutMs ?? 0,
    maxOutputBytes: request.maxOutputBytes ?? limits.defaultOutputBytes,
    isLossless: request.lossless ?? false,
    allowsSetuid: setup.allowsSetuid ?? false,
    allowsTracing: setup.allowsTracing ?? false,
  };
  const launch = shell === undefined ? plain : inShell(plain, request, setup, shell);
  checkSize(launch);
  return launch;
}

export function launchOfTransfer(program: Program, user: string | null, setup: Setup): Launch {
  // Making the working folder again would undo its removal, perhaps as another user.
  const isRelative = "path" in program && !program.path.startsWith("/");
  return {
    program,
    cwd: isRelative ? setup.cwd : "/",
    makesCwd: isRelative,
    env: {},
    user: user ?? setup.user,
    stdin: program.kind === "read-file" || program.kind === "pack" ? noBytes : "open",
    pty: null,
    mergesStderr: false,
    timeoutMs: 0,
    maxOutputBytes: transferBufferBytes,
    isLossless: true,
    allowsTracing: setup.allowsTracing ?? false,
  };
}

// The first name of a number is the usual one: SIGABRT, not SIGIOT.
const signalNames = new Map(
  Object.entries(constants.signals)
    .map(([name, number]) => [number, name] as const)
    .reverse(),
);

export function endOfCommand({ cause, exitCode, signal, durationMs }: AgentEnd): CommandEnd {
  const outcome = cause === "node-oom" ? "evicted" : cause;
  const name = signal === 0 ? null : (signalNames.get(signal) ?? `SIG${signal}`);
  return { outcome, exitCode, signal: name, platformFault: isPlatformFault(outcome), durationMs };
}

/** For a command whose sandbox ended under it. */
export function endWithSandbox(outcome: Outcome, durationMs: number): CommandEnd {
  const platformFault = isPlatformFault(outcome);
  return { outcome, exitCode: null, signal: null, platformFault, durationMs };
}

const codeByErrno: Readonly<Record<string, ProblemCode>> = {
  ENOENT: "not-found",
  EACCES: "forbidden",
  EPERM: "forbidden",
  EROFS: "forbidden",
  ENOSPC: "sandbox-full",
  EFBIG: "sandbox-full",
  ENOMEM: "sandbox-full",
};

function describeErrno(errno: number): readonly [name: string, words: string] {
  return getSystemErrorMap().get(-errno) ?? ["", `error ${errno}`];
}

/** `detail` is what the program said, which may name a file within a folder. */
export function transferProblem(program: Program, errno: number, detail = ""): ProblemError {
  const [name, words] = describeErrno(errno);
  if (program.kind === "connect") {
    return problem("port-closed", `port ${program.port} of the sandbox: ${words}`);
  }
  const code = codeByErrno[name] ?? "invalid";
  if (!("path" in program)) return fieldProblem("files", `cannot be written: ${words}`, code);
  const cause = `${quoted(program.path)}: ${words}${detail === "" ? "" : ` (${quoted(detail)})`}`;
  return fieldProblem("path", cause, code);
}

export function tooManyCommands(): ProblemError {
  const cause = `runs ${limits.commandsAtOnce} commands, or holds too much of their output`;
  return problem("sandbox-full", `the sandbox ${cause}`);
}

export function unlessOver(error: unknown): undefined {
  if (!(error instanceof AgentRefusal && error.code === "no-such-command")) throw error;
}

/** Any other error passes through. */
export function explainRefusal(error: unknown, launch?: Launch): unknown {
  if (!(error instanceof AgentRefusal)) return error;
  const [, words] = describeErrno(error.errno);
  switch (error.code) {
    case "no-such-user": {
      const owner = launch && "owner" in launch.program ? launch.program.owner : undefined;
      const cause = `the image has no user or group ${quoted(owner ?? launch?.user ?? "")}`;
      return fieldProblem(owner === undefined ? "user" : "owner", cause);
    }
    case "bad-cwd":
      return fieldProblem("cwd", `${quoted(launch?.cwd ?? "")}: ${words}`);
    case "cannot-open":
      return launch === undefined ? error : transferProblem(launch.program, error.errno);
    case "cannot-fork":
      return problem(
        "sandbox-full",
        `the sandbox is at its limit on processes or memory: ${words}`,
      );
    case "too-many-commands":
      return tooManyCommands();
    case "bad-write":
      return problem("conflict", "stdin is not open, or the offset is past what was written");
    case "no-terminal":
      return problem("conflict", "the command has no terminal");
    case "already-ran":
    case "no-such-command":
      return problem("conflict", "the command has ended");
  }
}
