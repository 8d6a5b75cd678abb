import type { ImageInfo, LayerInfo } from "./api/images.ts";
import { forEachAtOnce } from "./at-once.ts";
import { hasCode, invalid } from "./error.ts";
import { openImageSource } from "./images/source.ts";
import type { SourceLayer } from "./images/types.ts";
import { type Abortable, refuseUnknown } from "./options.ts";
import type { Transport } from "./transport.ts";

export interface ImportProgress {
  /** From 0, the lowest. */
  readonly layer: number;
  readonly layerCount: number;
  /** `known`: the gateway has it already. */
  readonly state: "sending" | "sent" | "known";
  readonly sentBytes: number;
}

export interface ImportOptions extends Abortable {
  /** For a registry. Otherwise DSEC_REGISTRY_USER and DSEC_REGISTRY_PASSWORD, or Docker's. */
  readonly credentials?: { readonly username: string; readonly password: string } | undefined;
  /** Such as `linux/arm64`. */
  readonly platform?: string | undefined;
  /** Reach the registry without TLS. */
  readonly plainHttp?: boolean | undefined;
  /** Added to the source's environment. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** In place of the source's. */
  readonly user?: string | undefined;
  readonly cwd?: string | undefined;
  readonly onProgress?: ((progress: ImportProgress) => void) | undefined;
}

type Report = (state: ImportProgress["state"], sentBytes: number) => void;

const layersAtOnce = 3;

async function exists(transport: Transport, path: string, signal?: AbortSignal): Promise<boolean> {
  try {
    await transport.send({ method: "GET", path, signal });
    return true;
  } catch (error) {
    if (hasCode(error, "not-found")) return false;
    throw error;
  }
}

/** Gives the layer's digest. */
async function sendLayer(
  transport: Transport,
  layer: SourceLayer,
  report: Report,
  signal: AbortSignal | undefined,
): Promise<string> {
  const stated = layer.digest;
  if (stated && (await exists(transport, `/layers/${encodeURIComponent(stated)}`, signal))) {
    report("known", 0);
    return stated;
  }
  let sentBytes = 0;
  async function* body(): AsyncGenerator<Uint8Array> {
    sentBytes = 0;
    for await (const chunk of (await layer.open()) as AsyncIterable<Uint8Array>) {
      yield chunk;
      report("sending", (sentBytes += chunk.length));
    }
  }
  const headers = { "content-type": "application/x-tar" };
  const call = { method: "POST", path: "/layers", headers, body, signal };
  const { digest } = await transport.json<LayerInfo>(call);
  if (stated !== undefined && digest !== stated) {
    throw invalid("source", `a layer is said to be ${stated}, but its content is ${digest}`);
  }
  report("sent", sentBytes);
  return digest;
}

export async function importImage(
  transport: Transport,
  imagePath: string,
  source: string,
  options: ImportOptions,
): Promise<ImageInfo> {
  const { credentials, platform, plainHttp, env, user, cwd, onProgress, signal, ...rest } = options;
  refuseUnknown(rest);
  // A bad name, key or URL should not have to wait for a long upload.
  await exists(transport, imagePath, signal);
  const image = await openImageSource(source, { credentials, platform, plainHttp, signal });
  try {
    const layers: string[] = [];
    const layerCount = image.layers.length;
    await forEachAtOnce(image.layers, layersAtOnce, async (content, layer) => {
      const report: Report = (state, sentBytes) =>
        onProgress?.({ layer, layerCount, state, sentBytes });
      layers[layer] = await sendLayer(transport, content, report, signal);
    });
    const json = {
      layers,
      env: { ...image.env, ...env },
      user: user ?? image.user,
      cwd: cwd ?? image.cwd,
    };
    return await transport.json({ method: "PUT", path: imagePath, json, signal });
  } finally {
    await image.close();
  }
}
