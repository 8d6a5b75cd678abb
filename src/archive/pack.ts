import { isUtf8 } from "node:buffer";
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { causeOf, codeOf, refuse } from "./errors.ts";
import { rawName } from "./names.ts";
import { makePacer } from "./pace.ts";
import { type NewEntry, writeTar } from "./write.ts";

export interface PackOptions {
  /** Otherwise everything belongs to 0:0. */
  readonly keepsOwners?: boolean;
  /** With `keepsOwners`, the user and group that stand for root. */
  readonly asRoot?: { readonly uid: number; readonly gid: number };
}

interface Item {
  readonly path: string;
  /** Raw: see names.ts. */
  readonly parts: readonly string[];
  readonly stats: fs.BigIntStats;
}

type Kind = Pick<NewEntry, "type" | "linkName" | "bytes" | "content">;

const chunkBytes = 256 * 1024;
const read = promisify(fs.read);

function textOf(name: Buffer, where: string): string {
  if (isUtf8(name)) return name.toString();
  return refuse(`${where} holds a name that is not UTF-8: ${JSON.stringify(name.toString())}`);
}

function* walk(folder: Item): Generator<Item> {
  yield folder;
  for (const raw of fs.readdirSync(folder.path, "buffer").sort((a, b) => a.compare(b))) {
    const path = join(folder.path, textOf(raw, folder.path));
    const stats = fs.lstatSync(path, { bigint: true });
    const item = { path, parts: [...folder.parts, raw.toString("latin1")], stats };
    if (stats.isDirectory()) yield* walk(item);
    else if (stats.isFile() || stats.isSymbolicLink() || stats.isFIFO()) yield item;
  }
}

function kindOf(item: Item, firstNames: Map<string, string>): Kind {
  const { path, parts, stats } = item;
  if (stats.isDirectory()) return { type: "directory" };
  if (stats.isFIFO()) return { type: "fifo" };
  if (stats.isSymbolicLink()) {
    return { type: "symlink", linkName: rawName(textOf(fs.readlinkSync(path, "buffer"), path)) };
  }
  if (stats.nlink > 1n) {
    const inode = `${stats.dev}:${stats.ino}`;
    const linkName = firstNames.get(inode);
    if (linkName !== undefined) return { type: "link", linkName };
    firstNames.set(inode, parts.join("/"));
  }
  return { type: "file", bytes: Number(stats.size), content: () => contentOf(item) };
}

function entryOf({ parts, stats }: Item, kind: Kind, options: PackOptions): NewEntry {
  const ownerOf = (field: "uid" | "gid"): number => {
    const id = Number(stats[field]);
    return options.keepsOwners && id !== options.asRoot?.[field] ? id : 0;
  };
  const mode = Number(stats.mode) & 0o7777;
  // A fraction of a second would cost each entry a pax header.
  const mtime = new Date(Math.floor(Number(stats.mtimeMs) / 1000) * 1000);
  return { parts, mode, uid: ownerOf("uid"), gid: ownerOf("gid"), mtime, ...kind };
}

async function* contentOf({ path, stats }: Item): AsyncGenerator<Buffer> {
  // Without O_NONBLOCK, a FIFO put in the file's place would hang the process.
  const descriptor = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  try {
    const isSmall = stats.size <= chunkBytes;
    let leftBytes = Number(stats.size);
    while (leftBytes > 0) {
      const chunk = Buffer.allocUnsafe(Math.min(leftBytes, chunkBytes));
      const bytes = isSmall
        ? fs.readSync(descriptor, chunk)
        : (await read(descriptor, chunk, 0, chunk.length, null)).bytesRead;
      if (bytes === 0) break;
      leftBytes -= bytes;
      yield chunk.subarray(0, bytes);
    }
    if (leftBytes > 0 || fs.readSync(descriptor, Buffer.alloc(1)) > 0) {
      refuse(`${path} changed size while it was being read`);
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

async function* entriesOf(items: Iterable<Item>, options: PackOptions): AsyncGenerator<NewEntry> {
  const firstNames = new Map<string, string>();
  const pace = makePacer();
  for (const item of items) {
    const entry = entryOf(item, kindOf(item, firstNames), options);
    // The writer would not ask, and one that claims to be empty may not be, as in /proc.
    if (entry.bytes === 0) await contentOf(item).next();
    yield entry;
    await pace();
  }
}

function itemsOf(folder: string): Iterable<Item> {
  const stats = fs.statSync(folder, { bigint: true });
  if (!stats.isDirectory()) refuse(`${folder} is not a folder`);
  return walk({ path: fs.realpathSync.native(folder), parts: [], stats });
}

/** The same folder always gives the same bytes. Sockets and device nodes are left out. */
export function packFolder(folder: string, options: PackOptions = {}): Readable {
  async function* explained(): AsyncGenerator<Buffer> {
    try {
      yield* writeTar(entriesOf(itemsOf(folder), options));
    } catch (error) {
      if (codeOf(error) === undefined) throw error;
      refuse(`cannot read ${(error as NodeJS.ErrnoException).path ?? folder}: ${causeOf(error)}`);
    }
  }
  return Readable.from(explained(), { objectMode: false });
}
