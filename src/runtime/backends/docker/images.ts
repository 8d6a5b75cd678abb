/** The Engine's own images, and imported layers loaded into it. */
import type { ImageInspectInfo } from "dockerode";
import { createHash } from "node:crypto";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { pack, type Pack } from "tar-stream";
import type { LayerInfo } from "../../../sdk/api/images.ts";
import type { LayerStore } from "../../images/types.ts";
import type { EngineImage, Root } from "../driver.ts";
import { dial, type Engine, nullIfAbsent, statusOf } from "./engine.ts";

export const repository = "dsec-layers";
/** The Engine is silent while it unpacks a layer, and some are very large. */
export const loadPatience = 10;
/** No part is empty or starts with a dot, and nothing needs escaping, so it stays in its path. */
const safeName = /^\w[\w.:@-]*(\/\w[\w.:@-]*)*$/;

export function inspectImage(engine: Engine, name: string): Promise<ImageInspectInfo | null> {
  return engine
    .call((abortSignal) =>
      dial<ImageInspectInfo>(engine.api, { path: `/images/${name}/json`, abortSignal }),
    )
    .catch(nullIfAbsent);
}

export async function findImage(engine: Engine, name: string): Promise<EngineImage | null> {
  if (name.length > 512 || !safeName.test(name)) return null;
  // The Engine would take a name such as "cafe" for the start of any image's id.
  const reference = /^[0-9a-f]{1,11}$/.test(name) ? `${name}:latest` : name;
  const image = await inspectImage(engine, reference).catch((error: unknown) => {
    if (statusOf(error) === 400) return null;
    throw error;
  });
  if (image === null) return null;
  // Imported layers belong to a project, and are reached only through its images.
  const tags = image.RepoTags ?? [];
  if (tags.length > 0 && tags.every((tag) => tag.startsWith(`${repository}:`))) return null;
  const config = image.Config as Partial<ImageInspectInfo["Config"]> | null;
  const pairs = (config?.Env ?? []).flatMap((entry): [string, string][] => {
    const at = entry.indexOf("=");
    return at > 0 ? [[entry.slice(0, at), entry.slice(at + 1)]] : [];
  });
  return {
    id: image.Id,
    env: Object.fromEntries(pairs),
    user: config?.User || null,
    cwd: config?.WorkingDir || null,
  };
}

/** As `docker save` writes it. The manifest is last, so a broken stream loads nothing. */
async function writeArchive(
  archive: Pack,
  store: LayerStore,
  layers: readonly LayerInfo[],
  tag: string,
): Promise<void> {
  const fileOf = ({ digest }: LayerInfo): string => `${digest.replace(":", "-")}.tar`;
  for (const layer of new Map(layers.map((it) => [it.digest, it])).values()) {
    const source = store.read(layer.digest);
    await pipeline(source, archive.entry({ name: fileOf(layer), size: layer.bytes }));
  }
  const config = {
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    os: "linux",
    // So that no two names share an image, and the removal of one cannot cut across another's load.
    comment: tag,
    config: {},
    rootfs: { type: "layers", diff_ids: layers.map(({ digest }) => digest) },
  };
  archive.entry({ name: "config.json" }, JSON.stringify(config));
  const manifest = [{ Config: "config.json", RepoTags: [tag], Layers: layers.map(fileOf) }];
  archive.entry({ name: "manifest.json" }, JSON.stringify(manifest));
  archive.finalize();
}

function load(
  engine: Engine,
  store: LayerStore,
  layers: readonly LayerInfo[],
  tag: string,
): Promise<void> {
  const archive = pack();
  const send = async (abortSignal: AbortSignal, progress: () => void): Promise<void> => {
    const answer = await dial<Readable>(engine.api, {
      method: "POST",
      path: "/images/load?",
      options: { quiet: false },
      file: Readable.from(reporting(archive, progress), { objectMode: false }),
      isStream: true,
      abortSignal,
    });
    // The status is 200 even when the load fails.
    for await (const line of createInterface({ input: answer })) {
      progress();
      const { errorDetail } = JSON.parse(line || "{}") as { errorDetail?: { message?: string } };
      if (errorDetail)
        throw new Error(`the Engine could not load the image: ${errorDetail.message}`);
    }
  };
  return Promise.all([
    writeArchive(archive, store, layers, tag),
    engine.call(send, loadPatience * engine.timeoutMs),
  ]).then(
    () => {},
    (error: Error) => {
      archive.destroy(error);
      throw error;
    },
  );
}

async function* reporting(chunks: Pack, progress: () => void): AsyncGenerator<unknown> {
  for await (const chunk of chunks) {
    progress();
    yield chunk;
  }
}

/** Asks the Engine every time, because anyone may prune its images. */
export function imageResolver(
  engine: Engine,
  store: LayerStore,
): (root: Root, ownName?: string) => Promise<ImageInspectInfo> {
  const pending = new Map<string, Promise<ImageInspectInfo>>();
  const resolve = async (name: string, root: Root): Promise<ImageInspectInfo> => {
    let image = safeName.test(name) ? await inspectImage(engine, name) : null;
    if (image === null && "layers" in root) {
      await load(engine, store, root.layers, name);
      image = await inspectImage(engine, name);
    }
    if (image === null) throw new Error(`the Docker Engine has no image ${name}`);
    return image;
  };
  return (root, ownName) => {
    if ("disk" in root) return Promise.reject(new Error("a container cannot boot a disk"));
    const name = "layers" in root ? (ownName ?? tagOf(root.layers)) : root.engineImage;
    const image = pending.get(name) ?? resolve(name, root).finally(() => pending.delete(name));
    pending.set(name, image);
    return image;
  };
}

function tagOf(layers: readonly LayerInfo[]): string {
  const digests = layers.map(({ digest }) => digest).join(" ");
  return `${repository}:${createHash("sha256").update(digests).digest("hex")}`;
}
