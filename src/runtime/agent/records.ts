/** The records of guest/agent/protocol.h, in which files travel, so that C parses no tar. */
import { isUtf8 } from "node:buffer";
import { refuse } from "../../archive/errors.ts";
import { bytesOf, partsOf, quoted, rawName } from "../../archive/names.ts";
import { ByteQueue } from "./byte-queue.ts";

export const HEADER_BYTES = 32;
const MAX_PATH_BYTES = 4095;

/** In the order of their numbers, from 1. */
const kinds = ["directory", "file", "symlink", "link", "end"] as const;

/** Its names are raw: see archive/names.ts. */
export interface Entry {
  readonly kind: (typeof kinds)[number];
  readonly path: string;
  readonly target: string;
  readonly mode: number;
  readonly mtimeSeconds: number;
  readonly size: number;
}

export const END: Entry = { kind: "end", path: "", target: "", mode: 0, mtimeSeconds: 0, size: 0 };

export function encode(entry: Entry): Buffer {
  const [path, target] = [bytesOf(entry.path), bytesOf(entry.target)];
  if ([path, target].some((it) => it.length > MAX_PATH_BYTES || it.includes(0))) {
    refuse(`${quoted(entry.path)}: a path is at most ${MAX_PATH_BYTES} bytes, without a NUL`);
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
    encode({ ...common, path: rawName(path), mode, size: bytes.length }),
    bytes,
  ]);
  return Buffer.concat([...records, encode(END)]);
}

/** Empty for the folder itself. */
export const relativePath = (name: string): string => partsOf(name).join("/");

/** Clients that decode names would take two such names for one. */
export function checkedName(name: string): string {
  if (isUtf8(bytesOf(name))) return name;
  refuse(`the name ${quoted(name)} is not UTF-8; copy a tar of the folder as a file instead`);
}

/** Reads what a sandbox sent, which may be anything. */
export class RecordReader {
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
      refuse("the sandbox sent a malformed record");
    }
    await this.fill(pathBytes + targetBytes);
    const path = relativePath(checkedName(this.queue.take(pathBytes).toString("latin1")));
    const target = checkedName(this.queue.take(targetBytes).toString("latin1"));
    const isNamed = path !== "" || kind === "directory" || kind === "end";
    if (!isNamed || (path + target).includes("\0") || (kind === "symlink" && target === "")) {
      refuse("the sandbox sent a record with a malformed path");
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

  async *body(size: number): AsyncGenerator<Buffer> {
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
    refuse("the sandbox sent more after its last record");
  }

  private async fill(count: number): Promise<void> {
    while (this.queue.length < count) {
      if (!(await this.pull())) refuse("the sandbox's records end too soon");
    }
  }

  private async pull(): Promise<boolean> {
    const next = await this.source.next();
    if (next.done !== true) this.queue.push(next.value);
    return next.done !== true;
  }
}
