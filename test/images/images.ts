/** Images in the OCI format, made to order. */
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { decompress } from "../../src/archive/decompress.ts";
import { openImageSource } from "../../src/sdk/images/source.ts";
import { digestOf, file, tarOf, temporaryFolder } from "./tars.ts";

export const architecture = process.arch === "x64" ? "amd64" : process.arch;

export const ociTypes = {
  index: "application/vnd.oci.image.index.v1+json",
  manifest: "application/vnd.oci.image.manifest.v1+json",
  config: "application/vnd.oci.image.config.v1+json",
  layer: "application/vnd.oci.image.layer.v1.tar+gzip",
};
export const dockerTypes = {
  index: "application/vnd.docker.distribution.manifest.list.v2+json",
  manifest: "application/vnd.docker.distribution.manifest.v2+json",
  config: "application/vnd.docker.container.image.v1+json",
  layer: "application/vnd.docker.image.rootfs.diff.tar.gzip",
};

export const json = (value) => Buffer.from(JSON.stringify(value));

export class Blobs {
  /** By digest, each after those that it refers to. */
  all = new Map();

  constructor(types = ociTypes) {
    this.types = types;
  }

  add(kind, bytes) {
    const descriptor = { mediaType: this.types[kind], digest: digestOf(bytes), size: bytes.length };
    this.all.set(descriptor.digest, { ...descriptor, kind, bytes });
    return descriptor;
  }

  index(manifests) {
    return this.add("index", json({ schemaVersion: 2, mediaType: this.types.index, manifests }));
  }

  /** `expected` is what `readSource` must give for it. */
  async image(name, platform = { os: "linux", architecture }) {
    const tars = [await tarOf(file("base", "shared")), await tarOf(file("name", name))];
    const layers = tars.map((tar) => this.add("layer", gzipSync(tar)));
    const settings = { Env: [`NAME=${name}`, "PAIR=a=b"], User: "worker", WorkingDir: "/work" };
    const digests = tars.map(digestOf);
    const rootfs = { type: "layers", diff_ids: digests };
    const config = this.add("config", json({ ...platform, config: settings, rootfs }));
    const manifest = { schemaVersion: 2, mediaType: this.types.manifest, config, layers };
    const descriptor = { ...this.add("manifest", json(manifest)), platform };
    const env = { NAME: name, PAIR: "a=b" };
    const expected = { env, user: "worker", cwd: "/work", stated: digests, read: digests };
    return { descriptor, config, layers, tars, expected };
  }

  writeLayout(manifests, root = temporaryFolder()) {
    const blobs = [...this.all].map(([digest, it]) => [blobPath(digest), it.bytes]);
    return writeFiles(root, {
      ...Object.fromEntries(blobs),
      "oci-layout": json({ imageLayoutVersion: "1.0.0" }),
      "index.json": json({ schemaVersion: 2, manifests }),
    });
  }
}

export const blobPath = (digest) => `blobs/${digest.replace(":", "/")}`;

export function writeFiles(root, files) {
  for (const [name, bytes] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(root, name)), { recursive: true });
    fs.writeFileSync(join(root, name), bytes);
  }
  return root;
}

export async function readSource(source, options, patience) {
  const { env, user, cwd, layers, close } = await openImageSource(source, options, patience);
  try {
    const read = [];
    for (const layer of layers) read.push(digestOf(await buffer(decompress(await layer.open()))));
    return { env, user, cwd, stated: layers.map((it) => it.digest), read };
  } finally {
    await close();
  }
}
