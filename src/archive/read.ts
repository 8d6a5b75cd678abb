import { extract, type Header } from "tar-stream";
import { InputError } from "../core/errors.ts";
import { messageOf, refuse } from "./errors.ts";
import { partsOf, quoted, rawName } from "./names.ts";
import { makePacer } from "./pace.ts";
import { blockBytes, HeaderBytes, paddedBytes, xattrPrefix, xattrsOf } from "./pax.ts";

export interface TarLimits {
  /** Of the whole tar, uncompressed. */
  readonly maxBytes?: number | undefined;
  readonly maxEntries?: number | undefined;
}

/** Its names are raw: see names.ts. */
export interface TarEntry {
  readonly type: "file" | "directory" | "symlink" | "link" | "fifo" | "device";
  readonly parts: readonly string[];
  readonly linkName: string;
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  readonly mtime: Date;
  /** All extended attributes that the tar gives, trusted or not. Their values are raw too. */
  readonly xattrs: ReadonlyMap<string, string>;
  /** Where the content starts in the tar. */
  readonly offsetBytes: number;
  readonly bytes: number;
  /** Read it whole before asking for the next entry, or not at all. */
  content(): AsyncIterable<Buffer>;
}

type Parser = ReturnType<typeof extract>;
type ParsedHeader = Header & { readonly byteOffset: number };

const maxNameBytes = 4095;
/** One more is -1, which tells chown to change nothing. */
const maxOwnerId = 2 ** 32 - 2;
/** Documented by tar-stream, but missing from its types. The "unknown" format is the old V7. */
const parserOptions = { filenameEncoding: "latin1", allowUnknownFormat: true };
const cutShort = "the tar is cut short";
const none: ReadonlyMap<string, string> = new Map();

const types: Readonly<Record<string, TarEntry["type"]>> = {
  file: "file",
  "contiguous-file": "file",
  directory: "directory",
  symlink: "symlink",
  link: "link",
  fifo: "fifo",
  "character-device": "device",
  "block-device": "device",
};

const isWithin = (value: number, max: number): boolean =>
  Number.isInteger(value) && value >= 0 && value <= max;

/** Cut to milliseconds as text, since rounding could carry a time into the next second. */
const timeOf = (seconds: string): Date =>
  new Date(Math.round(Number(seconds.replace(/(\.\d{3})\d+$/, "$1")) * 1000));

function entryOf(header: ParsedHeader, held: HeaderBytes, content: TarEntry["content"]): TarEntry {
  const pax = (header.pax ?? {}) as Partial<Record<string, string>>;
  const mayBeBinary = Object.entries(pax).some(
    ([key, value]) => key.startsWith(xattrPrefix) || value?.includes("\ufffd"),
  );
  const raw = mayBeBinary ? held.recordsBefore(header.byteOffset) : none;
  const name = raw.get("path") || (pax.path ? rawName(pax.path) : header.name);
  const linkName =
    raw.get("linkpath") || (pax.linkpath ? rawName(pax.linkpath) : (header.linkname ?? ""));
  if ((name + linkName).includes("\0")) refuse(`${quoted(name)} has a zero byte in a name`);
  // V7 has no type for folders, and tells them by a last slash. tar-stream calls them files.
  const isOldFolder = header.type === "file" && header.size === 0 && name.endsWith("/");
  const type = isOldFolder ? "directory" : types[header.type];
  if (type === undefined || pax["GNU.sparse.major"] || pax["GNU.sparse.size"]) {
    refuse(`${quoted(name)} is a sparse file or of an unknown type: run tar without --sparse`);
  }
  if (Math.max(name.length, linkName.length) > maxNameBytes) {
    refuse(`${quoted(name)} has a name or link target of more than ${maxNameBytes} bytes`);
  }
  const parts = partsOf(name);
  if (parts.length === 0 && type !== "directory") refuse("the tar's root is not a folder");
  if (type === "link") partsOf(linkName);
  if (type === "symlink" && linkName === "") refuse(`the symlink ${quoted(name)} has no target`);
  const uid = Number(pax.uid || header.uid);
  const gid = Number(pax.gid || header.gid);
  const mtime = pax.mtime ? timeOf(pax.mtime) : header.mtime;
  const bytes = type === "directory" ? 0 : header.size;
  const isSound =
    isWithin(uid, maxOwnerId) &&
    isWithin(gid, maxOwnerId) &&
    isWithin(bytes, Number.MAX_SAFE_INTEGER) &&
    !Number.isNaN(mtime.getTime());
  if (!isSound) refuse(`${quoted(name)} has an invalid owner, size or time`);
  const mode = header.mode & 0o7777;
  const offsetBytes = header.byteOffset;
  const xattrs = mayBeBinary ? xattrsOf(raw) : none;
  return { type, parts, linkName, mode, uid, gid, mtime, xattrs, offsetBytes, bytes, content };
}

