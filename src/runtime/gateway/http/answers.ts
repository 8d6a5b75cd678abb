import type { ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { InputError } from "../../../core/errors.ts";
import { type Problem, statusByCode } from "../../../sdk/api/problems.ts";
import { ProblemError, surpriseProblem, type Warn } from "../../problem.ts";

// A create has already waited its turn in the queue, and waits again when it is sent again.
const retryAfterSeconds = 2;

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  const body = JSON.stringify(value);
  response.writeHead(status, {
    "content-type": "application/json",
    "content-length": Buffer.byteLength(body),
  });
  response.end(body);
}

/** The status waits for the first bytes, so that an early failure still gets a proper answer. */
export async function sendStream(
  response: ServerResponse,
  type: string,
  body: AsyncIterable<Uint8Array>,
): Promise<void> {
  const parts = body[Symbol.asyncIterator]();
  const first = await parts.next();
  response.writeHead(200, { "content-type": type, "x-content-type-options": "nosniff" });
  if (first.done !== true) response.write(first.value);
  await pipeline({ [Symbol.asyncIterator]: () => parts }, response);
}

export function problemOf(error: unknown, warn: Warn): Problem {
  if (error instanceof ProblemError) return error.problem;
  if (error instanceof InputError) return { code: "invalid", message: error.message };
  return surpriseProblem(error, warn);
}

/** Once the answer has begun, breaking it off is the only way left to tell of a failure. */
export function sendError(
  response: ServerResponse,
  error: unknown,
  warn: Warn,
  answerTo = (it: Problem): [status: number, body: object] => [statusByCode[it.code], it],
): void {
  if (response.destroyed || response.req.errored) return void response.destroy();
  const problem = problemOf(error, warn);
  if (response.headersSent) return void response.destroy();
  const { code } = problem;
  // Tells ours from the answers of a service in a sandbox.
  response.setHeader("x-dsec-problem", "1");
  if (code === "busy" || code === "unavailable")
    response.setHeader("retry-after", retryAfterSeconds);
  if (code === "unauthorized") response.setHeader("www-authenticate", "Bearer");
  // Closing on a client that still writes would hide this answer from it.
  response.req.unpipe().resume();
  sendJson(response, ...answerTo(problem));
}
