/** A file as a stream of whole lines, whatever its compression, encoding and line ends. */
import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { limits } from "./limits.ts";
import { formatCount, type Notes } from "./notes.ts";
import { explainSystemError, fileError, lineError, locate } from "./problems.ts";

export type Newline = "\n" | "\r";

export interface Lines {
  /** Ends with a newline. A CRLF keeps its CR, which may be part of a quoted cell. */
  readonly text: string;
  readonly firstLine: number;
  readonly lineCount: number;
}

export interface TextFile {
  readonly path: string;
  readonly newline: Newline;
  /** The first lines, for telling the format. */
  readonly head: readonly string[];
  /** The whole file, head included. It can be read once, so a pipe works as well as a file. */
  readonly chunks: AsyncIterable<Lines>;
  close(): Promise<void>;
}

type Stream<T> = AsyncGenerator<T, void>;

// Small enough that the rows of one chunk die in the young generation.
const chunkBytes = 64 * 1024;

/** Reads ahead until `isEnough`, and returns those items with a stream that still has them. */
async function peek<T>(
  source: Stream<T>,
  isEnough: (items: readonly T[]) => boolean,
): Promise<[head: T[], whole: Stream<T>]> {
  const head: T[] = [];
  while (!isEnough(head)) {
    const next = await source.next();
    if (next.done === true) break;
    head.push(next.value);
  }
  async function* whole(): Stream<T> {
    yield* head;
    yield* source;
  }
  return [head, whole()];
}

async function peekBytes(source: Stream<Buffer>): Promise<[head: Buffer, whole: Stream<Buffer>]> {
  const [head, whole] = await peek(source, (items) => Buffer.concat(items).length >= 8);
  return [Buffer.concat(head), whole];
}

async function* explained(path: string, source: AsyncIterable<Buffer>): Stream<Buffer> {
  try {
    yield* source;
  } catch (error) {
    throw explainSystemError(error, path);
  }
}

async function* gunzip(path: string, source: Stream<Buffer>): Stream<Buffer> {
  const inflater = createGunzip({ chunkSize: chunkBytes });
  // A failure on either side destroys the inflater, so it surfaces in the loop below.
  pipeline(Readable.from(source, { objectMode: false }), inflater, () => undefined);
  let bytes = 0;
  for await (const chunk of explained(path, inflater)) {
    bytes += chunk.length;
    if (bytes > limits.gzipBytesAtAnyRatio && bytes > inflater.bytesWritten * limits.gzipRatio) {
      const cause = `unpacks to over ${limits.gzipRatio} times its size`;
      throw fileError(path, `${cause}; if it really is a trace, gunzip it first`);
    }
    yield chunk;
  }
}

const otherFiles: readonly (readonly [magicHex: RegExp, cause: string])[] = [
  [/^504b0304/, "is a zip archive or an Excel workbook; unpack it, or save it as CSV"],
  [/^d0cf11e0/, "is an Excel workbook; save it as CSV"],
  [/^50415231/, "is a Parquet file; save it as CSV"],
  [/^(28b52ffd|fd377a58|425a683.3141)/, "is compressed, but not with gzip; unpack it first"],
  [/^1f8b/, "is gzipped twice; gunzip it first"],
  [/^(fffe0000|0000feff)/, "is UTF-32; save it as UTF-8"],
];

function utf16Encoding(headHex: string): string | undefined {
  if (/^(fffe|(?!00)..00(?!00)..00)/.test(headHex)) return "utf-16le";
  return /^(feff|00(?!00)..00(?!00)..)/.test(headHex) ? "utf-16be" : undefined;
}

/** Where the last character starts, if the next chunk may hold the rest of it. */
function completeUtf8Length(bytes: Buffer): number {
  for (let at = bytes.length - 1; at >= Math.max(0, bytes.length - 3); at--) {
    if (bytes[at]! < 0x80) break;
    if (bytes[at]! >= 0xc0) return at;
  }
  return bytes.length;
}

