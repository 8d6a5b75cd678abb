import { isUtf8 } from "node:buffer";
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { type Header, pack } from "tar-stream";
import { causeOf, codeOf, refuse } from "./errors.ts";
import { makePacer } from "./pace.ts";

export interface PackOptions {
  /** Otherwise everything belongs to 0:0. */
  readonly keepsOwners?: boolean;
  /** With `keepsOwners`, the user and group that stand for root. */
  readonly asRoot?: { readonly uid: number; readonly gid: number };
}

interface Item {
  readonly path: string;
  readonly name: string;
  readonly stats: fs.BigIntStats;
}

type NewHeader = Partial<Header> & Pick<Header, "name">;

const chunkBytes = 256 * 1024;
/** The most that tar-stream writes into the fields of a plain header. */
const plain = { nameBytes: 100, ownerId: 0o777777, fileBytes: 0o77777777777 };
const read = promisify(fs.read);

function textOf(name: Buffer, where: string): string {
  if (isUtf8(name)) return name.toString();
  return refuse(`${where} holds a name that is not UTF-8: ${JSON.stringify(name.toString())}`);
}

function* walk(folder: Item): Generator<Item> {
  yield folder;
  for (const raw of fs.readdirSync(folder.path, "buffer").sort((a, b) => a.compare(b))) {
    const base = textOf(raw, folder.path);
    const path = join(folder.path, base);
    const stats = fs.lstatSync(path, { bigint: true });
    const name = folder.name + base;
    if (stats.isDirectory()) yield* walk({ path, name: `${name}/`, stats });
    else if (stats.isFile() || stats.isSymbolicLink() || stats.isFIFO())
      yield { path, name, stats };
  }
}

function kindOf({ path, name, stats }: Item, firstNames: Map<string, string>): Partial<Header> {
  if (stats.isDirectory()) return { type: "directory" };
  if (stats.isFIFO()) return { type: "fifo" };
  if (stats.isSymbolicLink()) {
    return { type: "symlink", linkname: textOf(fs.readlinkSync(path, "buffer"), path) };
  }
  if (stats.nlink > 1n) {
    const inode = `${stats.dev}:${stats.ino}`;
    const linkname = firstNames.get(inode);
    if (linkname !== undefined) return { type: "link", linkname };
    firstNames.set(inode, name);
  }
  return { type: "file", size: Number(stats.size) };
}

function headerOf({ name, stats }: Item, kind: Partial<Header>, options: PackOptions): NewHeader {
  const ownerOf = (field: "uid" | "gid"): number => {
    const id = Number(stats[field]);
    return options.keepsOwners && id !== options.asRoot?.[field] ? id : 0;
  };
  const [uid, gid, size] = [ownerOf("uid"), ownerOf("gid"), kind.size ?? 0];
  const pax = {
    ...(uid > plain.ownerId && { uid }),
    ...(gid > plain.ownerId && { gid }),
    ...(size > plain.fileBytes && { size }),
  };
  const needsPax = name.length > plain.nameBytes || Object.keys(pax).length > 0;
  // The type bits stay in the mode, since tar-stream takes a mode of 0 for none given.
  const mode = Number(stats.mode);
  return { ...kind, name, mode, uid, gid, mtime: stats.mtime, ...(needsPax && { pax }) };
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

/** tar-stream holds back file content but not headers, so its output is taken as it comes. */
async function* tarOf(items: Iterable<Item>, options: PackOptions): AsyncGenerator<Buffer> {
  const packer = pack();
  const ready: Buffer[] = [];
  let readyBytes = 0;
  const take = (): Buffer => {
    readyBytes = 0;
    return Buffer.concat(ready.splice(0));
  };
  packer.on("data", (chunk) => (readyBytes += ready[ready.push(chunk as Buffer) - 1]!.length));
  const firstNames = new Map<string, string>();
  const pace = makePacer();
  for (const item of items) {
    const header = headerOf(item, kindOf(item, firstNames), options);
    const sink = packer.entry(header);
    const closed = new Promise<void>((resolve, reject) => {
      sink.on("close", resolve).on("error", reject);
    });
    if (header.type === "file") {
      for await (const chunk of contentOf(item)) {
        sink.write(chunk);
        if (readyBytes >= chunkBytes) yield take();
      }
    }
    sink.end(undefined);
    await closed;
    if (readyBytes >= chunkBytes) yield take();
    await pace();
  }
  packer.finalize();
  await new Promise<void>((resolve) => packer.on("end", resolve));
  yield take();
}

function streamOf(path: string, list: () => Iterable<Item>, options: PackOptions): Readable {
  async function* explained(): AsyncGenerator<Buffer> {
    try {
      yield* tarOf(list(), options);
    } catch (error) {
      if (codeOf(error) === undefined) throw error;
      refuse(`cannot read ${(error as NodeJS.ErrnoException).path ?? path}: ${causeOf(error)}`);
    }
  }
  return Readable.from(explained(), { objectMode: false });
}

/** The same folder always gives the same bytes. Sockets and device nodes are left out. */
export function packFolder(folder: string, options: PackOptions = {}): Readable {
  const list = (): Iterable<Item> => {
    const stats = fs.statSync(folder, { bigint: true });
    if (!stats.isDirectory()) refuse(`${folder} is not a folder`);
    return walk({ path: fs.realpathSync.native(folder), name: "./", stats });
  };
  return streamOf(folder, list, options);
}

/** A tar of one file, under `name`. A symlink at `path` is followed. */
export function packFile(path: string, name: string): Readable {
  const list = (): Iterable<Item> => {
    const stats = fs.statSync(path, { bigint: true });
    if (!stats.isFile()) refuse(`${path} is not a regular file`);
    return [{ path, name, stats }];
  };
  return streamOf(path, list, {});
}
