/** What an edge answers about images. */
import type { LayerInfo } from "../../sdk/api/images.ts";
import type { Driver } from "../backends/driver.ts";
import type { RootCache, Roots } from "../images/types.ts";
import type { Devices } from "../layers/types.ts";
import type { Handlers } from "../link/link.ts";
import type { edgeCalls } from "../link/messages.ts";
import { digestsOf, rootKeyOf } from "../link/roots.ts";
import { nowMs } from "../time.ts";
import type { LiveNode } from "./node.ts";

type Layers = readonly LayerInfo[];

/** Remembers which images were used of late, as a pool's spare containers still stand on them. */
export class UsedRoots implements Roots {
  private readonly cache: RootCache;
  private readonly graceMs: () => number;
  /** By key. One that an earlier run unpacked is known by nothing else. */
  private readonly used = new Map<string, { layers: Layers; atMs: number }>();

  constructor(cache: RootCache, graceMs: () => number) {
    this.cache = cache;
    this.graceMs = graceMs;
  }

  note(layers: Layers): void {
    this.used.set(rootKeyOf(layers), { layers, atMs: nowMs() });
  }

  folderOf(layers: Layers): Promise<string> {
    this.note(layers);
    return this.cache.folderOf(layers);
  }

  keys(): string[] {
    return this.cache.keys();
  }

  /** Keeps those that were used of late too. Gives the layers of all. */
  async keepOnly(keys: readonly string[]): Promise<LayerInfo[]> {
    const { used } = this;
    // An image that is kept counts as used, since a warm pool needs no unpacking to go on.
    for (const key of keys) used.set(key, { layers: used.get(key)?.layers ?? [], atMs: nowMs() });
    for (const [key, { atMs }] of used) if (nowMs() > atMs + this.graceMs()) used.delete(key);
    await this.cache.keepOnly([...used.keys()]);
    return [...used.values()].flatMap(({ layers }) => layers);
  }
}

export function imageRequests(
  node: LiveNode,
  drivers: readonly Driver[],
  roots: UsedRoots,
  devices: Devices | null,
): Pick<Handlers<typeof edgeCalls>, "findEngineImage" | "listRoots" | "keepImages"> {
  return {
    findEngineImage: async ({ name }) =>
      (await drivers.find((it) => "findImage" in it)?.findImage?.(name)) ?? null,
    listRoots: () => Promise.resolve(roots.keys()),
    async keepImages({ roots: named, digests }) {
      for (const { record } of node.sandboxes.values()) {
        if ("layers" in record.setup.root) roots.note(record.setup.root.layers);
      }
      const unpacked = (await roots.keepOnly(named)).map(({ digest }) => digest);
      if (digests.length === 0) return [];
      // A pool's spare containers hold devices too, and a paused VM holds none.
      const attached = (await devices?.list())?.attached ?? [];
      const live = [...node.sandboxes.values()].flatMap((it) => digestsOf(it.record.setup.root));
      const needed = new Set([...unpacked, ...attached, ...live]);
      return digests.filter((digest) => needed.has(digest));
    },
  };
}
