import { createHash } from "node:crypto";
import type { LayerInfo, VolumeInfo } from "../../sdk/api/images.ts";
import type { Setup } from "./messages.ts";

/** What a sandbox on this root may read on demand. */
export function volumesOf(root: Setup["root"]): readonly VolumeInfo[] {
  if ("disk" in root) return [root.disk];
  return "layers" in root ? (root.stack ?? []) : [];
}

/**
 * Names an unpacked image. Shorter than a draft's name, so that no path that could be written is too
 * long to remove.
 */
export function rootKeyOf(image: readonly LayerInfo[]): string {
  const digests = image.map((layer) => layer.digest).join(" ");
  return createHash("sha256").update(digests).digest("hex").slice(0, 32);
}

/** Of all that the store must keep for it. */
export function digestsOf(root: Setup["root"]): string[] {
  return [...volumesOf(root), ...("layers" in root ? root.layers : [])].map((it) => it.digest);
}
