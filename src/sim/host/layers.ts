/** One node's image layers: those in use, a bounded cache of the rest, and the time to load them. */
import { addRow, makeIntTable, removeRow, rowOf } from "../../core/support/int-table.ts";
import { Ring } from "../engine/ring.ts";
import type { Totals } from "../metrics/metrics.ts";
import type { Costs } from "../scenario/costs.ts";
import type { SimLayer } from "../workload/rollout.ts";
import { Link } from "./link.ts";
import type { Unpacker } from "./unpacker.ts";

// A report names no more layers than this: those that were mounted last.
const maxLayersListed = 1024;
const loaded = -1;
const [mountableField, readableField] = [0, 1];
const [usersField, stampField] = [1, 2];
const [keyField, sizeField] = [0, 1];

export class LayerStore {
  /** Page cache that the layers in use hold. */
  sharedMiB = 0;
  /** For the last `mount`: when it can start, and when all that it reads has arrived. */
  mountableAtMs = 0;
  readableAtMs = 0;
  readonly disk: Link;
  /** The stamp of a layer in use is its row in `loads`, and that of an unused one in `releases`. */
  private readonly table = makeIntTable(2);
  private readonly loads = new Ring(2);
  /** In order of release. A row is void once its layer has another stamp. */
  private readonly releases = new Ring(2, Int32Array);
  private cachedMiB = 0;
  private cachedCount = 0;
  private readonly costs: Costs["layers"];
  private readonly totals: Totals;
  private readonly storage: Link;
  private readonly network: Link;
  private readonly unpacker: Unpacker | null;
  /** Null unless the placement policy reads layers. */
  private readonly recent: Map<number, string> | null;
  private hasChanged = true;

  constructor(
    costs: Costs,
    storage: Link,
    totals: Totals,
    isListed: boolean,
    unpacker: Unpacker | null,
  ) {
    this.unpacker = unpacker;
    this.costs = costs.layers;
    this.totals = totals;
    this.storage = storage;
    this.network = new Link(costs.networkBandwidth);
    this.disk = new Link(costs.diskBandwidth);
    this.recent = isListed ? new Map() : null;
  }

  mount(layers: readonly SimLayer[], nowMs: number): void {
    const { loads } = this;
    while (loads.first < loads.end && loads.get(loads.first, readableField) <= nowMs) loads.first++;
    this.mountableAtMs = this.readableAtMs = nowMs;
    this.totals.layerMounts += layers.length;
    for (let at = 0; at < layers.length; at++) {
      const layer = layers[at]!;
      const load = this.use(layer, nowMs);
      if (load >= loads.first) {
        this.mountableAtMs = Math.max(this.mountableAtMs, loads.get(load, mountableField));
        this.readableAtMs = Math.max(this.readableAtMs, loads.get(load, readableField));
      }
      if (this.costs.loading !== "tar" || at === 0 || this.unpacker !== null) continue;
      // All but the base is unpacked anew for each sandbox.
      this.mountableAtMs = Math.max(this.mountableAtMs, this.write(layer.sizeMiB, nowMs));
    }
  }

  unmount(layers: readonly SimLayer[]): void {
    const { table } = this;
    for (let at = 0; at < layers.length; at++) {
      const layer = layers[at]!;
      const row = rowOf(table, layer.key);
      if (--table.rows[row + usersField]! > 0) continue;
      this.sharedMiB -= layer.memoryMiB;
      if (this.costs.loading === "cached") removeRow(table, row);
      else this.keep(row, layer);
    }
  }

  /** Null if nothing was loaded or evicted since the last call. */
  listIfChanged(): string[] | null {
    if (!this.hasChanged || this.recent === null) return null;
    this.hasChanged = false;
    for (const key of this.recent.keys()) {
      if (this.recent.size <= maxLayersListed) break;
      this.recent.delete(key);
    }
    return [...this.recent.values()];
  }

