/** OCI indexes, manifests and configs. Docker's version 2 formats have the same fields. */
import * as Schema from "effect/Schema";
import { refuse } from "../../archive/errors.ts";
import { limits } from "../api/limits.ts";
import {
  collect,
  decodeJson,
  digestPattern,
  maxConfigBytes,
  maxManifestBytes,
  maybe,
  printable,
  verified,
} from "./content.ts";
import { isSameFamily, isSamePlatform, type Platform, platformName } from "./platform.ts";
import type { Image } from "./types.ts";

const Text = Schema.String;
const Digest = Text.pipe(Schema.pattern(digestPattern));

const Descriptor = Schema.Struct({
  mediaType: maybe(Text),
  digest: Digest,
  size: Schema.NonNegativeInt,
  platform: maybe(Schema.Struct({ os: Text, architecture: Text, variant: maybe(Text) })),
  annotations: maybe(Schema.Record({ key: Text, value: Text })),
  artifactType: maybe(Text),
});
export type Descriptor = typeof Descriptor.Type;

/** Well-formed, but of an algorithm that we cannot check. `isImage` keeps it from being read. */
const ForeignDigest = Text.pipe(
  Schema.pattern(/^(?!sha256:|sha512:)[a-z\d]+([+._-][a-z\d]+)*:[\w=-]+$/),
);
const IndexEntry = Schema.Struct({
  ...Descriptor.fields,
  digest: Schema.Union(Digest, ForeignDigest),
});

/** An index has `manifests`; an image has `config` and `layers`. */
export const Manifest = Schema.Struct({
  schemaVersion: Schema.Number,
  manifests: maybe(Schema.Array(IndexEntry)),
  config: maybe(Descriptor),
  layers: maybe(Schema.Array(Descriptor)),
});
export type Manifest = typeof Manifest.Type;

const Config = Schema.Struct({
  os: maybe(Text),
  architecture: maybe(Text),
  config: maybe(
    Schema.Struct({ Env: maybe(Schema.Array(Text)), User: maybe(Text), WorkingDir: maybe(Text) }),
  ),
  rootfs: Schema.Struct({
    type: maybe(Schema.Literal("layers")),
    diff_ids: maybe(Schema.Array(Digest)),
  }),
});

/** Unchecked bytes by their digest. */
export type ReadContent = (kind: "manifests" | "blobs", digest: string) => AsyncIterable<Buffer>;

const maxIndexDepth = 4;
export const manifestTypes = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
];
const configTypes = [
  "application/vnd.oci.image.config.v1+json",
  "application/vnd.docker.container.image.v1+json",
];

/** Attestations, signatures and content of any other type may sit in an index beside the images. */
export function isImage(entry: Descriptor): boolean {
  const { digest, mediaType, annotations, artifactType, platform } = entry;
  if (!digestPattern.test(digest)) return false;
  if (mediaType !== undefined && !manifestTypes.includes(mediaType)) return false;
  if (annotations?.["vnd.docker.reference.type"] || platform?.os === "unknown") return false;
  return artifactType === undefined || configTypes.includes(artifactType);
}

function choosePlatform(manifests: readonly Descriptor[], wanted: Platform): Descriptor {
  const images = manifests.filter(isImage);
  const chosen =
    images.find((it) => it.platform && isSamePlatform(it.platform, wanted)) ??
    images.find((it) => it.platform === undefined);
  if (chosen) return chosen;
  const names = images.map((it) => platformName(it.platform!)).join(", ");
  return refuse(`it has no image for ${platformName(wanted)}${names && `, only for ${names}`}`);
}

function envOf(assignments: readonly string[]): Record<string, string> {
  const pairs = assignments.map((it) => /^([^=]+)=(.*)$/s.exec(it)).filter((it) => it !== null);
  return Object.fromEntries(pairs.map((it) => [it[1]!, it[2]!]));
}

/** Joins a config to its layers. Each reader is told the digest that the config gives its tar. */
export function imageOf(
  configBytes: Buffer,
  readers: readonly ((diffId: string) => AsyncIterable<Buffer>)[],
  wanted: Platform,
): Image {
  const { os, architecture, config, rootfs } = decodeJson(Config, configBytes, "the config");
  if (os && architecture && !isSameFamily({ os, architecture }, wanted)) {
    const name = platformName({ os, architecture });
    refuse(`it is for ${name}, and the platform asked for is ${platformName(wanted)}`);
  }
  const diffIds = rootfs.diff_ids ?? [];
  if (diffIds.length !== readers.length) {
    refuse(`its config lists ${diffIds.length} layers, and its manifest ${readers.length}`);
  }
  if (readers.length === 0 || readers.length > limits.imageLayers) {
    refuse(`it has ${readers.length} layers, and an image needs 1 to ${limits.imageLayers}`);
  }
  return {
    env: envOf(config?.Env ?? []),
    user: config?.User || undefined,
    cwd: config?.WorkingDir ? config.WorkingDir.replace(/^(?!\/)/, "/") : undefined,
    layers: diffIds.map((diffId, index) => ({
      digest: diffId.startsWith("sha256:") ? diffId : undefined,
      read: () => readers[index]!(diffId),
    })),
  };
}

/** Follows indexes from `top` down to the image for a platform. */
export async function resolveImage(
  top: Manifest,
  read: ReadContent,
  wanted: Platform,
): Promise<Image> {
  let manifest = top;
  for (let depth = 0; manifest.manifests; depth++) {
    if (depth === maxIndexDepth) refuse(`its indexes are nested more than ${maxIndexDepth} deep`);
    const chosen = choosePlatform(manifest.manifests, wanted);
    const chunks = verified(read("manifests", chosen.digest), chosen);
    const bytes = await collect(chunks, maxManifestBytes, "the manifest");
    manifest = decodeJson(Manifest, bytes, "the manifest");
  }
  const { schemaVersion, config, layers = [] } = manifest;
  if (schemaVersion !== 2) {
    refuse(`its manifest has schema version ${schemaVersion}: push it again with a current tool`);
  }
  if (!config || !configTypes.includes(config.mediaType ?? "")) {
    refuse(
      `it is not a container image: its config is ${printable(config?.mediaType ?? "absent")}`,
    );
  }
  for (const { digest, mediaType = "", size } of layers) {
    if (mediaType.endsWith("+encrypted")) refuse(`layer ${digest} is encrypted`);
    if (size > limits.layerBytes) {
      refuse(`layer ${digest} is larger than the limit of ${limits.layerBytes} bytes`);
    }
  }
  const blob = (it: Descriptor): AsyncIterable<Buffer> => verified(read("blobs", it.digest), it);
  const configBytes = await collect(blob(config), maxConfigBytes, "the config");
  const readers = layers.map((layer) => () => blob(layer));
  return imageOf(configBytes, readers, wanted);
}
