/** Turns tars into the records of guest/agent/protocol.h and back, so that C parses no tar. */
import { once } from "node:events";
import { finished, Readable } from "node:stream";
import tarStream from "tar-stream";
import { InputError } from "../../core/errors.ts";
import { ByteQueue } from "./byte-queue.ts";

export const HEADER_BYTES = 32;
const MAX_PATH_BYTES = 4095;
const BLOCK_BYTES = 512;
/** Each batch costs a round trip to the agent. */
const BATCH_BYTES = 512 * 1024;

/** In the order of their numbers, from 1, and by the names that tar-stream gives them. */
const kinds = ["directory", "file", "symlink", "link", "end"] as const;

interface Entry {
  readonly kind: (typeof kinds)[number];
  readonly path: string;
  readonly target: string;
  readonly mode: number;
  readonly mtimeSeconds: number;
  readonly size: number;
}

const END: Entry = { kind: "end", path: "", target: "", mode: 0, mtimeSeconds: 0, size: 0 };

const bad = (message: string): InputError => new InputError({ message });
const quote = (path: string): string => JSON.stringify(path.slice(0, 200));
const paddingAfter = (size: number): number => (BLOCK_BYTES - (size % BLOCK_BYTES)) % BLOCK_BYTES;

function encode(entry: Entry): Buffer {
  const [path, target] = [Buffer.from(entry.path), Buffer.from(entry.target)];
  if ([path, target].some((it) => it.length > MAX_PATH_BYTES || it.includes(0))) {
    throw bad(`${quote(entry.path)}: a path is at most ${MAX_PATH_BYTES} bytes, without a NUL`);
  }
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt32LE(kinds.indexOf(entry.kind) + 1, 0);
  header.writeUInt32LE(entry.mode & 0o7777, 4);
  header.writeBigUInt64LE(BigInt(Math.max(Math.floor(entry.mtimeSeconds) || 0, 0)), 8);
  header.writeBigUInt64LE(BigInt(entry.size), 16);
  header.writeUInt32LE(path.length, 24);
  header.writeUInt32LE(target.length, 28);
  return Buffer.concat([header, path, target]);
}

/** The header with a time of 0, and the length of the paths and the content that follow it. */
export function timelessHeader(header: Buffer): { bytes: Buffer; followingBytes: number } {
  const pathBytes = header.readUInt32LE(24) + header.readUInt32LE(28);
  const followingBytes = pathBytes + Number(header.readBigUInt64LE(16));
  return { bytes: Buffer.from(header).fill(0, 8, 16), followingBytes };
}

/** Paths may be absolute, or relative to the folder that `unpack` is given. */
export function filesToRecords(
  files: readonly { readonly path: string; readonly bytes: Uint8Array; readonly mode: number }[],
): Uint8Array {
  const common = { kind: "file", target: "", mtimeSeconds: Date.now() / 1000 } as const;
  const records = files.flatMap(({ path, bytes, mode }) => [
    encode({ ...common, path, mode, size: bytes.length }),
    bytes,
  ]);
  return Buffer.concat([...records, encode(END)]);
}

/** Empty for the folder itself. */
function relativePath(name: string): string {
  const parts = name.split("/").filter((part) => part !== "" && part !== ".");
  if (parts.includes("..")) throw bad(`the entry ${quote(name)} has ".." in its path`);
  return parts.join("/");
}

/** Decoding has replaced the bytes that are not UTF-8, so two such names could become one. */
function checkedName(name: string): string {
  if (!name.includes("\uFFFD")) return name;
  throw bad(`the name ${quote(name)} is not UTF-8; copy a tar of the folder as a file instead`);
}

/** Null for what a sandbox has no use for. */
function entryOf(header: tarStream.Header): Entry | null {
  const { name, type, size } = header;
  if (type === "fifo" || type === "block-device" || type === "character-device") return null;
  // Old tars mark a folder only by its last character.
  const isFile = type === "file" || type === "contiguous-file";
  const kind = !isFile ? type : name.endsWith("/") && size === 0 ? "directory" : "file";
  const isSparse = Object.keys(header.pax ?? {}).some((key) => key.startsWith("GNU.sparse."));
  if (
    isSparse ||
    (kind !== "file" && kind !== "directory" && kind !== "symlink" && kind !== "link")
  ) {
    throw bad(`the entry ${quote(name)} is of an unsupported type, such as a sparse file`);
  }
  const path = relativePath(checkedName(name));
  if (path === "" && kind !== "directory") throw bad(`the entry ${quote(name)} has no name`);
  const linkname = checkedName(header.linkname ?? "");
  return {
    kind,
    path,
    target: kind === "link" ? relativePath(linkname) : kind === "symlink" ? linkname : "",
    mode: header.mode,
    mtimeSeconds: header.mtime.getTime() / 1000,
    size: kind === "file" ? size : 0,
  };
}

