import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { randomUUID } from "node:crypto";
import { pipeline } from "node:stream/promises";
import {
  type CommandInfo,
  CommandRequest,
  KillRequest,
  type OutputEvent,
  TerminalSize,
} from "../../../sdk/api/commands.ts";
import { heartbeatMs, limits } from "../../../sdk/api/limits.ts";
import { api } from "../../../sdk/api/routes.ts";
import type { Line } from "../../link/link.ts";
import type { edgeCalls, Target } from "../../link/messages.ts";
import type { Caller } from "../caller.ts";
import type { Services } from "../services.ts";
import { answered, type Exchange, type GroupLayer, route } from "./exchange.ts";
import { readBytes, readJson } from "./input.ts";

type Page = (typeof edgeCalls)["readOutput"]["reply"]["Type"];
type Offsets = Record<"stdout" | "stderr", number>;

const maxBytesPerLine = 192 * 1024;

function lineOf(event: OutputEvent): string {
  return `${JSON.stringify(event)}\n`;
}

/** Moves `from` past the page. An empty chunk is sent only to tell of a jump. */
function* linesOf(page: Page, from: Offsets): Generator<string> {
  for (const type of ["stdout", "stderr"] as const) {
    const { offset, bytes } = page[type];
    const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    for (let at = 0; offset + bytes.length > from[type]; at += maxBytesPerLine) {
      const part = buffer.subarray(at, at + maxBytesPerLine);
      from[type] = offset + at + part.length;
      yield lineOf({ type, offset: offset + at, base64: part.toString("base64") });
    }
  }
}

async function* outputLines(
  first: Page,
  from: Offsets,
  next: () => Promise<Page>,
): AsyncGenerator<string> {
  for (let page = first; ; page = await next()) {
    const before = from.stdout + from.stderr;
    yield* linesOf(page, from);
    if (page.end !== null) {
      yield lineOf({ type: "end", end: page.end });
      return;
    }
    if (from.stdout + from.stderr === before) yield lineOf({ type: "heartbeat" });
  }
}

interface RunInput {
  readonly path: { readonly id: string };
  readonly urlParams: { readonly waitMs?: number | undefined };
}

export async function runCommand(
  { edges }: Services,
  exchange: Exchange,
  { path, urlParams }: RunInput,
): Promise<CommandInfo> {
  const request = await readJson(exchange.request, CommandRequest);
  const { link, target } = edges.route(exchange.caller, path.id);
  const command = request.key ?? randomUUID();
  const waitMs = urlParams.waitMs ?? null;
  return link.ask("run", { ...target, command, request, files: [], waitMs });
}

export function commandRoutes(services: Services): GroupLayer<"commands"> {
  const { edges } = services;
  const locate = (
    caller: Caller,
    path: { id: string; command: string },
  ): [Line, Target & { command: string }] => {
    const { link, target } = edges.route(caller, path.id);
    return [link, { ...target, command: path.command }];
  };
  return HttpApiBuilder.group(api, "commands", (handlers) =>
    handlers
      .handleRaw(
        "run",
        route((exchange, input) => runCommand(services, exchange, input)),
      )
      .handleRaw(
        "list",
        route(async ({ caller }, { path }) => {
          const { link, target } = edges.route(caller, path.id);
          return { commands: await link.ask("listCommands", target) };
        }),
      )
      .handleRaw(
        "wait",
        route(({ caller }, { path, urlParams: { waitMs = null, resume = true } }) => {
          const [link, target] = locate(caller, path);
          return link.ask("wait", { ...target, waitMs, resumes: resume });
        }),
      )
      .handleRaw(
        "output",
        route(async ({ caller, response }, { path, urlParams }) => {
          const [link, target] = locate(caller, path);
          const from = { stdout: urlParams.stdout ?? 0, stderr: urlParams.stderr ?? 0 };
          const read = (waitMs: number, resumes: boolean): Promise<Page> =>
            link.ask("readOutput", { ...target, from: { ...from }, waitMs, resumes });
          const first = await read(0, true);
          response.writeHead(200, { "content-type": "application/x-ndjson" });
          await pipeline(
            outputLines(first, from, () => read(heartbeatMs, false)),
            response,
          );
          return answered;
        }),
      )
      .handleRaw(
        "write",
        route(async ({ caller, request }, { path, urlParams }) => {
          const [link, target] = locate(caller, path);
          const bytes = await readBytes(request, limits.stdinChunkBytes);
          const { offset = null, close: closes = false } = urlParams;
          return link.ask("writeStdin", { ...target, offset, bytes, closes });
        }),
      )
      .handleRaw(
        "resize",
        route(async ({ caller, request }, { path }) => {
          const [link, target] = locate(caller, path);
          return link.ask("resize", { ...target, size: await readJson(request, TerminalSize) });
        }),
      )
      .handleRaw(
        "kill",
        route(async ({ caller, request }, { path }) => {
          const [link, target] = locate(caller, path);
          const { signal = "SIGKILL" } = await readJson(request, KillRequest);
          return link.ask("kill", { ...target, signal });
        }),
      ),
  );
}
