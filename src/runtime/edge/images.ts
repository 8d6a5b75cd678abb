/** What an edge answers about images. */
import type { LayerInfo } from "../../sdk/api/images.ts";
import type { Driver } from "../backends/driver.ts";
import type { RootCache } from "../images/types.ts";
import type { Devices } from "../layers/types.ts";
import type { Handlers } from "../link/link.ts";
import type { edgeCalls } from "../link/messages.ts";
import { digestsOf } from "../link/roots.ts";
import { nowMs } from "../time.ts";
import type { LiveNode } from "./node.ts";

type Layers = readonly LayerInfo[];

/** Remembers which images were used of late, as a pool's spare containers still stand on them. */
export class UsedRoots implements RootCache {
  private readonly cache: RootCache;
  private readonly graceMs: () => number;
  private readonly used = new Map<string, { layers: Layers; atMs: number }>();

  constructor(cache: RootCache, graceMs: () => number) {
    this.cache = cache;
    this.graceMs = graceMs;
  }

  note(layers: Layers): void {
    this.used.set(layers.map(({ digest }) => digest).join(), { layers, atMs: nowMs() });
  }

  recent(): Layers[] {
    for (const [key, { atMs }] of this.used)
      if (nowMs() > atMs + this.graceMs()) this.used.delete(key);
    return [...this.used.values()].map(({ layers }) => layers);
  }

  folderOf(layers: Layers): Promise<string> {
    this.note(layers);
    return this.cache.folderOf(layers);
  }

  keepOnly(images: readonly Layers[]): Promise<void> {
    // An image that is kept counts as used, since a warm pool needs no unpacking to go on.
    for (const layers of images) this.note(layers);
    return this.cache.keepOnly(this.recent());
  }
}

export function imageRequests(
  node: LiveNode,
  drivers: readonly Driver[],
  roots: UsedRoots,
  devices: Devices | null,
): Pick<Handlers<typeof edgeCalls>, "findEngineImage" | "keepImages"> {
  return {
    findEngineImage: async ({ name }) =>
      (await drivers.find((it) => "findImage" in it)?.findImage?.(name)) ?? null,
    async keepImages({ images }) {
      for (const { record } of node.sandboxes.values()) {
        if ("layers" in record.setup.root) roots.note(record.setup.root.layers);
      }
      await roots.keepOnly(images);
      const unpacked = roots.recent().flatMap((layers) => layers.map(({ digest }) => digest));
      // A pool's spare containers hold devices too, and a paused VM holds none.
      const attached = (await devices?.list())?.attached ?? [];
      const live = [...node.sandboxes.values()].flatMap((it) => digestsOf(it.record.setup.root));
      return [...new Set([...unpacked, ...attached, ...live])];
    },
  };
}
