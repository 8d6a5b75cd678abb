/** How E2B's clients write requests, and how they expect failures. */
import * as Schema from "effect/Schema";
import type { IncomingMessage, ServerResponse } from "node:http";
import { limits } from "../../../sdk/api/limits.ts";
import { type Problem, statusByCode } from "../../../sdk/api/problems.ts";
import { fieldProblem, type ProblemError, type Warn } from "../../problem.ts";
import { sendError } from "../http/answers.ts";
import { decodeJson, type Fields, readBytes } from "../http/input.ts";

export function unimplemented(field: string, what = "this option"): ProblemError {
  return fieldProblem(field, `dsec does not implement ${what}`, "unsupported");
}

/** For an option that we lack, and that some SDKs send empty when it is not used. */
export const Unused = Schema.optional(
  Schema.Unknown.pipe(
    Schema.filter((it) => typeof it === "object" && Object.keys(it!).length === 0, {
      message: () => "dsec does not implement this option",
    }),
  ),
);

export function decodeOptions<A, I>(bytes: Buffer, schema: Schema.Schema<A, I> & Fields): A {
  return decodeJson(bytes, schema, (field) => unimplemented(field));
}

export async function readOptions<A, I>(
  request: IncomingMessage,
  schema: Schema.Schema<A, I> & Fields,
): Promise<A> {
  return decodeOptions(await readBytes(request, limits.jsonBodyBytes), schema);
}

/** A filter that is passed over would match everything. */
export function queryOf<const Name extends string>(
  { url }: IncomingMessage,
  known: readonly Name[],
): Partial<Record<Name, string>> {
  const given = new URLSearchParams(/\?(.*)$/s.exec(url!)?.[1]);
  const query: Partial<Record<Name, string>> = {};
  for (const name of new Set(given.keys()) as Set<Name>) {
    if (!known.includes(name)) throw unimplemented(name.slice(0, limits.nameLength));
    query[name] = given.getAll(name).join();
  }
  return query;
}

export function countOf(field: string, text: string | undefined, fallback: number): number {
  if (text === undefined) return fallback;
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw fieldProblem(field, "expected a whole number");
}

export function unescaped(field: string, text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw fieldProblem(field, "has a malformed percent sign");
  }
}

export const timeOf = (atMs: number): string => new Date(atMs).toISOString();

/** Clients read the status from the body. */
export function sendFailure(
  response: ServerResponse,
  error: unknown,
  warn: Warn,
  statuses: Partial<Record<Problem["code"], number>>,
): void {
  sendError(response, error, warn, ({ code, message }) => {
    const status = statuses[code] ?? statusByCode[code];
    return [status, { code: status, message }];
  });
}
