/** The names in an image. From EROFS layers only the folders that are asked for are fetched. */
import { makePacer } from "../../../archive/pace.ts";
import type { VolumeInfo } from "../../../sdk/api/images.ts";
import type { LayeredRoot } from "../../backends/driver.ts";
import { applyTar } from "../../layers/erofs/apply.ts";
import * as Erofs from "../../layers/erofs/format.ts";
import { type Folder, type Link, noTar } from "../../layers/erofs/nodes.ts";
import { Tree } from "../../layers/erofs/tree.ts";
import type { Stores, VolumeReader } from "../../layers/types.ts";
import { type Listing, once, type Shown, stacked } from "./view.ts";

export type ImageStores = Pick<Stores, "tars" | "volumes">;

const chunksKept = 16;
const [inodeBytes, direntBytes, xattrHeaderBytes, xattrEntryBytes] = [64, 12, 12, 4];
const trustedIndex = 4;
/** By the top four bits of a mode. Whatever else there is counts as a file. */
const kinds: Partial<Record<number, Shown["kind"]>> = { 2: "gone", 4: "folder", 10: "symlink" };

function hasOpaqueMark(xattrs: Buffer): boolean {
  for (let at = xattrHeaderBytes; at < xattrs.length;) {
    const [nameBytes, valueBytes] = [xattrs.readUInt8(at), xattrs.readUInt16LE(at + 2)];
    const name = xattrs.toString("latin1", at + xattrEntryBytes, at + xattrEntryBytes + nameBytes);
    if (xattrs.readUInt8(at + 1) === trustedIndex && name === "overlay.opaque") return true;
    at += Erofs.roundUp(xattrEntryBytes + nameBytes + valueBytes, xattrEntryBytes);
  }
  return false;
}

function* direntsIn(block: Buffer): Generator<[name: string, slot: number]> {
  const endAt = block.readUInt16LE(8);
  for (let at = 0; at < endAt; at += direntBytes) {
    const next = at + direntBytes;
    const nameEnd = next < endAt ? block.readUInt16LE(next + 8) : block.length;
    const name = block.toString("latin1", block.readUInt16LE(at + 8), nameEnd).split("\0", 1)[0]!;
    if (name !== "." && name !== "..") yield [name, block.readUIntLE(at, 6)];
  }
}

/** Reads what layers/erofs/format.ts writes, and no other EROFS. */
class Volume {
  private readonly reader: VolumeReader;
  private readonly isOfTests: boolean;
  private readonly chunks = new Map<number, Buffer>();
  private readonly pace = makePacer();

  constructor(reader: VolumeReader, isOfTests: boolean) {
    this.reader = reader;
    this.isOfTests = isOfTests;
  }

  async root(): Promise<Shown> {
    const superblock = await this.read(Erofs.superblockOffsetBytes, Erofs.superblockBytes);
    return this.inodeAt(superblock.readUInt16LE(14));
  }

  private async inodeAt(slot: number): Promise<Shown> {
    const at = slot * Erofs.slotBytes;
    const record = await this.read(at, inodeBytes);
    const [xattrCount, mode] = [record.readUInt16LE(2), record.readUInt16LE(4)];
    const xattrsBytes = xattrCount && xattrHeaderBytes + (xattrCount - 1) * xattrEntryBytes;
    const isInline = record.readUInt16LE(0) >> 1 !== 0;
    const bodyAt = isInline
      ? at + inodeBytes + xattrsBytes
      : record.readUInt32LE(16) * Erofs.blockBytes;
    const bodyBytes = record.readUIntLE(8, 6);
    const attributes = {
      ...{ mode: mode & 0o7777, uid: record.readUInt32LE(24), gid: record.readUInt32LE(28) },
      mtime: new Date(record.readIntLE(32, 6) * 1000),
    };
    const shown = { kind: kinds[mode >> 12] ?? "file", isOfTests: this.isOfTests, attributes };
    if (shown.kind === "symlink") {
      return { ...shown, target: (await this.read(bodyAt, bodyBytes)).toString("latin1") };
    }
    if (shown.kind !== "folder") return shown;
    const isOpaque = hasOpaqueMark(await this.read(at + inodeBytes, xattrsBytes));
    return { ...shown, isOpaque, list: once(() => this.listAt(bodyAt, bodyBytes)) };
  }

  private async listAt(at: number, bytes: number): Promise<Listing> {
    const listing = new Map<string, Shown>();
    for (let done = 0; done < bytes; done += Erofs.blockBytes) {
      const block = await this.read(at + done, Math.min(Erofs.blockBytes, bytes - done));
      for (const [name, slot] of direntsIn(block)) listing.set(name, await this.inodeAt(slot));
      await this.pace();
    }
    return listing;
  }

  private async read(at: number, bytes: number): Promise<Buffer> {
    const { chunkBytes } = this.reader;
    const copy = Buffer.allocUnsafe(bytes);
    for (let done = 0; done < bytes;) {
      const index = Math.floor((at + done) / chunkBytes);
      const chunk = this.chunks.get(index) ?? (await this.reader.read(index, 1))[0]!;
      this.chunks.delete(index);
      this.chunks.set(index, chunk);
      if (this.chunks.size > chunksKept) this.chunks.delete(this.chunks.keys().next().value!);
      done += chunk.copy(copy, done, (at + done) % chunkBytes);
    }
    return copy;
  }
}

function shownOf(node: Folder | Link, isOfTests: boolean): Shown {
  const { mode, uid, gid, mtimeMs } = node.leaf ?? node.attributes;
  const common = { isOfTests, attributes: { mode, uid, gid, mtime: new Date(mtimeMs) } };
  if (node.leaf) {
    const { type, target } = node.leaf;
    if (type === "symlink") return { ...common, kind: type, target };
    return { ...common, kind: type === "whiteout" ? "gone" : "file" };
  }
  const list = (): Listing =>
    new Map([...node.children].map(([name, child]) => [name, shownOf(child, isOfTests)]));
  const isOpaque = node.parent !== undefined && node.emptiedBy !== noTar;
  return { ...common, kind: "folder", isOpaque, list: once(() => Promise.resolve(list())) };
}

/** An image without EROFS layers is read whole, as the node that runs it does too. */
export async function viewOf(
  { tars, volumes }: ImageStores,
  { layers, stack = [] }: LayeredRoot,
  isOfTests: boolean,
): Promise<Shown> {
  const open = async (volume: VolumeInfo): Promise<Shown> =>
    new Volume(await volumes.open(volume), isOfTests).root();
  if (stack.length > 0) return stacked(await Promise.all(stack.map(open)));
  const tree = new Tree(0);
  for (const { digest } of layers) await applyTar(tree, tars.read(digest));
  return shownOf(tree.root, isOfTests);
}
