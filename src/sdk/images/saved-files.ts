/** The files of an OCI layout or of `docker save`, whether in a folder or in a tar. */
import { createReadStream, createWriteStream, statSync } from "node:fs";
import { mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { compressionOf, decompress, magicBytes } from "../../archive/decompress.ts";
import { refuse } from "../../archive/errors.ts";
import { partsOf, quoted } from "../../archive/names.ts";
import { readTar, type TarEntry } from "../../archive/read.ts";

export interface SavedFiles {
  has(name: string): boolean;
  read(name: string): AsyncIterable<Buffer>;
}

const highWaterMark = 256 * 1024;
const maxLinks = 8;
/** A tar with one of these at its top, or with this many entries, is a root file system. */
const rootFolders = new Set(["bin", "dev", "etc", "lib", "sbin", "usr", "var"]);
const maxEntries = 100_000;

export async function* readFile(path: string): AsyncGenerator<Buffer> {
  yield* createReadStream(path, { highWaterMark }) as AsyncIterable<Buffer>;
}

/** Temporary copies of what cannot be read at an offset: a pipe, or a compressed archive. */
export class Spool {
  private readonly folders: string[] = [];
  private readonly signal: AbortSignal;

  constructor(signal: AbortSignal) {
    this.signal = signal;
  }

  async copy(chunks: AsyncIterable<Buffer>): Promise<string> {
    const folder = await mkdtemp(join(tmpdir(), "dsec-import-"));
    this.folders.push(folder);
    const path = join(folder, "image.tar");
    await pipeline(chunks, createWriteStream(path), { signal: this.signal });
    return path;
  }

  async remove(): Promise<void> {
    for (const folder of this.folders.splice(0)) await rm(folder, { recursive: true, force: true });
  }
}

export function filesOfFolder(folder: string): SavedFiles {
  const pathOf = (name: string): string => join(folder, ...partsOf(name));
  const has = (name: string): boolean =>
    statSync(pathOf(name), { throwIfNoEntry: false })?.isFile() ?? false;
  return {
    has,
    read: (name) => (has(name) ? readFile(pathOf(name)) : refuse(`it lacks ${quoted(name)}`)),
  };
}

async function isCompressed(path: string): Promise<boolean> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(magicBytes)).finally(() => file.close());
  return compressionOf(buffer) !== "none";
}

/** Undefined as soon as the tar is seen to be a root file system. */
export async function filesOfTar(
  path: string,
  spool: Spool,
  signal: AbortSignal,
): Promise<SavedFiles | undefined> {
  const entries = new Map<string, Pick<TarEntry, "type" | "linkName" | "offsetBytes" | "bytes">>();
  for await (const entry of readTar(decompress(readFile(path)))) {
    signal.throwIfAborted();
    if (rootFolders.has(entry.parts[0] ?? "") || entries.size === maxEntries) return undefined;
    const { type, linkName, offsetBytes, bytes } = entry;
    entries.set(entry.parts.join("/"), { type, linkName, offsetBytes, bytes });
  }
  const wasCompressed = await isCompressed(path);
  let plainPath: Promise<string> | undefined;

  // `docker save` writes a layer that occurs twice as a symlink to the first.
  async function* read(name: string, links = 0): AsyncGenerator<Buffer, void> {
    const entry = entries.get(partsOf(name).join("/"));
    if (links < maxLinks && (entry?.type === "symlink" || entry?.type === "link")) {
      const base = entry.type === "symlink" ? posix.dirname(name) : "";
      return yield* read(posix.join(base, entry.linkName), links + 1);
    }
    if (entry?.type !== "file") refuse(`it lacks ${quoted(name)}`);
    if (entry.bytes === 0) return;
    const file = wasCompressed
      ? await (plainPath ??= spool.copy(decompress(readFile(path))))
      : path;
    const range = { start: entry.offsetBytes, end: entry.offsetBytes + entry.bytes - 1 };
    yield* createReadStream(file, { ...range, highWaterMark }) as AsyncIterable<Buffer>;
  }
  return { has: (name) => entries.get(name)?.type === "file", read };
}
