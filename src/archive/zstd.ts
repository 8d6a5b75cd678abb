/**
 * fzstd allocates whatever window a frame asks for, and decodes all that it is given at once, which
 * may be 32,768 times as much. So frames (RFC 8878) are checked here, and fed a block at a time.
 * It also skips a frame's checksum, without which damaged data can decode to wrong bytes.
 */
import { Decompress } from "fzstd";
import xxhash, { type XXHashAPI } from "xxhash-wasm";
import type { ByteReader } from "./byte-reader.ts";
import { messageOf, refuse } from "./errors.ts";
import { makePacer } from "./pace.ts";

const frameMagic = 0xfd2fb528;
const skippableMagic = 0x184d2a50;
const maxBlockBytes = 128 * 1024;
/** The furthest back that fzstd can refer. Levels up to 19 use 8 MiB at most. */
const maxWindowBytes = 32 * 1024 * 1024;
const runLengthBlock = 1;

const isSkippable = (magic: number): boolean => magic >>> 4 === skippableMagic >>> 4;

export function isZstd(head: Buffer): boolean {
  if (head.length < 4) return false;
  return head.readUInt32LE() === frameMagic || isSkippable(head.readUInt32LE());
}

async function need(reader: ByteReader, bytes: number): Promise<Buffer> {
  const taken = await reader.take(bytes);
  return taken.length === bytes ? taken : refuse("the zstd data is cut short");
}

async function readFrameHeader(reader: ByteReader): Promise<{ raw: Buffer; hasChecksum: boolean }> {
  const start = await need(reader, 5);
  const flags = start[4]!;
  const isOneSegment = (flags & 0x20) !== 0;
  const dictionaryBytes = [0, 1, 2, 4][flags & 3]!;
  const sizeBytes = [isOneSegment ? 1 : 0, 2, 4, 8][flags >> 6]!;
  const window = await need(reader, isOneSegment ? 0 : 1);
  const dictionary = await need(reader, dictionaryBytes);
  const size = await need(reader, sizeBytes);
  if (dictionary.some((byte) => byte !== 0)) refuse("the zstd data needs a dictionary");
  const windowBytes = isOneSegment
    ? size.reduceRight((sum, byte) => sum * 256 + byte, 0)
    : 2 ** (10 + (window[0]! >> 3)) * (1 + (window[0]! & 7) / 8);
  if (windowBytes > maxWindowBytes) {
    refuse("the zstd data needs a window over 32 MiB: compress it without --long or --ultra");
  }
  return { raw: Buffer.concat([start, window, dictionary, size]), hasChecksum: (flags & 4) !== 0 };
}

async function* decodeFrame(reader: ByteReader, hashes: XXHashAPI): AsyncGenerator<Buffer> {
  const { raw, hasChecksum } = await readFrameHeader(reader);
  const output: Buffer[] = [];
  const decoder = new Decompress((data) => {
    if (data.length > 0) output.push(Buffer.from(data));
  });
  const hash = hashes.create64();
  const pieces = [raw];
  for (let isLast = false; !isLast;) {
    const header = await need(reader, 3);
    const fields = header.readUIntLE(0, 3);
    isLast = (fields & 1) === 1;
    if (fields >> 3 > maxBlockBytes) refuse("the zstd data is damaged: a block is too large");
    const bodyBytes = ((fields >> 1) & 3) === runLengthBlock ? 1 : fields >> 3;
    pieces.push(header, await need(reader, bodyBytes));
    const checksum = isLast && hasChecksum ? await need(reader, 4) : undefined;
    if (checksum) pieces.push(checksum);
    try {
      decoder.push(Buffer.concat(pieces.splice(0)), isLast);
    } catch (error) {
      refuse(`the zstd data is damaged: ${messageOf(error)}`);
    }
    const block = Buffer.concat(output.splice(0));
    hash.update(block);
    if (checksum && checksum.readUInt32LE() !== Number(BigInt.asUintN(32, hash.digest()))) {
      refuse("the zstd data is damaged: it does not match its checksum");
    }
    yield block;
  }
}

export async function* decodeZstd(reader: ByteReader): AsyncGenerator<Buffer> {
  const hashes = await xxhash();
  const pace = makePacer();
  for (let head = await reader.peek(4); head.length > 0; head = await reader.peek(4)) {
    if (!isZstd(head)) refuse("the zstd data is damaged: something else follows it");
    if (isSkippable(head.readUInt32LE())) {
      let leftBytes = (await need(reader, 8)).readUInt32LE(4);
      while (leftBytes > 0) {
        leftBytes -= (await need(reader, Math.min(leftBytes, maxBlockBytes))).length;
      }
      continue;
    }
    for await (const block of decodeFrame(reader, hashes)) {
      if (block.length > 0) yield block;
      await pace();
    }
  }
}
