import type { ServerResponse } from "node:http";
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

export function problemOf(error: unknown, warn: Warn): Problem {
  if (error instanceof ProblemError) return error.problem;
  if (error instanceof InputError) return { code: "invalid", message: error.message };
  return surpriseProblem(error, warn);
}

/** Once the answer has begun, breaking it off is the only way left to tell of a failure. */
export function sendError(response: ServerResponse, error: unknown, warn: Warn): void {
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
  sendJson(response, statusByCode[code], problem);
}
