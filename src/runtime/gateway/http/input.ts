/** Reads what a request carries, within limits, and names the field that is wrong. */
import * as Either from "effect/Either";
import * as ParseResult from "effect/ParseResult";
import * as Schema from "effect/Schema";
import type { IncomingMessage } from "node:http";
import { finished, PassThrough, type Readable } from "node:stream";
import { closestName } from "../../../config/suggest.ts";
import { limits } from "../../../sdk/api/limits.ts";
import { fieldProblem, messageOf, problem, type ProblemError } from "../../problem.ts";
import { ignore } from "../../promises.ts";

const maxShownLength = 300;
// No request nests deeper than three, and the decoder's messages recurse.
const maxNesting = 16;
const utf8 = new TextDecoder("utf-8", { fatal: true });

function shorten(text: string): string {
  return text.length > maxShownLength ? `${text.slice(0, maxShownLength)}...` : text;
}

/** The body. A reader that gives up leaves the connection whole, so that it can be answered. */
export function bodyOf(request: IncomingMessage): Readable {
  const body = new PassThrough().on("error", ignore);
  finished(request, (error) => error && body.destroy(error));
  return request.pipe(body);
}

export function readBytes(request: IncomingMessage, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const refuse = (): void =>
      reject(problem("too-large", `the body may have at most ${maxBytes} bytes`));
    if (Number(request.headers["content-length"]) > maxBytes) return refuse();
    const chunks: Buffer[] = [];
    let length = 0;
    request.on("data", (chunk: Buffer) => {
      length += chunk.length;
      if (length <= maxBytes) chunks.push(chunk);
      else refuse();
    });
    request.on("end", () => resolve(Buffer.concat(chunks)));
    request.on("error", reject);
  });
}

/** Drops nulls, which many languages write for a field that is not set. */
function tidy(value: unknown, depth: number): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (depth > maxNesting)
    throw problem("invalid", `the body is nested more than ${maxNesting} deep`);
  if (Array.isArray(value)) return value.map((item) => tidy(item, depth + 1));
  // The decoder would drop it without a word.
  if (Object.hasOwn(value, "__proto__")) throw fieldProblem("__proto__", "cannot be a name");
  const given = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(given.map(([name, item]) => [name, tidy(item, depth + 1)]));
}

function parseJson(bytes: Buffer): unknown {
  try {
    return bytes.length === 0 ? {} : JSON.parse(utf8.decode(bytes));
  } catch (error) {
    throw problem("invalid", `the body is not JSON in UTF-8: ${messageOf(error)}`);
  }
}

export function unknownField(name: string, known: readonly string[]): ProblemError {
  const near = closestName(name.slice(0, maxShownLength), known);
  const hint =
    near === undefined
      ? known.length > 0
        ? `; expected ${known.join(", ")}`
        : ""
      : `; did you mean ${near}?`;
  return fieldProblem(shorten(name), `is not a field of this request${hint}`);
}

export interface Issue {
  readonly _tag: string;
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

export function issueProblem(
  { _tag, path, message }: Issue,
  known: readonly string[] = [],
  refuseUnknown = unknownField,
): ProblemError {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`));
  const field = shorten(steps.join("").replace(/^\./, ""));
  if (_tag === "Unexpected") return refuseUnknown(field, path.length === 1 ? known : []);
  if (field === "") return problem("invalid", "the body must be a JSON object");
  return fieldProblem(
    field,
    shorten(message.replace(/^Expected/, "expected").replace(", actual ", ", got ")),
  );
}

export type Fields = { readonly fields: Schema.Struct.Fields };

const decodedBodies = new WeakMap<IncomingMessage, unknown>();

/** What `readJson` has accepted, if anything. */
export function decodedBodyOf(request: IncomingMessage): unknown {
  return decodedBodies.get(request);
}

export function decodeJson<A, I>(
  bytes: Buffer,
  schema: Schema.Schema<A, I> & Fields,
  refuseUnknown = unknownField,
): A {
  const value = tidy(parseJson(bytes), 0);
  if (Array.isArray(value)) throw problem("invalid", "the body must be a JSON object");
  const decoded = Schema.decodeUnknownEither(schema)(value, { onExcessProperty: "error" });
  if (Either.isRight(decoded)) return decoded.right;
  const [issue] = ParseResult.ArrayFormatter.formatErrorSync(decoded.left);
  throw issueProblem(issue!, Object.keys(schema.fields), refuseUnknown);
}

export async function readJson<A, I>(
  request: IncomingMessage,
  schema: Schema.Schema<A, I> & Fields,
): Promise<A> {
  const decoded = decodeJson(await readBytes(request, limits.jsonBodyBytes), schema);
  decodedBodies.set(request, decoded);
  return decoded;
}
