import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmod, mkdir, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { promisify } from "node:util";
import { refuse } from "../../archive/errors.ts";
import { extractTar } from "../../archive/extract.ts";
import { removeFolder } from "../../archive/remove-folder.ts";
import { InputError } from "../../core/errors.ts";
import type { LayerInfo } from "../../sdk/api/images.ts";
import { rootKeyOf } from "../link/roots.ts";
import { type Layout, openLayout, syncFolder } from "./disk.ts";
import type { LayerStore, RootCache } from "./types.ts";

async function apply(layers: LayerStore, { digest }: LayerInfo, root: string): Promise<void> {
  try {
    await extractTar(layers.read(digest), root, { asLayer: true });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    // Damage on our disk can look like a bad tar, and is not the user's fault.
    await finished(layers.read(digest).resume());
    refuse(`layer ${digest}: ${error.message}`);
  }
}

class FolderCache implements RootCache {
  private readonly layout: Layout;
  private readonly layers: LayerStore;
  /** Unpacked, or on the way. */
  private readonly roots = new Map<string, Promise<string>>();
  private readonly unpacking = new Set<string>();
  /** Roots that are still to leave their published name. */
  private readonly leaving = new Map<string, Promise<unknown>>();

  constructor(layout: Layout, layers: LayerStore, keys: readonly string[]) {
    this.layout = layout;
    this.layers = layers;
    for (const key of keys) this.roots.set(key, Promise.resolve(join(layout.published, key)));
  }

  folderOf(image: readonly LayerInfo[]): Promise<string> {
    const key = rootKeyOf(image);
    const root = this.roots.get(key) ?? this.unpack(key, image);
    this.roots.set(key, root);
    return root;
  }

  keys(): string[] {
    return [...this.roots.keys()];
  }

  /** An image that is being unpacked stays, since someone is waiting to use it. */
  async keepOnly(keys: readonly string[]): Promise<void> {
    const kept = new Set([...keys, ...this.unpacking]);
    const unwanted = [...this.roots.keys()].filter((key) => !kept.has(key));
    await Promise.all(unwanted.map((key) => this.discard(key)));
  }

  private async unpack(key: string, image: readonly LayerInfo[]): Promise<string> {
    const draft = join(this.layout.drafts, randomUUID());
    const root = join(this.layout.published, key);
    this.unpacking.add(key);
    try {
      await mkdir(draft);
      await chmod(draft, 0o755);
      for (const layer of image) await apply(this.layers, layer, draft);
      // One syncfs, which Node lacks, in place of an fsync for every file.
      await promisify(execFile)("sync", ["-f", draft]);
      await this.leaving.get(key);
      await rename(draft, root);
      return root;
    } catch (error) {
      await removeFolder(draft).finally(() => this.roots.delete(key));
      throw error;
    } finally {
      this.unpacking.delete(key);
    }
  }

  /** By way of a rename, so that a half-removed root never passes for whole. */
  private async discard(key: string): Promise<void> {
    const draft = join(this.layout.drafts, randomUUID());
    const moved = rename(join(this.layout.published, key), draft);
    this.roots.delete(key);
    this.leaving.set(key, Promise.allSettled([moved]));
    await moved.finally(() => this.leaving.delete(key));
    await syncFolder(this.layout.published);
    await removeFolder(draft);
  }
}

/** Keeps each image as `folder/v1/images/KEY`. One process at a time may have it open. */
export async function openRootCache(folder: string, layers: LayerStore): Promise<RootCache> {
  const layout = await openLayout(folder, "images");
  return new FolderCache(layout, layers, await readdir(layout.published));
}
