/** The Connect protocol with JSON, as far as E2B's SDKs use it: unary calls, and server streams. */
import type * as Schema from "effect/Schema";
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { limits } from "../../../../sdk/api/limits.ts";
import type { Problem } from "../../../../sdk/api/problems.ts";
import { fieldProblem, problem, type Warn } from "../../../problem.ts";
import { ignore } from "../../../promises.ts";
import { problemOf, sendError, sendJson } from "../../http/answers.ts";
import { type Fields, readBytes } from "../../http/input.ts";
import { withBlame } from "../descriptions.ts";
import { decodeOptions, unimplemented } from "../wire.ts";
import type { Visit } from "./visit.ts";

const headerBytes = 5;
const [plainFlag, endFlag] = [0, 2];
// Proxies close a stream that is silent for a minute.
const keepaliveMs = 20_000;
const longestDeadlineMs = 30 * 86_400_000;

const statuses = {
  invalid_argument: 400,
  failed_precondition: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  already_exists: 409,
  resource_exhausted: 429,
  internal: 500,
  unimplemented: 501,
  unavailable: 503,
  deadline_exceeded: 504,
} as const;
type Code = keyof typeof statuses;

const codes: Record<Problem["code"], Code> = {
  ...{ invalid: "invalid_argument", "too-large": "invalid_argument", unsupported: "unimplemented" },
  ...{ unauthorized: "unauthenticated", forbidden: "permission_denied", "not-found": "not_found" },
  ...{ conflict: "failed_precondition", "sandbox-full": "failed_precondition" },
  ...{ ended: "unavailable", unavailable: "unavailable", "port-closed": "unavailable" },
  ...{ busy: "resource_exhausted", internal: "internal" },
};

/** For a failure that the native API has no code for. */
export class ConnectError extends Error {
  readonly code: Code;

  constructor(code: Code, message: string) {
    super(message);
    this.code = code;
  }
}

export interface Rpc {
  readonly visit: Visit;
  /** Zero for none. */
  readonly deadlineMs: number;
}

export type Method =
  | { readonly keepalive: null; run(rpc: Rpc, body: Buffer): Promise<object> }
  | { readonly keepalive: object; run(rpc: Rpc, body: Buffer): AsyncIterable<object> };

export function unary<A, I>(
  schema: Schema.Schema<A, I> & Fields,
  answer: (visit: Visit, request: A) => Promise<object>,
): Method {
  return { keepalive: null, run: ({ visit }, body) => answer(visit, decodeOptions(body, schema)) };
}

/** `keepalive` is sent now and then, but not before the first message. */
export function streaming<A, I>(
  schema: Schema.Schema<A, I> & Fields,
  keepalive: object,
  answer: (rpc: Rpc, request: A) => AsyncIterable<object>,
): Method {
  return { keepalive, run: (rpc, body) => answer(rpc, decodeOptions(body, schema)) };
}

function frameOf(flag: number, message: object): Buffer {
  const frame = Buffer.from(`${" ".repeat(headerBytes)}${JSON.stringify(message)}`);
  frame.writeUInt32BE(frame.length - headerBytes, frame.writeUInt8(flag));
  return frame;
}

async function readMessage(request: IncomingMessage, isFramed: boolean): Promise<Buffer> {
  const type = isFramed ? "application/connect+json" : "application/json";
  if (request.headers["content-type"]?.split(";")[0] !== type) {
    throw unimplemented("Content-Type", `any but ${type}`);
  }
  const body = await readBytes(request, limits.jsonBodyBytes);
  if (!isFramed) return body;
  const isWhole = body.length >= headerBytes && body.readUInt32BE(1) === body.length - headerBytes;
  if (isWhole && body[0] === plainFlag) return body.subarray(headerBytes);
  throw problem("invalid", "the body must be one frame, and not compressed");
}

/** Old Python SDKs write a fraction. */
function deadlineOf({ headers }: IncomingMessage): number {
  const askedMs = Number(headers["connect-timeout-ms"] ?? 0);
  if (askedMs >= 0) return Math.min(Math.ceil(askedMs), longestDeadlineMs);
  throw fieldProblem("Connect-Timeout-Ms", "expected a number");
}

function failureOf(error: unknown, warn: Warn): { code: Code; message: string } {
  if (error instanceof ConnectError) return { code: error.code, message: error.message };
  const { code, message } = problemOf(withBlame(error), warn);
  return { code: codes[code], message };
}

export async function answerRpc(
  method: Method,
  [request, response]: readonly [IncomingMessage, ServerResponse],
  open: () => Promise<Visit>,
  warn: Warn,
): Promise<void> {
  const read = async (): Promise<[Rpc, Buffer]> => {
    const rpc = { visit: await open(), deadlineMs: deadlineOf(request) };
    return [rpc, await readMessage(request, method.keepalive !== null)];
  };
  if (method.keepalive === null) {
    try {
      return sendJson(response, 200, await method.run(...(await read())));
    } catch (error) {
      const failure = failureOf(error, warn);
      const told = problem("invalid", failure.message);
      return sendError(response, told, warn, () => [statuses[failure.code], failure]);
    }
  }
  const { keepalive } = method;
  const stream = method.run.bind(method);
  async function* frames(): AsyncGenerator<Buffer> {
    let timer: NodeJS.Timeout | undefined;
    const beat = (): unknown =>
      response.writableNeedDrain || response.write(frameOf(plainFlag, keepalive));
    try {
      for await (const message of stream(...(await read()))) {
        yield frameOf(plainFlag, message);
        timer ??= setInterval(beat, keepaliveMs);
      }
      yield frameOf(endFlag, {});
    } catch (error) {
      request.resume();
      if (!response.destroyed) yield frameOf(endFlag, { error: failureOf(error, warn) });
    } finally {
      clearInterval(timer);
    }
  }
  response.writeHead(200, { "content-type": "application/connect+json" });
  // It fails only if the client has left.
  await pipeline(frames(), response).catch(ignore);
}
