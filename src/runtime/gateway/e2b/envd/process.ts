/** E2B's processes and terminals are native commands. */
import * as Schema from "effect/Schema";
import { randomUUID } from "node:crypto";
import { type CommandEnd, TerminalSize } from "../../../../sdk/api/commands.ts";
import { Argument, base64, Env, integer, listOf, oneOf, text } from "../../../../sdk/api/fields.ts";
import { limits } from "../../../../sdk/api/limits.ts";
import type { RunningCommand } from "../../../link/messages.ts";
import { fieldProblem, problem } from "../../../problem.ts";
import { ignore } from "../../../promises.ts";
import { hasLabel, templateOf } from "../descriptions.ts";
import { outputOf } from "../output.ts";
import { ConnectError, type Method, type Rpc, streaming, unary } from "./connect.ts";
import type { Visit } from "./visit.ts";

const { optional, Struct } = Schema;
const Terminal = Struct({ size: TerminalSize });
const Input = optional(base64(limits.inlineStdinBytes));
const Tag = optional(text(0, 128));
const selected = { process: Struct({ pid: optional(integer(0, 2 ** 32)), tag: Tag }) };
const Selected = Struct(selected);
const Start = Struct({
  process: Struct({
    cmd: Argument,
    args: optional(listOf(Argument, 0, 65_535)),
    envs: optional(Env),
    cwd: optional(text(0, limits.pathBytes)),
  }),
  pty: optional(Terminal),
  tag: Tag,
  stdin: optional(Schema.Boolean),
});
const keepalive = { event: { keepalive: {} } };
const maxBytesPerEvent = 192 * 1024;

/** A command's key holds its tag, so that any gateway can find it by that. */
function keyFor(tag = ""): string {
  return `e2b-${randomUUID()}${tag && `.${Buffer.from(tag).toString("base64url")}`}`;
}

function tagOf({ id }: RunningCommand): string | undefined {
  const written = /^e2b-[\da-f-]{36}\.(.+)$/.exec(id)?.[1];
  return written && Buffer.from(written, "base64url").toString();
}

async function select(visit: Visit, { process }: typeof Selected.Type): Promise<RunningCommand> {
  const { pid, tag } = process;
  const running = await visit.reach.ask("listRunning", {});
  const found = running.find((it) => (tag === undefined ? it.pid === pid : tagOf(it) === tag));
  if (found !== undefined) return found;
  throw problem("not-found", `no process with ${tag === undefined ? `pid ${pid}` : "that tag"}`);
}

/** What the task did not bring about is an error, so that no harness scores it as an exit code. */
function endEventOf(end: CommandEnd, id: string): object {
  const { outcome, exitCode, signal, platformFault, reason } = end;
  if (platformFault) {
    const cause = `the platform failed the command in ${id} (${outcome}): ${reason ?? "run it again"}`;
    throw new ConnectError("internal", cause);
  }
  if (exitCode === null) {
    const cause = `the sandbox was killed or reached its end of life (${outcome})`;
    throw new ConnectError("unavailable", `sandbox ${id} was not found: ${cause}`);
  }
  if (outcome === "timeout") throw new ConnectError("deadline_exceeded", "the command timed out");
  const how =
    signal === null
      ? `exit status ${exitCode}`
      : `signal: ${signal === "SIGKILL" ? "killed" : signal}`;
  const status = outcome === "oom" ? `${how} (out of memory)` : how;
  if (signal !== null) return { exitCode: -1, exited: false, status, error: status };
  return { exitCode, exited: true, status, ...(exitCode !== 0 && { error: status }) };
}

async function* eventsOf(
  { reach }: Visit,
  { id, pid, request, written }: RunningCommand,
): AsyncGenerator<object> {
  let hasEnded = false;
  try {
    yield { event: { start: { pid } } };
    for await (const told of outputOf(reach, id, written)) {
      if (told.stream === null) {
        hasEnded = true;
        yield { event: { end: endEventOf(told.end, reach.id) } };
        return;
      }
      for (let at = 0; at < told.bytes.length; at += maxBytesPerEvent) {
        const data = told.bytes.toString("base64", at, at + maxBytesPerEvent);
        yield { event: { data: { [request?.pty ? "pty" : told.stream]: data } } };
      }
    }
  } finally {
    if (!hasEnded) await reach.askOnce("letGo", { command: id }).catch(ignore);
  }
}