async function* readTar(tar: Readable): AsyncGenerator<Uint8Array> {
  const extract = tarStream.extract();
  // tar-stream accepts a tar that is cut between two entries, so the end marker is looked for here.
  let [tarBytes, entriesEnd] = [0, 0];
  let lastBlock = Buffer.alloc(0);
  const count = (chunk: Buffer): void => {
    lastBlock = Buffer.concat([lastBlock, chunk.subarray(-BLOCK_BYTES)]).subarray(-BLOCK_BYTES);
    tarBytes += chunk.length;
  };
  let sourceError: unknown;
  finished(tar, { writable: false }, (error) => {
    if (error) extract.destroy((sourceError = error));
  });
  tar.on("data", count).pipe(extract as unknown as NodeJS.WritableStream);
  try {
    for await (const body of extract) {
      const entry = entryOf(body.header);
      const bodyBytes = body.header.type === "directory" ? 0 : body.header.size;
      entriesEnd = body.offset + BLOCK_BYTES + bodyBytes;
      if (entry !== null) yield encode(entry);
      if (entry?.kind === "file") yield* body as AsyncIterable<Uint8Array>;
      else body.resume();
    }
  } catch (error) {
    if (error instanceof InputError) throw error;
    if (sourceError instanceof Error) throw sourceError;
    throw bad(`the tar is damaged or cut short: ${(error as Error).message}`);
  } finally {
    // Not destroyed, as it may be a request that still needs an answer.
    tar.off("data", count).unpipe();
  }
  if (tarBytes - entriesEnd < BLOCK_BYTES || lastBlock.some((byte) => byte !== 0)) {
    throw bad("the tar is cut short: it has no end marker");
  }
  yield encode(END);
}

async function* inBatches(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const queue = new ByteQueue();
  for await (const piece of pieces) {
    queue.push(piece);
    while (queue.length >= BATCH_BYTES) yield queue.take(BATCH_BYTES);
  }
  if (queue.length > 0) yield queue.take(queue.length);
}

/** Each chunk fits one `write`. An error in the stream itself is passed on as it is. */
export function tarToRecords(tar: Readable): AsyncIterable<Uint8Array> {
  return inBatches(readTar(tar));
}

/** Reads what a sandbox sent, which may be anything. */
class RecordReader {
  private readonly queue = new ByteQueue();
  private readonly source: AsyncIterator<Uint8Array>;

  constructor(source: AsyncIterator<Uint8Array>) {
    this.source = source;
  }

  async entry(): Promise<Entry> {
    await this.fill(HEADER_BYTES);
    const header = this.queue.take(HEADER_BYTES);
    const kind = kinds[header.readUInt32LE(0) - 1];
    const size = Number(header.readBigUInt64LE(16));
    const [pathBytes, targetBytes] = [header.readUInt32LE(24), header.readUInt32LE(28)];
    const isSizeSound = kind === "file" ? Number.isSafeInteger(size) : size === 0;
    if (kind === undefined || !isSizeSound || Math.max(pathBytes, targetBytes) > MAX_PATH_BYTES) {
      throw bad("the sandbox sent a malformed record");
    }
    await this.fill(pathBytes + targetBytes);
    const path = relativePath(checkedName(this.queue.take(pathBytes).toString()));
    const target = checkedName(this.queue.take(targetBytes).toString());
    const isNamed = path !== "" || kind === "directory" || kind === "end";
    if (!isNamed || (path + target).includes("\0") || (kind === "symlink" && target === "")) {
      throw bad("the sandbox sent a record with a malformed path");
    }
    return {
      kind,
      path,
      target: kind === "link" ? relativePath(target) : target,
      mode: header.readUInt32LE(4) & 0o7777,
      mtimeSeconds: Number(header.readBigUInt64LE(8)),
      size,
    };
  }

  async *body(size: number): AsyncGenerator<Uint8Array> {
    for (let left = size; left > 0;) {
      await this.fill(1);
      const bytes = this.queue.takeSome(left);
      left -= bytes.length;
      yield bytes;
    }
  }

  /** Lets the source finish, so that a failure after the last record is not lost. */
  async finish(): Promise<void> {
    while (this.queue.length === 0) if (!(await this.pull())) return;
    throw bad("the sandbox sent more after its last record");
  }

  private async fill(count: number): Promise<void> {
    while (this.queue.length < count) {
      if (!(await this.pull())) throw bad("the sandbox's records end too soon");
    }
  }

  private async pull(): Promise<boolean> {
    const next = await this.source.next();
    if (next.done !== true) this.queue.push(next.value);
    return next.done !== true;
  }
}

/** tar-stream holds back only files' bytes for a slow reader, so it makes one header at a time. */
async function tarHeader(entry: Entry): Promise<Buffer> {
  const pack = tarStream.pack();
  pack.entry({
    name: entry.kind === "directory" ? `${entry.path || "."}/` : entry.path,
    type: entry.kind as Exclude<Entry["kind"], "end">,
    linkname: entry.target,
    // The high bit is not written, and keeps a mode of 0 from being taken for none.
    mode: entry.mode | 0o10000,
    mtime: new Date(entry.mtimeSeconds * 1000),
    size: entry.size,
  });
  await once(pack as unknown as Readable, "readable");
  const blocks: Uint8Array[] = [];
  for (let block; (block = pack.read() as Uint8Array | null) !== null;) blocks.push(block);
  return Buffer.concat(blocks);
}

async function* tarOfRecords(records: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const source = records[Symbol.asyncIterator]();
  const reader = new RecordReader(source);
  try {
    for (let entry; (entry = await reader.entry()).kind !== "end";) {
      yield await tarHeader(entry);
      yield* reader.body(entry.size);
      yield Buffer.alloc(paddingAfter(entry.size));
    }
    await reader.finish();
    yield Buffer.alloc(2 * BLOCK_BYTES);
  } finally {
    await source.return?.();
  }
}

/** The stream fails, and has no end marker, if the records fail or are cut short. */
export function recordsToTar(records: AsyncIterable<Uint8Array>): Readable {
  return Readable.from(inBatches(tarOfRecords(records)), { objectMode: false });
}
