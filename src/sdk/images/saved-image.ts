/** Reads an OCI layout, or the output of `docker save`. */
import * as Schema from "effect/Schema";
import { decompress } from "../../archive/decompress.ts";
import { refuse } from "../../archive/errors.ts";
import {
  collect,
  decodeJson,
  maxConfigBytes,
  maxManifestBytes,
  maybe,
  printable,
  verified,
} from "./content.ts";
import { type Descriptor, imageOf, isImage, Manifest, resolveImage } from "./manifest.ts";
import { parsePlatform, type Platform } from "./platform.ts";
import { isSameName } from "./reference.ts";
import type { SavedFiles } from "./saved-files.ts";
import type { Image } from "./types.ts";

const DockerManifest = Schema.Array(
  Schema.Struct({
    Config: Schema.String,
    RepoTags: maybe(Schema.Array(Schema.String)),
    Layers: maybe(Schema.Array(Schema.String)),
  }),
);

/** What `tag` names among `images`, or all of them if there is no tag. */
function named<A>(images: readonly A[], namesOf: (it: A) => readonly string[], tag?: string): A[] {
  if (tag === undefined) return [...images];
  const exact = images.filter((it) => namesOf(it).some((name) => isSameName(name, tag)));
  if (exact.length > 0) return exact;
  return images.filter((it) => namesOf(it).some((name) => name.endsWith(`:${tag}`)));
}

function refuseChoice(matches: number, names: readonly string[], tag: string | undefined): never {
  const found = `it holds ${matches === 0 ? "no image" : "several images"}`;
  const choices = printable([...new Set(names)].join(", "));
  const advice = choices && `; choose with PATH:TAG among ${choices}`;
  return refuse(`${found}${tag === undefined ? "" : ` named ${tag}`}${advice}`);
}

function namesOf({ annotations = {} }: Descriptor): string[] {
  const keys = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
  return keys.flatMap((key) => annotations[key] ?? []);
}

async function readLayout(files: SavedFiles, platform: Platform, tag?: string): Promise<Image> {
  const bytes = await collect(files.read("index.json"), maxManifestBytes, "index.json");
  const images = (decodeJson(Manifest, bytes, "index.json").manifests ?? []).filter(isImage);
  const manifests = named(images, (it) => [...namesOf(it), it.digest], tag);
  const distinct = (keyOf: (it: Descriptor) => unknown): number =>
    new Set(manifests.map(keyOf)).size;
  const isOneByPlatform =
    distinct((it) => namesOf(it)[0]) === 1 && manifests.every((it) => it.platform);
  if (distinct((it) => it.digest) !== 1 && !isOneByPlatform) {
    const names = images.map((it) => namesOf(it)[0] ?? it.digest);
    refuseChoice(manifests.length, names, tag);
  }
  const read = (_: string, digest: string): AsyncIterable<Buffer> =>
    files.read(`blobs/${digest.replace(":", "/")}`);
  return resolveImage({ schemaVersion: 2, manifests }, read, platform);
}

async function readDockerSave(
  files: SavedFiles,
  images: typeof DockerManifest.Type,
  platform: Platform,
  tag?: string,
): Promise<Image> {
  const tagsOf = (it: (typeof images)[number]): readonly string[] => it.RepoTags ?? [];
  const matches = named(images, tagsOf, tag);
  if (matches.length !== 1) refuseChoice(matches.length, images.flatMap(tagsOf), tag);
  const { Config: configName, Layers: layerNames = [] } = matches[0]!;
  const hex = /\b([0-9a-f]{64})(\.json)?$/.exec(configName)?.[1];
  const chunks = files.read(configName);
  const checked = hex ? verified(chunks, { digest: `sha256:${hex}` }) : chunks;
  // This manifest has no digests, so layers are checked uncompressed against those of the config.
  const readers = layerNames.map(
    (name) => (digest: string) => verified(decompress(files.read(name)), { digest }),
  );
  return imageOf(await collect(checked, maxConfigBytes, "the config"), readers, platform);
}

/** Undefined if the files are not a saved image, and so are a root file system. */
export async function readSavedImage(
  files: SavedFiles,
  tag: string | undefined,
  platformText: string | undefined,
): Promise<Image | undefined> {
  const platform = parsePlatform(platformText);
  const isLayout = files.has("oci-layout");
  // Docker 25 and later write both formats, and only the layout can hold several platforms.
  if (files.has("manifest.json") && !(isLayout && platformText !== undefined)) {
    const bytes = await collect(files.read("manifest.json"), maxManifestBytes, "manifest.json");
    // Web applications have a file of this name too.
    if (/^\s*\[\s*\{.*"Layers"/s.test(bytes.toString())) {
      const images = decodeJson(DockerManifest, bytes, "manifest.json");
      return readDockerSave(files, images, platform, tag);
    }
  }
  if (isLayout) return readLayout(files, platform, tag);
  if (files.has("repositories") && !files.has("manifest.json")) {
    refuse("it was saved by a Docker older than 1.10: load it and save it again");
  }
  return undefined;
}
