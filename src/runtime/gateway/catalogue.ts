/** Each project's images. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { InputError } from "../../core/errors.ts";
import type * as Api from "../../sdk/api/images.ts";
import { buildStack } from "../layers/erofs/stack.ts";
import type { LayerSettings } from "../layers/settings.ts";
import { isSoundTar, isSoundVolume } from "../layers/soundness.ts";
import { StoreFault } from "../layers/types.ts";
import { fieldProblem, problem, type ProblemError, quoted } from "../problem.ts";
import { compiledOnce } from "../store/compiled.ts";
import { checkSameCreate } from "./bindings.ts";
import type { Contents } from "./contents.ts";
import type { TemplateFacts } from "./e2b/templates.ts";
import type { Store, Tables } from "./tables.ts";

/** As it is stored. It has no `stack` if it is a disk, or was made with `layers.onDemand` off. */
export interface Definition extends Pick<Api.ImageInfo, "layers" | "env" | "user" | "cwd"> {
  readonly stack?: readonly Api.StackLayer[] | undefined;
  readonly disk?: Api.DiskInfo;
  readonly expiresAtMs?: number | undefined;
  /** The request that took it, if it is a snapshot. */
  readonly takenBy?: { readonly key: string; readonly fingerprint: string } | undefined;
  readonly template?: TemplateFacts;
}

export interface NamedDefinition {
  readonly name: string;
  readonly createdAtMs: number;
  readonly definition: Definition;
}

type Row = Tables["images"];

const imagesPerRead = 1000;

const definitionOf = (row: Row): Definition => JSON.parse(row.definition) as Definition;

function namedOf(row: Row): NamedDefinition {
  return { name: row.name, createdAtMs: row.created_at_ms, definition: definitionOf(row) };
}

function infoOf(row: Row): Api.ImageInfo {
  const { layers, stack = [], disk = null, env, user, cwd, expiresAtMs } = definitionOf(row);
  const { name, project, created_at_ms: createdAtMs } = row;
  return { name, project, layers, stack, disk, env, user, cwd, createdAtMs, expiresAtMs };
}

export function digestsOf({ layers, stack = [], disk }: Definition): string[] {
  return [...layers, ...stack, ...(disk ? [disk] : [])].map(({ digest }) => digest);
}

function lossOf(digests: readonly string[]): ProblemError {
  return problem("internal", `the store has lost ${digests.join(", ")}; import the image again`);
}

export class Catalogue {
  private readonly sql: Store;
  private readonly contents: Contents;
  private readonly settings: LayerSettings;
  private readonly readRow = compiledOnce((sql: Store, it: Pick<Row, "project" | "name">) =>
    sql
      .selectFrom("images")
      .selectAll()
      .where("project", "=", it.project)
      .where("name", "=", it.name),
  );

  constructor(sql: Store, contents: Contents, settings: LayerSettings) {
    this.sql = sql;
    this.contents = contents;
    this.settings = settings;
  }

  async put(project: string, name: string, request: Api.ImageRequest): Promise<Api.ImageInfo> {
    const { env = {}, user = null, cwd = null } = request;
    if ((request.layers === undefined) === (request.disk === undefined)) {
      throw fieldProblem("layers", "give either layers or a disk");
    }
    const layers: Api.LayerInfo[] = [];
    for (const digest of request.layers ?? []) {
      const layer = await this.contents.findLayer(project, digest);
      if (layer === undefined)
        throw fieldProblem(`layers[${layers.length}]`, `${digest} has not been uploaded`);
      layers.push(layer);
    }
    if (request.disk === undefined) {
      const stack = await this.convert(layers);
      return this.save(project, name, { layers, stack, env, user, cwd });
    }
    const disk = await this.contents.findDisk(project, request.disk);
    if (disk === undefined) throw fieldProblem("disk", `${request.disk} has not been uploaded`);
    return this.save(project, name, { layers, disk, env, user, cwd });
  }

