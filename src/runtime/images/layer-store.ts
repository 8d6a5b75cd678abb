import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { decompress } from "../../archive/decompress.ts";
import { refuse } from "../../archive/errors.ts";
import { whiteoutOf } from "../../archive/names.ts";
import { readTar } from "../../archive/read.ts";
import type { LayerInfo } from "../../sdk/api/images.ts";
import { limits } from "../../sdk/api/limits.ts";
import {
  damaged,
  hexOf,
  layoutVersion,
  type ObjectStore,
  type WriteAt,
} from "../layers/store/objects.ts";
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

async function save(upload: Readable, write: WriteAt, bounds: LayerLimits): Promise<LayerInfo> {
  const hash = createHash("sha256");
  let bytes = 0;
  async function* saved(): AsyncGenerator<Buffer> {
    for await (const chunk of decompress(received(upload, bounds.layerBytes))) {
      yield chunk;
      hash.update(chunk);
      await write(chunk, bytes);
      bytes += chunk.length;
    }
  }
  const tarLimits = { maxBytes: bounds.layerBytes, maxEntries: bounds.archiveEntries };
  // A bad whiteout is refused now, and not when a sandbox first needs the image.
  for await (const entry of readTar(saved(), tarLimits)) whiteoutOf(entry.parts);
  return { digest: `sha256:${hash.digest("hex")}`, bytes };
}

async function* verified(
  objects: ObjectStore,
  key: string,
  digest: string,
): AsyncGenerator<Buffer> {
  const hash = createHash("sha256");
  for await (const chunk of objects.stream(key)) {
    hash.update(chunk);
    yield chunk;
  }
  if (`sha256:${hash.digest("hex")}` !== digest) {
    throw damaged(`layer ${digest}`, `${objects.placeOf(key)} does not match its digest`);
  }
}

function keyOf(digest: string): string {
  const hex = hexOf(digest) ?? refuse(`${JSON.stringify(digest)} is not a digest`);
  return `${layoutVersion}/sha256/${hex}.tar`;
}

export function tarStore(objects: ObjectStore, bounds: LayerLimits = limits): LayerStore {
  return {
    add(upload) {
      // An abort while nobody reads must not be an unhandled error.
      upload.on("error", () => {});
      return objects.put(
        (write) => save(upload, write, bounds),
        ({ digest }) => keyOf(digest),
      );
    },
    read: (digest) =>
      Readable.from(verified(objects, keyOf(digest), digest), { objectMode: false }),
    has: async (digest) => objects.has(keyOf(digest)),
    remove: async (digest) => objects.remove(keyOf(digest)),
  };
}
