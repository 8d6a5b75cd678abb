/** Reading a gateway's answer, without ever waiting for one that has gone silent. */
import type { IncomingMessage } from "node:http";
import { StringDecoder } from "node:string_decoder";
import { heartbeatMs } from "./api/limits.ts";
import type { Problem } from "./api/problems.ts";
import { DsecError } from "./error.ts";

export const silenceMs = 6 * heartbeatMs;

export function silenceError(forMs = silenceMs): Error {
  return new Error(`silent for ${forMs / 1000} s`);
}

function brokenOff(cause: unknown): DsecError {
  const message = `the gateway's answer broke off (${(cause as Error).message})`;
  return new DsecError("unreachable", message, { cause });
}

// A task can make a file endless, and must not take its trainer's memory with it.
const maxBodyMiB = 256;

export function readBody(response: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const timer = setTimeout(() => response.destroy(silenceError()), silenceMs);
    response.on("data", (chunk: Buffer) => {
      chunks.push(chunk);
      timer.refresh();
      if ((bytes += chunk.length) <= maxBodyMiB * 2 ** 20) return;
      reject(
        new DsecError("too-large", `it has over ${maxBodyMiB} MiB; use readStream or download`),
      );
      response.destroy();
    });
    response.on("error", (error) => reject(brokenOff(error)));
    response.on("end", () => resolve(Buffer.concat(chunks)));
    response.on("close", () => {
      clearTimeout(timer);
      if (!response.readableEnded) reject(brokenOff(new Error("closed")));
    });
  });
}

/** Time that the consumer takes does not count as silence. */
export async function* readChunks(response: IncomingMessage): AsyncGenerator<Buffer> {
  let isWaiting = true;
  const timer = setTimeout(() => isWaiting && response.destroy(silenceError()), silenceMs).unref();
  try {
    for await (const chunk of response) {
      isWaiting = false;
      yield chunk as Buffer;
      isWaiting = true;
      timer.refresh();
    }
  } catch (error) {
    throw brokenOff(error);
  } finally {
    clearTimeout(timer);
  }
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new DsecError("internal", "the answer is not JSON; is the URL that of a dsec gateway?");
  }
}

export async function* jsonLinesIn<T>(chunks: AsyncIterable<Buffer>): AsyncGenerator<T> {
  const decoder = new StringDecoder("utf8");
  let partial = "";
  for await (const chunk of chunks) {
    const lines = decoder.write(chunk).split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop()!;
    for (const line of lines) if (line !== "") yield parseJson(line) as T;
  }
}

function problemIn(body: Buffer): Problem | undefined {
  try {
    const problem = JSON.parse(body.toString()) as Problem;
    const isProblem = typeof problem.code === "string" && typeof problem.message === "string";
    return isProblem ? problem : undefined;
  } catch {
    return undefined;
  }
}

export async function errorIn(response: IncomingMessage): Promise<DsecError> {
  const problem = problemIn(await readBody(response));
  const seconds = Number(response.headers["retry-after"]);
  const retryAfterMs = seconds >= 0 ? seconds * 1000 : undefined;
  if (problem !== undefined) {
    const { code, message, field, outcome, createId } = problem;
    return new DsecError(code, message, { field, outcome, createId, retryAfterMs });
  }
  // A load balancer answers so for a gateway that is restarting.
  const status = response.statusCode ?? 0;
  const code = [502, 503, 504].includes(status) ? "unavailable" : status === 429 ? "busy" : null;
  const message = `HTTP ${status} from something other than a dsec gateway; check the URL`;
  return new DsecError(code ?? "internal", message, { retryAfterMs });
}