  /** `kept` is the stack of the lowest tars. Undefined where nodes unpack tars instead. */
  async convert(
    layers: readonly Api.LayerInfo[],
    kept: readonly Api.StackLayer[] = [],
    damaged: readonly string[] = [],
  ): Promise<Api.StackLayer[] | undefined> {
    const { contents } = this;
    const digests = [...layers, ...kept].map(({ digest }) => digest);
    await contents.touch(digests);
    if (this.settings.onDemand === false) return undefined;
    const request = { layers, kept, damaged, mergeBelowBytes: this.settings.mergeBelow * 2 ** 20 };
    try {
      return await contents.converting(digests, (it) => buildStack(request, contents.stores, it));
    } catch (error) {
      // Or else the next import would skip them as known, and fail in the same way.
      const isLoss = error instanceof StoreFault && error.kind !== "unreachable";
      const lost = isLoss ? await this.checkTars(layers) : [];
      throw lost.length > 0 ? lossOf(lost) : error;
    }
  }

  /**
   * The one step that makes an image appear, or replaces it. A snapshot that its request has made
   * already, through another gateway, stays and is the answer.
   */
  async save(project: string, name: string, definition: Definition): Promise<Api.ImageInfo> {
    const { takenBy } = definition;
    const earlier = await this.findRow(project, name);
    if (earlier !== undefined) {
      const other = definitionOf(earlier);
      if (takenBy !== undefined && other.takenBy?.key === takenBy.key) {
        checkSameCreate({ project, ...takenBy }, other.takenBy.fingerprint);
        return infoOf(earlier);
      }
      // A create that has just looked it up is on no edge yet.
      await this.contents.touch(digestsOf(other));
    }
    const changing = { definition: JSON.stringify(definition), created_at_ms: Date.now() };
    const saved = await this.sql
      .insertInto("images")
      .values({ project, name, ...changing })
      .onConflict((it) =>
        it
          .columns(["project", "name"])
          .doUpdateSet(changing)
          .where("images.definition", "=", earlier?.definition ?? ""),
      )
      .returningAll()
      .executeTakeFirst();
    return saved === undefined ? this.save(project, name, definition) : infoOf(saved);
  }

  async find(project: string, name: string): Promise<Api.ImageInfo | undefined> {
    const row = await this.findRow(project, name);
    return row && infoOf(row);
  }

  /** An image that has only its tars is converted now. If those allow no EROFS, nodes unpack them. */
  async findToRun(project: string, name: string): Promise<Api.ImageInfo | undefined> {
    const row = await this.findRow(project, name);
    if (row === undefined) return undefined;
    // Nodes take a stack in a sandbox's root to mean that it reads those volumes.
    if (this.settings.onDemand === false) return { ...infoOf(row), stack: [] };
    const { layers, stack, disk } = definitionOf(row);
    if (stack !== undefined || disk !== undefined) return infoOf(row);
    const made = await this.convert(layers).catch((error: unknown) => {
      if (error instanceof InputError) return [];
      throw error;
    });
    return infoOf(await this.restack(row, made));
  }

  async findDefinition(project: string, name: string): Promise<NamedDefinition | undefined> {
    const row = await this.findRow(project, name);
    return row && namedOf(row);
  }

  async listDefinitions(project: string, prefix = ""): Promise<NamedDefinition[]> {
    const rows = await this.sql
      .selectFrom("images")
      .selectAll()
      .where("project", "=", project)
      .where((it) => it(it.fn("substr", ["name", it.lit(1), it.lit(prefix.length)]), "=", prefix))
      .orderBy("name")
      .execute();
    return rows.map(namedOf);
  }

  async findSnapshot(
    project: string,
    name: string,
  ): Promise<{ image: Api.ImageInfo; takenBy: Definition["takenBy"] } | undefined> {
    const row = await this.findRow(project, name);
    return row && { image: infoOf(row), takenBy: definitionOf(row).takenBy };
  }

