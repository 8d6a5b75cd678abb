import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { type FileHandle, open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { decompress } from "../../archive/decompress.ts";
import { refuse } from "../../archive/errors.ts";
import { whiteoutOf } from "../../archive/names.ts";
import { readTar } from "../../archive/read.ts";
import type { LayerInfo } from "../../sdk/api/images.ts";
import { limits } from "../../sdk/api/limits.ts";
import { openLayout, syncFolder } from "./disk.ts";
import type { LayerStore } from "./types.ts";

interface LayerLimits {
  readonly layerBytes: number;
  readonly archiveEntries: number;
}

/** Leaves the upload open on a refusal, so that the caller can still answer on its connection. */
async function* received(upload: Readable, maxBytes: number): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of upload.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    // Counted before decompression too, since endless input can decompress to nothing.
    bytes += chunk.length;
    if (bytes > maxBytes) refuse(`the upload is larger than the limit of ${maxBytes} bytes`);
    yield chunk;
  }
}

async function save(upload: Readable, file: FileHandle, bounds: LayerLimits): Promise<LayerInfo> {
  const hash = createHash("sha256");
  let bytes = 0;
  async function* saved(): AsyncGenerator<Buffer> {
    for await (const chunk of decompress(received(upload, bounds.layerBytes))) {
      yield chunk;
      hash.update(chunk);
      bytes += chunk.length;
      await file.appendFile(chunk);
    }
  }
  const tarLimits = { maxBytes: bounds.layerBytes, maxEntries: bounds.archiveEntries };
  // A bad whiteout is refused now, and not when a sandbox first needs the image.
  for await (const entry of readTar(saved(), tarLimits)) whiteoutOf(entry.parts);
  await file.sync();
  return { digest: `sha256:${hash.digest("hex")}`, bytes };
}

async function* verified(path: string, digest: string): AsyncGenerator<Buffer> {
  const hash = createHash("sha256");
  const file: AsyncIterable<Buffer> = createReadStream(path, { highWaterMark: 256 * 1024 });
  for await (const chunk of file) {
    hash.update(chunk);
    yield chunk;
  }
  if (`sha256:${hash.digest("hex")}` !== digest) {
    throw new Error(`layer ${digest} is damaged: ${path} does not match its digest`);
  }
}

/** Keeps each layer as `folder/v1/sha256/HEX.tar`. One process at a time may have it open. */
export async function openLayerStore(
  folder: string,
  bounds: LayerLimits = limits,
): Promise<LayerStore> {
  const { published, drafts } = await openLayout(folder, "sha256");
  const pathOf = (digest: string): string => {
    const hex = /^sha256:([0-9a-f]{64})$/.exec(digest)?.[1];
    return join(published, `${hex ?? refuse(`${JSON.stringify(digest)} is not a digest`)}.tar`);
  };
  return {
    async add(upload) {
      // An abort while nobody reads must not be an unhandled error.
      upload.on("error", () => {});
      const draft = join(drafts, randomUUID());
      try {
        const file = await open(draft, "wx", 0o600);
        const layer = await save(upload, file, bounds).finally(() => file.close());
        // Over any earlier copy, so that uploading a layer again mends it.
        await rename(draft, pathOf(layer.digest));
        await syncFolder(published);
        return layer;
      } finally {
        await rm(draft, { force: true });
      }
    },
    read: (digest) => Readable.from(verified(pathOf(digest), digest), { objectMode: false }),
    remove: async (digest) => rm(pathOf(digest), { force: true }),
  };
}
