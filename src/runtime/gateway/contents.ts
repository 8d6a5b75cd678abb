/** What the layer store holds, who may use it, and when it was last asked for. */
import type { Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { DiskInfo, LayerInfo, StackLayer, VolumeInfo } from "../../sdk/api/images.ts";
import { addDisk } from "../layers/disks.ts";
import type { Conversions } from "../layers/erofs/stack.ts";
import type { Stores } from "../layers/types.ts";
import { problem } from "../problem.ts";
import { ignore } from "../promises.ts";
import { repeat } from "../time.ts";
import { type Kind, Removals } from "./layers/removals.ts";
import type { Store } from "./tables.ts";

const kinds: readonly Kind[] = ["layers", "volumes"];
const digestsPerRead = 5000;
/** No project has this name. */
const nobody = "";

export class Contents {
  readonly stores: Stores;
  private readonly sql: Store;
  private readonly removals: Removals;
  private readonly graceMs: number;

  /** Collection spares what was asked for within `graceMs`. */
  constructor(sql: Store, stores: Stores, graceMs: number) {
    this.sql = sql;
    this.stores = stores;
    this.removals = new Removals(sql);
    this.graceMs = graceMs;
  }

  addLayer(project: string, upload: Readable): Promise<LayerInfo> {
    return this.adoptLayer(project, () => this.stores.tars.add(upload));
  }

  /** `store` puts a tar in the store. */
  async adoptLayer(project: string, store: () => Promise<LayerInfo>): Promise<LayerInfo> {
    const layer = await store();
    await this.secure("layers", layer.digest);
    await this.saveLayer(project, layer);
    return layer;
  }

  /** Asking keeps the layer for a while, as an import that asks is about to use it. */
  findLayer(project: string, digest: string): Promise<LayerInfo | undefined> {
    return this.sql
      .updateTable("layers")
      .set({ used_at_ms: Date.now() })
      .where("project", "=", project)
      .where("digest", "=", digest)
      .returning(["digest", "bytes"])
      .executeTakeFirst();
  }

  async addDisk(project: string, upload: Readable): Promise<DiskInfo> {
    const disk = await addDisk(upload, this.stores);
    await this.secure("volumes", disk.digest);
    await this.saveVolume(`${project} ${disk.digest}`, disk);
    return disk;
  }

  findDisk(project: string, digest: string): Promise<DiskInfo | undefined> {
    return this.findVolume(`${project} ${digest}`);
  }

  /**
   * Lets `convert` reuse the EROFS layers of earlier images. However long it takes, `sources` and the
   * volumes that it has found or made are kept, and then for a while more.
   */
  async converting(
    sources: readonly string[],
    convert: (conversions: Conversions) => Promise<StackLayer[]>,
  ): Promise<StackLayer[]> {
    const held = [...sources];
    const stop = repeat(this.graceMs / 4, () => this.touch(held).then(ignore), ignore);
    const stack = await convert({
      find: async (key) => {
        const volume = await this.findVolume(key);
        if (volume !== undefined) held.push(volume.digest);
        return volume;
      },
      save: async (key, volume) => {
        held.push(volume.digest);
        await this.secure("volumes", volume.digest);
        await this.saveVolume(key, volume);
      },
    }).finally(stop);
    // This gateway may have been cut off from the database for long.
    const [gone] = await this.touch([...sources, ...stack.map(({ digest }) => digest)]);
    if (gone !== undefined) throw problem("unavailable", `${gone} was collected meanwhile`);
    return stack;
  }

  /** For a damaged one, so that the next import or conversion writes it anew. */
  async forget(kind: Kind, digest: string): Promise<void> {
    await this.sql.deleteFrom(kind).where("digest", "=", digest).execute();
    await this.saveForNobody(kind, digest);
  }

  /** Keeps these for a while, whoever else needs them. Gives those that it has no row of. */
  async touch(digests: readonly string[]): Promise<string[]> {
    const unknown = new Set(digests);
    // One a statement: two gateways that locked several rows in different orders could deadlock.
    for (const digest of unknown) {
      for (const kind of kinds) {
        const rows = this.sql.updateTable(kind).where("digest", "=", digest);
        const touched = await rows.set({ used_at_ms: Date.now() }).executeTakeFirstOrThrow();
        if (touched.numUpdatedRows > 0n && unknown.delete(digest)) break;
      }
    }
    return [...unknown];
  }

  /** What nobody has asked for since that time, by digest. */
  async findUnused(beforeMs: number): Promise<Map<string, Kind>> {
    const unused = new Map((await this.removals.lapsed()).map((it) => [it.digest, it.kind]));
    for (const kind of kinds) {
      for (let last: string | undefined = ""; last !== undefined; await nextTurn()) {
        const page: { digest: string }[] = await this.sql
          .selectFrom(kind)
          .select("digest")
          .where("digest", ">", last)
          .groupBy("digest")
          .having((it) => it.fn.max("used_at_ms"), "<", beforeMs)
          .orderBy("digest")
          .limit(digestsPerRead)
          .execute();
        for (const { digest } of page) unused.set(digest, kind);
        last = page[digestsPerRead - 1]?.digest;
      }
    }
    return unused;
  }

  /** Unless it has been asked for since that time. */
  remove(kind: Kind, digest: string, beforeMs: number): Promise<void> {
    const isUnused = async (): Promise<boolean> => {
      const rows = this.sql.deleteFrom(kind).where("digest", "=", digest);
      await rows.where("used_at_ms", "<", beforeMs).execute();
      const users = this.sql.selectFrom(kind).select("digest").where("digest", "=", digest);
      return (await users.executeTakeFirst()) === undefined;
    };
    return this.removals.run({ kind, digest }, isUnused, () => this.storeOf(kind).remove(digest));
  }

  private storeOf(kind: Kind): Stores["tars" | "volumes"] {
    return kind === "layers" ? this.stores.tars : this.stores.volumes;
  }

  /** A digest is known only once its object is published, which may be just as that is removed. */
  private async secure(kind: Kind, digest: string): Promise<void> {
    await this.saveForNobody(kind, digest);
    if ((await this.removals.isUnderWay(digest)) || !(await this.storeOf(kind).has(digest))) {
      throw problem("unavailable", `an old copy of ${digest} was being removed`);
    }
  }

  /** A row that no request can find, by which collection still knows of the object. */
  private saveForNobody(kind: Kind, digest: string): Promise<void> {
    const empty = { digest, bytes: 0 };
    if (kind === "layers") return this.saveLayer(nobody, empty);
    return this.saveVolume(`${nobody} ${digest}`, empty);
  }

  private async findVolume<Info extends VolumeInfo>(key: string): Promise<Info | undefined> {
    const row = await this.sql
      .updateTable("volumes")
      .set({ used_at_ms: Date.now() })
      .where("key", "=", key)
      .returning("info")
      .executeTakeFirst();
    return row && (JSON.parse(row.info) as Info);
  }

  private async saveLayer(project: string, layer: LayerInfo): Promise<void> {
    const used = { used_at_ms: Date.now() };
    await this.sql
      .insertInto("layers")
      .values({ project, ...layer, ...used })
      .onConflict((it) => it.columns(["project", "digest"]).doUpdateSet(used))
      .execute();
  }

  private async saveVolume(key: string, volume: VolumeInfo): Promise<void> {
    const row = { digest: volume.digest, info: JSON.stringify(volume), used_at_ms: Date.now() };
    await this.sql
      .insertInto("volumes")
      .values({ key, ...row })
      .onConflict((it) => it.column("key").doUpdateSet(row))
      .execute();
  }
}