function refuseSize(maxBytes: number): never {
  return refuse(`the tar is larger than the limit of ${maxBytes} bytes`);
}

/** Carries a source's bytes to the parser, and remembers what the parser does not tell. */
class Feed {
  readonly headers = new HeaderBytes();
  bytes = 0;
  /** Counted up to a block: enough to tell whether the end mark came. */
  trailingZeros = 0;
  private sourceFailure: { readonly error: unknown } | undefined;

  async run(source: AsyncIterable<Buffer>, parser: Parser, maxBytes: number): Promise<void> {
    let wake = (): void => {};
    parser.on("drain", () => wake()).on("close", () => wake());
    try {
      for await (const chunk of source) {
        if (parser.destroying) return;
        this.count(chunk);
        this.headers.add(chunk);
        if (this.bytes > maxBytes) refuseSize(maxBytes);
        if (!parser.write(chunk)) await new Promise<void>((resolve) => (wake = resolve));
        if (parser.destroying) return;
      }
      parser.end(undefined);
    } catch (error) {
      this.sourceFailure = { error };
      parser.destroy(new Error(messageOf(error)));
    }
  }

  /** The source's own errors pass unchanged; the parser's mean bad input. */
  explain(error: unknown): unknown {
    if (this.sourceFailure) return this.sourceFailure.error;
    if (error instanceof InputError) return error;
    const isShort = this.bytes >= blockBytes && messageOf(error) === "Unexpected end of data";
    return new InputError({ message: isShort ? cutShort : "not a tar, or a damaged one" });
  }

  private count(chunk: Buffer): void {
    let zeros = 0;
    while (zeros < blockBytes && chunk[chunk.length - 1 - zeros] === 0) zeros++;
    this.trailingZeros = zeros === chunk.length ? this.trailingZeros + zeros : zeros;
    this.bytes += chunk.length;
  }
}

/** The checked entries of a plain tar. It ends well only once the whole source has. */
export async function* readTar(
  source: AsyncIterable<Buffer>,
  { maxBytes = Infinity, maxEntries = Infinity }: TarLimits = {},
): AsyncGenerator<TarEntry> {
  const parser = extract(parserOptions as Parameters<typeof extract>[0]);
  const streams = parser[Symbol.asyncIterator]();
  const feed = new Feed();
  void feed.run(source, parser, maxBytes);
  const pace = makePacer();
  let entries = 0;
  let endBytes = 0;
  try {
    for (let next = await streams.next(); !next.done; next = await streams.next()) {
      const stream = next.value;
      const entry = entryOf(stream.header as ParsedHeader, feed.headers, async function* () {
        try {
          if (entry.bytes > 0) yield* stream as AsyncIterable<Buffer>;
        } catch (error) {
          throw feed.explain(error);
        }
      });
      endBytes = entry.offsetBytes + paddedBytes(entry.bytes);
      feed.headers.expectHeadersAt(endBytes);
      if (endBytes > maxBytes) refuseSize(maxBytes);
      if (++entries > maxEntries)
        refuse(`the tar has more than the limit of ${maxEntries} entries`);
      yield entry;
      stream.resume();
      await pace();
    }
    if (feed.bytes === 0) refuse("not a tar: it is empty");
    if (feed.bytes < endBytes + blockBytes || feed.trailingZeros < blockBytes) refuse(cutShort);
  } catch (error) {
    throw feed.explain(error);
  } finally {
    parser.destroy();
  }
}
