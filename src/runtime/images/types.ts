import type { Readable } from "node:stream";
import type { LayerInfo } from "../../sdk/api/images.ts";

/** Uncompressed layer tars under their digests. Gateways write it, and edges read it. */
export interface LayerStore {
  /** Takes a tar, plain or compressed. Throws an `InputError` for anything else, and keeps nothing. */
  add(upload: Readable): Promise<LayerInfo>;
  /** The stream fails at its end if the bytes do not match the digest. */
  read(digest: string): Readable;
  has(digest: string): Promise<boolean>;
  remove(digest: string): Promise<void>;
}

/** Images unpacked on a node, to serve as the lower folder of an overlay. */
export interface Roots {
  /** Unpacks the image once, however many ask. The folder must not be written to. */
  folderOf(layers: readonly LayerInfo[]): Promise<string>;
}

export interface RootCache extends Roots {
  /** The `rootKeyOf` each image that it has. */
  keys(): string[];
  /** Removes every unpacked image but these. */
  keepOnly(keys: readonly string[]): Promise<void>;
}
