import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { ByteReader } from "./byte-reader.ts";
import { codeOf, messageOf, refuse } from "./errors.ts";
import { decodeZstd, isZstd } from "./zstd.ts";

/** How much of a file's start `compressionOf` needs. */
export const magicBytes = 10;

/** Throws for a compression that is known but not supported. */
export function compressionOf(head: Buffer): "gzip" | "zstd" | "none" {
  const hex = head.toString("hex", 0, magicBytes);
  if (hex.startsWith("1f8b08")) return "gzip";
  if (isZstd(head)) return "zstd";
  const advice = "is not supported: use a plain tar, gzip or zstd, or first run";
  if (hex.startsWith("fd377a585a00")) refuse(`xz ${advice} xz -dk FILE`);
  // "BZh" alone could start the name of a tar's first file.
  if (/^425a683.314159265359/.test(hex)) refuse(`bzip2 ${advice} bzip2 -dk FILE`);
  return "none";
}

async function* decodeGzip(reader: ByteReader): AsyncGenerator<Buffer> {
  const gunzip = createGunzip({ chunkSize: 256 * 1024 });
  try {
    const input = Readable.from(reader.rest(), { objectMode: false });
    yield* pipeline(input, gunzip, () => {}) as AsyncIterable<Buffer>;
  } catch (error) {
    if (codeOf(error) === "Z_BUF_ERROR") refuse("the gzip data is cut short");
    if (codeOf(error) === "Z_DATA_ERROR") refuse(`the gzip data is damaged: ${messageOf(error)}`);
    throw error;
  }
}

/** The plain bytes of a stream that is plain, gzip or zstd, in bounded memory. */
export async function* decompress(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const reader = new ByteReader(source);
  try {
    const compression = compressionOf(await reader.peek(magicBytes));
    if (compression === "gzip") yield* decodeGzip(reader);
    if (compression === "zstd") yield* decodeZstd(reader);
    // Also after gzip, which stops at padding: a source may tell of a bad digest only at its end.
    for await (const chunk of reader.rest()) if (compression === "none") yield chunk;
  } finally {
    reader.release();
  }
}