  async list(project: string): Promise<Api.ImageInfo[]> {
    const own = this.sql.selectFrom("images").selectAll().where("project", "=", project);
    return (await own.orderBy("name").execute()).map(infoOf);
  }

  /** Sandboxes that run on it are not disturbed. */
  async remove(project: string, name: string): Promise<void> {
    await this.letGo(project, name);
    const own = this.sql.deleteFrom("images").where("project", "=", project);
    const { numDeletedRows } = await own.where("name", "=", name).executeTakeFirstOrThrow();
    if (numDeletedRows === 0n) throw noSuchImage(name);
  }

  async check(project: string, name: string): Promise<Api.ImageCheck> {
    const row = await this.findRow(project, name);
    if (row === undefined) throw noSuchImage(name);
    const { layers, stack = [], disk } = definitionOf(row);
    const { contents } = this;
    const lost = await this.checkTars(layers);
    const mended: string[] = [];
    for (const volume of disk === undefined ? stack : [disk]) {
      if (await isSoundVolume(contents.stores.volumes, volume)) continue;
      await contents.forget("volumes", volume.digest);
      (disk === undefined ? mended : lost).push(volume.digest);
    }
    if (lost.length > 0) throw lossOf(lost);
    if (mended.length > 0) await this.restack(row, await this.convert(layers, stack, mended));
    return { mended };
  }

  /** Gives every image of every project, and removes those that have expired. */
  async *review(): AsyncGenerator<Definition> {
    const all = this.sql.selectFrom("images").selectAll().orderBy("project").orderBy("name");
    for (let last = ["", ""]; ; await nextTurn()) {
      const rows = await all
        .where((it) => it(it.refTuple("project", "name"), ">", it.tuple(last[0]!, last[1]!)))
        .limit(imagesPerRead)
        .execute();
      for (const row of rows) {
        const definition = definitionOf(row);
        if ((definition.expiresAtMs ?? Infinity) <= Date.now()) await this.removeExpired(row);
        yield definition;
        last = [row.project, row.name];
      }
      if (rows.length < imagesPerRead) return;
    }
  }

  /** Gives the digests of those that are damaged or missing, which must be uploaded again. */
  private async checkTars(layers: readonly Api.LayerInfo[]): Promise<string[]> {
    const lost: string[] = [];
    for (const { digest } of layers) {
      if (await isSoundTar(this.contents.stores.tars, digest)) continue;
      await this.contents.forget("layers", digest);
      lost.push(digest);
    }
    return lost;
  }

  private async findRow(project: string, name: string): Promise<Row | undefined> {
    return (await this.readRow(this.sql, { project, name })).rows[0];
  }

  /** A create that has just looked the image up is on no edge yet. */
  private async letGo(project: string, name: string): Promise<void> {
    const row = await this.findRow(project, name);
    if (row !== undefined) await this.contents.touch(digestsOf(definitionOf(row)));
  }

  private async removeExpired(row: Row): Promise<void> {
    await this.contents.touch(digestsOf(definitionOf(row)));
    await this.sql
      .deleteFrom("images")
      .where("project", "=", row.project)
      .where("name", "=", row.name)
      .where("definition", "=", row.definition)
      .execute();
  }

  /** An image that has been replaced meanwhile is left alone. */
  private async restack(row: Row, stack: Definition["stack"]): Promise<Row> {
    const definition = JSON.stringify({ ...definitionOf(row), stack });
    await this.sql
      .updateTable("images")
      .set({ definition })
      .where("project", "=", row.project)
      .where("name", "=", row.name)
      .where("definition", "=", row.definition)
      .execute();
    return { ...row, definition };
  }
}

export function noSuchImage(name: string, field = "image"): ProblemError {
  return fieldProblem(
    field,
    `there is no image ${quoted(name)}; add it with dsec image import`,
    "not-found",
  );
}
