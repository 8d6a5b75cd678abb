/** One node's image layers: those in use, a bounded cache of the rest, and the time to load them. */
import type { Totals } from "../metrics/metrics.ts";
import type { Costs } from "../scenario/costs.ts";
import type { SimLayer } from "../workload/rollout.ts";
import { Link } from "./link.ts";

interface Mount {
  readonly layer: SimLayer;
  users: number;
  /** When a sandbox can start on it, and when all that a rollout reads has arrived. */
  readonly mountableAtMs: number;
  readonly readableAtMs: number;
}

// A report names the layers in use and the most recently released, up to these many of each.
const maxLayersListed = 512;

export class LayerStore {
  readonly disk: Link;
  /** Page cache that the layers in use hold. */
  sharedMiB = 0;
  /** Of the last `mount`. */
  mountableAtMs = 0;
  readableAtMs = 0;
  private readonly costs: Costs["layers"];
  private readonly totals: Totals;
  private readonly storage: Link;
  private readonly network: Link;
  private readonly mounts = new Map<number, Mount>();
  /** Sizes, in order of release, so the first is the one to evict. */
  private readonly cached = new Map<number, number>();
  private cachedMiB = 0;
  /** A map's iterator sees later entries, and does not search past the deleted ones again. */
  private oldest: MapIterator<[number, number]> | null = null;
  private readonly released: SimLayer[] = [];
  private releases = 0;
  private hasChanged = true;

  constructor(costs: Costs, storage: Link, totals: Totals) {
    this.costs = costs.layers;
    this.totals = totals;
    this.storage = storage;
    this.network = new Link(costs.networkBandwidth);
    this.disk = new Link(costs.diskBandwidth);
  }

  mount(layers: readonly SimLayer[], nowMs: number): void {
    this.mountableAtMs = this.readableAtMs = nowMs;
    for (let at = 0; at < layers.length; at++) {
      const layer = layers[at]!;
      const mount = this.mounts.get(layer.key) ?? this.load(layer, nowMs);
      mount.users++;
      this.totals.layerMounts++;
      this.mountableAtMs = Math.max(this.mountableAtMs, mount.mountableAtMs);
      this.readableAtMs = Math.max(this.readableAtMs, mount.readableAtMs);
      if (this.costs.loading !== "tar" || at === 0) continue;
      // All but the base is unpacked anew for each sandbox.
      this.totals.diskWrittenMiB += layer.sizeMiB;
      this.mountableAtMs = Math.max(this.mountableAtMs, this.disk.serve(layer.sizeMiB, nowMs));
    }
  }

  unmount(layers: readonly SimLayer[]): void {
    for (const layer of layers) {
      if (--this.mounts.get(layer.key)!.users > 0) continue;
      this.mounts.delete(layer.key);
      this.sharedMiB -= layer.memoryMiB;
      if (this.costs.loading !== "cached") this.keep(layer);
    }
  }

  /** Null if nothing was loaded or evicted since the last call. */
  listIfChanged(): string[] | null {
    if (!this.hasChanged) return null;
    this.hasChanged = false;
    const ids = this.released.filter(({ key }) => this.cached.has(key)).map(({ id }) => id);
    for (const { layer } of this.mounts.values()) {
      if (ids.push(layer.id) === 2 * maxLayersListed) break;
    }
    return ids;
  }

  private keep(layer: SimLayer): void {
    this.cached.set(layer.key, layer.diskMiB);
    this.cachedMiB += layer.diskMiB;
    this.released[this.releases] = layer;
    this.releases = (this.releases + 1) % maxLayersListed;
    while (this.cachedMiB > this.costs.cache) {
      const [key, diskMiB] = (this.oldest ??= this.cached.entries()).next().value!;
      this.cached.delete(key);
      this.cachedMiB -= diskMiB;
      this.hasChanged = true;
    }
  }

  private load(layer: SimLayer, nowMs: number): Mount {
    const { loading, metadataShare, readShare } = this.costs;
    let mountableAtMs = nowMs;
    let readableAtMs = nowMs;
    if (this.cached.delete(layer.key)) this.cachedMiB -= layer.diskMiB;
    else if (loading !== "cached") {
      const isLazy = loading === "on-demand";
      this.totals.layerMisses++;
      this.hasChanged = true;
      mountableAtMs = this.fetch(layer.sizeMiB * (isLazy ? metadataShare : 1), nowMs, isLazy);
      if (isLazy) readableAtMs = this.fetch(layer.sizeMiB * readShare, nowMs, false);
    }
    const mount = { layer, users: 0, mountableAtMs, readableAtMs };
    this.mounts.set(layer.key, mount);
    this.sharedMiB += layer.memoryMiB;
    return mount;
  }

  /** Storage, network and disk work at once, so the slowest decides. */
  private fetch(sizeMiB: number, nowMs: number, isUrgent: boolean): number {
    this.totals.fetchedMiB += sizeMiB;
    this.totals.diskWrittenMiB += sizeMiB;
    return Math.max(
      this.storage.serve(sizeMiB, nowMs, isUrgent),
      this.network.serve(sizeMiB, nowMs, isUrgent),
      this.disk.serve(sizeMiB, nowMs, isUrgent),
    );
  }
}