  /** Returns the layer's row in `loads`, which may be long past. */
  private use(layer: SimLayer, nowMs: number): number {
    const { table } = this;
    const row = rowOf(table, layer.key);
    if (this.recent !== null) {
      if (!this.recent.delete(layer.key)) this.hasChanged = true;
      this.recent.set(layer.key, layer.id);
    }
    if (table.rows[row + usersField]! > 0) {
      table.rows[row + usersField]!++;
      return table.rows[row + stampField]!;
    }
    this.sharedMiB += layer.memoryMiB;
    if (table.rows[row] !== 0) {
      this.cachedMiB -= layer.diskMiB;
      this.cachedCount--;
      this.setRow(row, 1, loaded);
      return loaded;
    }
    const load = this.costs.loading === "cached" ? loaded : this.load(layer, nowMs);
    this.setRow(addRow(table, layer.key), 1, load);
    return load;
  }

  private setRow(row: number, users: number, stamp: number): void {
    this.table.rows[row + usersField] = users;
    this.table.rows[row + stampField] = stamp;
  }

  private keep(row: number, layer: SimLayer): void {
    const { releases } = this;
    this.queueRelease(row, layer.key, layer.diskMiB);
    this.cachedMiB += layer.diskMiB;
    this.cachedCount++;
    while (this.cachedMiB > this.costs.cache) this.takeOldest(true);
    // Void rows would pile up in a cache that never fills. One full turn keeps the order.
    const rows = releases.end - releases.first;
    if (rows > 2 * this.cachedCount + 1024)
      for (let left = rows; left > 0; left--) this.takeOldest(false);
  }

  private queueRelease(row: number, key: number, sizeMiB: number): void {
    const release = this.releases.push();
    this.releases.set(release, keyField, key);
    this.releases.set(release, sizeField, sizeMiB);
    this.setRow(row, 0, release);
  }

  private takeOldest(evicts: boolean): void {
    const { table, releases } = this;
    const release = releases.first++;
    const key = releases.get(release, keyField);
    const sizeMiB = releases.get(release, sizeField);
    const row = rowOf(table, key);
    if (
      table.rows[row] === 0 ||
      table.rows[row + usersField]! > 0 ||
      table.rows[row + stampField]! !== release
    )
      return;
    if (!evicts) return this.queueRelease(row, key, sizeMiB);
    removeRow(table, row);
    this.cachedMiB -= sizeMiB;
    this.cachedCount--;
    if (this.recent?.delete(key) === true) this.hasChanged = true;
  }

  private load(layer: SimLayer, nowMs: number): number {
    this.totals.layerMisses++;
    if (this.unpacker !== null) {
      // The unpacker holds back the starts that need the layer.
      this.unpacker.pull(layer);
      return loaded;
    }
    const { sizeMiB } = layer;
    const { loading, metadataShare, readShare } = this.costs;
    const isLazy = loading === "on-demand";
    const load = this.loads.push();
    const mountableAtMs = this.fetch(sizeMiB * (isLazy ? metadataShare : 1), nowMs, isLazy);
    const readableAtMs = isLazy ? this.fetch(sizeMiB * readShare, nowMs, false) : mountableAtMs;
    this.loads.set(load, mountableField, mountableAtMs);
    this.loads.set(load, readableField, readableAtMs);
    return load;
  }

  /** Storage, network and disk work at once, so the slowest decides. */
  fetch(sizeMiB: number, nowMs: number, isUrgent = false): number {
    this.totals.fetchedMiB += sizeMiB;
    return Math.max(
      this.storage.serve(sizeMiB, nowMs, isUrgent),
      this.network.serve(sizeMiB, nowMs, isUrgent),
      this.write(sizeMiB, nowMs, isUrgent),
    );
  }

  write(sizeMiB: number, nowMs: number, isUrgent = false): number {
    this.totals.diskWrittenMiB += sizeMiB;
    return this.disk.serve(sizeMiB, nowMs, isUrgent);
  }
}
