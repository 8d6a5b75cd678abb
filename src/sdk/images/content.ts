/** Checks on bytes that come from an image's source. */
import { createHash } from "node:crypto";
import * as Either from "effect/Either";
import { ArrayFormatter } from "effect/ParseResult";
import * as Schema from "effect/Schema";
import { refuse } from "../../archive/errors.ts";

export const digestPattern = /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/;

/** The size up to which the distribution spec expects registries to take a manifest. */
export const maxManifestBytes = 4 * 1024 * 1024;
export const maxConfigBytes = 16 * 1024 * 1024;

/** Text from a stranger, made fit for a terminal. */
export const printable = (text: string): string => text.slice(0, 300).replace(/\p{Cc}/gu, " ");

export function digestOf(bytes: Buffer, like = "sha256:"): string {
  const algorithm = like.slice(0, like.indexOf(":"));
  return `${algorithm}:${createHash(algorithm).update(bytes).digest("hex")}`;
}

/** Holds back the last chunk until all is checked, so that no reader gets a whole bad blob. */
export async function* verified(
  chunks: AsyncIterable<Buffer>,
  { digest, size }: { readonly digest: string; readonly size?: number },
): AsyncGenerator<Buffer> {
  const [algorithm, hex] = digest.split(":") as [string, string];
  const hash = createHash(algorithm);
  let bytes = 0;
  let held: Buffer | undefined;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > (size ?? Infinity)) refuse(`${digest} is larger than its stated ${size} bytes`);
    hash.update(chunk);
    if (held) yield held;
    held = chunk;
  }
  if (bytes < (size ?? 0)) refuse(`${digest} is cut short: ${bytes} of ${size} bytes`);
  if (hash.digest("hex") !== hex) refuse(`${digest} is damaged: it does not match its digest`);
  if (held) yield held;
}

export async function collect(
  chunks: AsyncIterable<Buffer>,
  maxBytes: number,
  what: string,
): Promise<Buffer> {
  const pieces: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > maxBytes) refuse(`${what} is larger than the limit of ${maxBytes} bytes`);
    pieces.push(chunk);
  }
  return Buffer.concat(pieces);
}

/** Its errors name a field but never a value, which may be a secret. */
export function decodeJson<A, I>(schema: Schema.Schema<A, I>, bytes: Buffer, what: string): A {
  const json = Either.try((): unknown => JSON.parse(bytes.toString()));
  if (Either.isLeft(json)) refuse(`${what} is not JSON`);
  const decoded = Schema.decodeUnknownEither(schema)(json.right);
  if (Either.isRight(decoded)) return decoded.right;
  const field = ArrayFormatter.formatErrorSync(decoded.left)[0]?.path.join(".");
  return refuse(`${what} has ${field ? `no valid ${printable(field)}` : "the wrong shape"}`);
}

/** Go programs write null for an empty list or map. */
export const maybe = <A, I>(
  schema: Schema.Schema<A, I>,
): Schema.optionalWith<Schema.Schema<A, I>, { nullable: true }> =>
  Schema.optionalWith(schema, { nullable: true });
