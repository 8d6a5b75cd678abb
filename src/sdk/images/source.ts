/** Sources are read by the client, so credentials never leave it and the gateway fetches nothing. */
import { type Stats, statSync } from "node:fs";
import { addAbortSignal, Readable } from "node:stream";
import { causeOf, codeOf, refuse } from "../../archive/errors.ts";
import { packFolder } from "../../archive/pack.ts";
import { InputError } from "../../core/errors.ts";
import { parseReference } from "./reference.ts";
import { pullImage } from "./registry.ts";
import { filesOfFolder, filesOfTar, readFile, Spool } from "./saved-files.ts";
import { readSavedImage } from "./saved-image.ts";
import { defaultPatience, type Patience } from "./transport.ts";
import type { Image, ImageSource, ImageSourceOptions } from "./types.ts";

export type { ImageSource, ImageSourceOptions, RegistryCredentials } from "./types.ts";

type Options = ImageSourceOptions & { readonly signal: AbortSignal };

const registryPrefix = "docker://";
const pathPattern = /^([./~\\]|[A-Za-z]:[\\/])|\/$|^[^:]*\.(tar(\.\w+)?|tgz|tzst|txz|tbz2?)(:|$)/;

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ENAMETOOLONG"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

function looksLikePath(source: string): boolean {
  const parent = /^([^:/]+)\/[^:]*$/.exec(source)?.[1];
  return pathPattern.test(source) || (parent !== undefined && !!statOf(parent)?.isDirectory());
}

function rootImage(read: () => AsyncIterable<Buffer>): Image {
  return { env: {}, user: undefined, cwd: undefined, layers: [{ digest: undefined, read }] };
}

async function readLocal(
  path: string,
  tag: string | undefined,
  { platform, signal }: Options,
  spool: Spool,
): Promise<Image> {
  const stats = statSync(path);
  const tar = stats.isFIFO() ? await spool.copy(readFile(path)) : path;
  if (!stats.isDirectory() && !statSync(tar).isFile()) refuse("it is not a folder, file or pipe");
  const files = stats.isDirectory() ? filesOfFolder(path) : await filesOfTar(tar, spool, signal);
  const saved = files && (await readSavedImage(files, tag, platform));
  if (saved) return saved;
  if (tag !== undefined) refuse(`${path} is a root file system, which has no tags`);
  if (!stats.isDirectory()) return rootImage(() => readFile(tar));
  // Only root can give files away, so another user's own files stand for root's.
  const [uid, gid] = [process.getuid?.() ?? 0, process.getgid?.() ?? 0];
  const asRoot = { uid, gid: uid === 0 ? 0 : gid };
  return rootImage(() => packFolder(path, { keepsOwners: true, asRoot }));
}

/** Splits PATH:TAG. A folder or a script named `python` must not capture `python:3.12`. */
function splitTag(source: string): { path: string; tag: string } | undefined {
  for (const { index } of source.matchAll(/:/g)) {
    const path = source.slice(0, index);
    const stats = statOf(path);
    if (stats === undefined) continue;
    const isLayout = stats.isDirectory() && filesOfFolder(path).has("oci-layout");
    if (isLayout || pathPattern.test(path)) return { path, tag: source.slice(index + 1) };
  }
  return undefined;
}

async function readImage(
  source: string,
  options: Options,
  spool: Spool,
  patience: Patience,
): Promise<Image> {
  if (source.startsWith(registryPrefix)) {
    return pullImage(parseReference(source.slice(registryPrefix.length)), options, patience);
  }
  if (statOf(source)) return readLocal(source, undefined, options, spool);
  const tagged = splitTag(source);
  if (tagged) return readLocal(tagged.path, tagged.tag, options, spool);
  if (looksLikePath(source)) refuse("no such file or folder");
  return pullImage(parseReference(source), options, patience);
}

function explain(error: unknown, source: string): unknown {
  const name = source.replace(/[^/@:]+:[^/@]+@(?!sha\d+:)/, "***@");
  if (error instanceof InputError) return new InputError({ message: `${name}: ${error.message}` });
  if (!(error instanceof Error && "syscall" in error)) return error;
  const path = "path" in error && error.path !== source ? `${String(error.path)}: ` : "";
  return new InputError({ message: `${name}: ${path}${causeOf(error)}` });
}

/** Opens a root folder, a root tar, `docker save` output, an OCI layout or a registry reference. */
export async function openImageSource(
  source: string,
  options: ImageSourceOptions = {},
  patience: Patience = defaultPatience,
): Promise<ImageSource> {
  const closing = new AbortController();
  const signal = AbortSignal.any([closing.signal, ...(options.signal ? [options.signal] : [])]);
  const spool = new Spool(signal);
  const close = (): Promise<void> => {
    closing.abort();
    return spool.remove();
  };
  async function* explained(layer: Image["layers"][number]): AsyncGenerator<Buffer> {
    try {
      yield* layer.read();
    } catch (error) {
      throw explain(error, source);
    }
  }
  const streamOf = (layer: Image["layers"][number]): Readable => {
    const stream = Readable.from(explained(layer), { objectMode: false });
    // Closing the source ends its streams, also those that nobody listens to any more.
    return addAbortSignal(signal, stream).on("error", () => {});
  };
  try {
    signal.throwIfAborted();
    const image = await readImage(source, { ...options, signal }, spool, patience);
    const layers = image.layers.map((layer) => ({
      digest: layer.digest,
      open: () => Promise.resolve(streamOf(layer)),
    }));
    return { ...image, layers, close };
  } catch (error) {
    await close();
    options.signal?.throwIfAborted();
    throw explain(error, source);
  }
}
