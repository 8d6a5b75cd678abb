/** Each project's images, and the layers that they are made of. */
import type { Readable } from "node:stream";
import type { ImageInfo, ImageRequest, LayerInfo } from "../../sdk/api/images.ts";
import type { LayerStore } from "../images/types.ts";
import { fieldProblem, type ProblemError, quoted } from "../problem.ts";
import { ignore } from "../promises.ts";
import type { Edges } from "./edges.ts";
import type { Store, Tables } from "./tables.ts";

// An import uploads its layers before it names the image, and may be slow.
const unusedLayerGraceMs = 60 * 60_000;

type Definition = Pick<ImageInfo, "layers" | "env" | "user" | "cwd">;

function infoOf({ project, name, definition, created_at_ms }: Tables["images"]): ImageInfo {
  return { name, project, ...(JSON.parse(definition) as Definition), createdAtMs: created_at_ms };
}

export class Catalogue {
  private readonly sql: Store;
  private readonly layers: LayerStore;
  private uploads = 0;
  private collecting: Promise<unknown> = Promise.resolve();

  constructor(sql: Store, layers: LayerStore) {
    this.sql = sql;
    this.layers = layers;
  }

  async addLayer(project: string, upload: Readable): Promise<LayerInfo> {
    this.uploads++;
    try {
      await this.collecting;
      const layer = await this.layers.add(upload);
      const used = { used_at_ms: Date.now() };
      await this.sql
        .insertInto("layers")
        .values({ project, ...layer, ...used })
        .onConflict((it) => it.columns(["project", "digest"]).doUpdateSet(used))
        .execute();
      return layer;
    } finally {
      this.uploads--;
    }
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

  async put(project: string, name: string, request: ImageRequest): Promise<ImageInfo> {
    const layers: LayerInfo[] = [];
    for (const digest of request.layers) {
      const layer = await this.findLayer(project, digest);
      if (layer === undefined)
        throw fieldProblem(`layers[${layers.length}]`, `${digest} has not been uploaded`);
      layers.push(layer);
    }
    const { env = {}, user = null, cwd = null } = request;
    const definition: Definition = { layers, env, user, cwd };
    const changing = { definition: JSON.stringify(definition), created_at_ms: Date.now() };
    await this.sql
      .insertInto("images")
      .values({ project, name, ...changing })
      .onConflict((it) => it.columns(["project", "name"]).doUpdateSet(changing))
      .execute();
    return infoOf({ project, name, ...changing });
  }

  async find(project: string, name: string): Promise<ImageInfo | undefined> {
    const own = this.sql.selectFrom("images").selectAll().where("project", "=", project);
    const row = await own.where("name", "=", name).executeTakeFirst();
    return row && infoOf(row);
  }

  async list(project: string): Promise<ImageInfo[]> {
    const own = this.sql.selectFrom("images").selectAll().where("project", "=", project);
    return (await own.orderBy("name").execute()).map(infoOf);
  }

  /** Sandboxes that run on it are not disturbed. */
  async remove(project: string, name: string): Promise<void> {
    const own = this.sql.deleteFrom("images").where("project", "=", project);
    const { numDeletedRows } = await own.where("name", "=", name).executeTakeFirstOrThrow();
    if (numDeletedRows === 0n) throw noSuchImage(name);
  }

  /** Removes the layers that no image, no edge and no recent import needs. */
  async collect(edges: Edges): Promise<void> {
    const rows = await this.sql.selectFrom("images").selectAll().execute();
    const images = rows.map((row) => infoOf(row).layers);
    const onEdges = await edges.askAll((link) => link.ask("keepImages", { images }));
    const needed = new Set([...images.flat().map(({ digest }) => digest), ...onEdges.flat()]);
    // An upload may publish the very file that is about to be removed.
    if (this.uploads > 0) return;
    const removing = this.removeAllBut(needed);
    this.collecting = removing.catch(ignore);
    await removing;
  }

  private async removeAllBut(needed: ReadonlySet<string>): Promise<void> {
    const beforeMs = Date.now() - unusedLayerGraceMs;
    const old = this.sql
      .selectFrom("layers")
      .select("digest")
      .distinct()
      .where("used_at_ms", "<", beforeMs);
    for (const { digest } of await old.execute()) {
      if (needed.has(digest)) continue;
      await this.sql
        .deleteFrom("layers")
        .where("digest", "=", digest)
        .where("used_at_ms", "<", beforeMs)
        .execute();
      const owners = this.sql.selectFrom("layers").select("project").where("digest", "=", digest);
      if ((await owners.executeTakeFirst()) === undefined) await this.layers.remove(digest);
    }
  }
}

export function noSuchImage(name: string): ProblemError {
  return fieldProblem(
    "image",
    `there is no image ${quoted(name)}; add it with dsec image import`,
    "not-found",
  );
}