async function* start(
  { visit, deadlineMs }: Rpc,
  given: typeof Start.Type,
): AsyncGenerator<object> {
  const { cmd, args = [], envs, cwd } = given.process;
  const { name, hasBash, variables } = await visit.view();
  const usual = {
    ...{ USER: name, LOGNAME: name, E2B_SANDBOX: "true" },
    ...{ E2B_SANDBOX_ID: visit.info.id, E2B_TEMPLATE_ID: templateOf(visit.info) },
  };
  const lacking = Object.entries(usual).filter(([variable]) => !variables.includes(variable));
  const request = {
    argv: [cmd === "/bin/bash" && !hasBash ? "/bin/sh" : cmd, ...args],
    env: { ...Object.fromEntries(lacking), ...envs },
    cwd: cwd || hasLabel(visit.info, "startsAtHome") ? await visit.resolve(cwd) : undefined,
    user: visit.user ?? undefined,
    ...{ pty: given.pty?.size, openStdin: given.stdin ?? true },
    ...{ timeoutMs: deadlineMs, lossless: true },
  };
  const id = keyFor(given.tag);
  const order = { command: id, request, files: [], waitMs: 0, tellsPid: true };
  // An edge that has restarted since the first try must ask the agent.
  const pid =
    (await visit.reach.ask("run", order)).pid ??
    (await visit.reach.ask("listRunning", {})).find((it) => it.id === id)?.pid;
  yield* eventsOf(visit, { id, pid: pid ?? 0, request, written: { stdout: 0, stderr: 0 } });
}

async function list({ reach }: Visit): Promise<object> {
  const processes = (await reach.ask("listRunning", {})).map((it) => {
    const { command = "", argv = ["/bin/sh", "-c", command], env, cwd } = it.request ?? {};
    return {
      pid: it.pid,
      tag: tagOf(it),
      config: { cmd: argv[0], args: argv.slice(1), envs: env, cwd },
    };
  });
  return { processes };
}

async function write(visit: Visit, command: string, all: Buffer, closes: boolean): Promise<object> {
  for (let at = 0; at === 0 || at < all.length; at += limits.stdinChunkBytes) {
    const bytes = all.subarray(at, at + limits.stdinChunkBytes);
    await visit.reach.askOnce("writeStdin", { command, offset: null, bytes, closes });
  }
  return {};
}

export const processMethods: Record<string, Method> = {
  Start: streaming(Start, keepalive, start),
  Connect: streaming(Selected, keepalive, async function* ({ visit }, given) {
    yield* eventsOf(visit, await select(visit, given));
  }),
  List: unary(Struct({}), list),
  SendInput: unary(
    Struct({ ...selected, input: Struct({ stdin: Input, pty: Input }) }),
    async (visit, given) => {
      const bytes = Buffer.from(given.input.stdin ?? given.input.pty ?? "", "base64");
      return write(visit, (await select(visit, given)).id, bytes, false);
    },
  ),
  CloseStdin: unary(Selected, async (visit, given) => {
    const { id, request } = await select(visit, given);
    if (request?.pty) throw fieldProblem("process", "is a terminal; send it Ctrl+D instead");
    return write(visit, id, Buffer.alloc(0), true);
  }),
  SendSignal: unary(
    Struct({ ...selected, signal: oneOf("SIGNAL_SIGKILL", "SIGNAL_SIGTERM") }),
    async (visit, given) => {
      const signal = given.signal === "SIGNAL_SIGKILL" ? "SIGKILL" : "SIGTERM";
      await visit.reach.ask("kill", { command: (await select(visit, given)).id, signal });
      return {};
    },
  ),
  Update: unary(Struct({ ...selected, pty: Terminal }), async (visit, given) => {
    const { id } = await select(visit, given);
    await visit.reach.ask("resize", { command: id, size: given.pty.size });
    return {};
  }),
};