async function* decode(path: string, raw: Stream<Buffer>, notes: Notes): Stream<string> {
  const [magic, packed] = await peekBytes(raw);
  const isGzip = magic[0] === 0x1f && magic[1] === 0x8b;
  const [head, source] = isGzip ? await peekBytes(gunzip(path, packed)) : [magic, packed];
  const headHex = head.toString("hex", 0, 8);
  const other = otherFiles.find(([pattern]) => pattern.test(headHex));
  if (other !== undefined) throw fileError(path, other[1]);

  const utf16 = utf16Encoding(headHex);
  if (utf16 !== undefined) {
    const decoder = new TextDecoder(utf16);
    for await (const chunk of source) yield decoder.decode(chunk, { stream: true });
    yield decoder.decode();
    return;
  }
  const toText = (bytes: Buffer): string => {
    if (isUtf8(bytes)) return bytes.toString();
    notes.add(`${path} is not UTF-8, so it was read as Windows-1252`);
    // Without `stream`, some releases of Node take a Latin-1 shortcut that loses 0x80 to 0x9f.
    return new TextDecoder("windows-1252").decode(bytes, { stream: true });
  };
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of source) {
    const bytes = rest.length === 0 ? chunk : Buffer.concat([rest, chunk]);
    const length = completeUtf8Length(bytes);
    rest = bytes.subarray(length);
    yield toText(bytes.subarray(0, length));
  }
  yield toText(rest);
}

export function countNewlines(text: string, newline: Newline): number {
  let count = 0;
  for (let at = text.indexOf(newline); at >= 0; at = text.indexOf(newline, at + 1)) count++;
  return count;
}

async function* wholeLines(path: string, source: Stream<string>, newline: Newline): Stream<Lines> {
  let rest = "";
  let firstLine = 1;
  const take = (whole: string): Lines => {
    const text = firstLine === 1 ? whole.replace(/^\uFEFF+/, "") : whole;
    const lines = { text, firstLine, lineCount: countNewlines(text, newline) };
    firstLine += lines.lineCount;
    return lines;
  };
  for await (const piece of source) {
    const end = piece.lastIndexOf(newline) + 1;
    if (rest.length + (end === 0 ? piece.length : piece.indexOf(newline)) > limits.lineChars) {
      const cause = `the line is longer than ${formatCount(limits.lineChars)} characters`;
      throw lineError(path, firstLine, cause);
    }
    // `join` makes a flat string, which is faster to scan than the pair that `+` makes.
    if (end > 0) yield take([rest, piece.slice(0, end)].join(""));
    rest = end > 0 ? piece.slice(end) : rest + piece;
  }
  // Old DOS programs end a file with Ctrl-Z.
  if (rest !== "" && rest !== "\x1a") yield take(rest + newline);
}

function isWholeHead(chunks: readonly Lines[]): boolean {
  const lineCount = chunks.reduce((sum, it) => sum + it.lineCount, 0);
  const chars = chunks.reduce((sum, it) => sum + it.text.length, 0);
  return lineCount > limits.headerLines || chars > limits.lineChars;
}

export async function openTextFile(path: string, notes: Notes): Promise<TextFile> {
  const bytes = createReadStream(path, { highWaterMark: chunkBytes });
  const closed = new Promise<void>((resolve) => bytes.once("close", resolve));
  const close = async (): Promise<void> => {
    bytes.destroy();
    // A read from an idle pipe cannot be cancelled, so only a finished stream is waited for.
    if (bytes.readableEnded) await closed;
  };
  try {
    const [start, text] = await peek(
      decode(path, explained(path, bytes), notes),
      (pieces) => pieces.join("").length >= chunkBytes / 2,
    );
    const startText = start.join("");
    const newline = startText.includes("\r") && !startText.includes("\n") ? "\r" : "\n";
    const [first, chunks] = await peek(wholeLines(path, text, newline), isWholeHead);
    const head = first.flatMap((it) => it.text.split(newline, it.lineCount));
    return { path, newline, head, chunks, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Maps every line that is not blank. `parse` may throw `BadValue`, or return nothing to skip. */
export async function* mapLines<T>(
  file: TextFile,
  parse: (text: string, line: number) => T | undefined,
): Stream<T[]> {
  for await (const { text, firstLine } of file.chunks) {
    const items: T[] = [];
    let line = firstLine;
    try {
      for (const raw of text.split(file.newline)) {
        const trimmed = raw.trim();
        const item = trimmed === "" ? undefined : parse(trimmed, line);
        if (item !== undefined) items.push(item);
        line++;
      }
    } catch (error) {
      throw locate(error, file.path, line);
    }
    yield items;
  }
}
