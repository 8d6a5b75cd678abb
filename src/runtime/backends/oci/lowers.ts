/** What lies under a sandbox's overlay: EROFS layers on the node's devices, or an unpacked image. */
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { StackLayer } from "../../../sdk/api/images.ts";
import type { Roots } from "../../images/types.ts";
import { type Devices, StoreFault } from "../../layers/types.ts";
import type { LayeredRoot } from "../driver.ts";

/** As the launcher takes it: a folder, or block devices with the lowest first. */
export type LowerFields = { readonly image: string } | { readonly layer: readonly string[] };

export interface Lower {
  /** The same for two that one box could serve. */
  identify(): string;
  /** The fields are good until `start` is done. */
  use<A>(start: (fields: LowerFields) => Promise<A>): Promise<A>;
  /** Whether a box that began to start at that time can still read it. */
  hasLastedSince(startMs: number): boolean;
}

function unpacked(folder: string): Lower {
  return {
    // With the inode: an image that was removed and imported again is another root.
    identify: () => `${statSync(folder, { bigint: true }).ino} ${folder}`,
    use: (start) => start({ image: folder }),
    hasLastedSince: () => true,
  };
}

function stacked(stack: readonly StackLayer[], devices: Devices): Lower {
  return {
    identify: () => stack.map((it) => it.digest).join(),
    use(start) {
      const startMs = Date.now();
      const task = (layer: string[]): ReturnType<typeof start> =>
        start({ layer }).catch((cause: unknown) => {
          // All that the launcher knows is that a read failed.
          const fault = devices.faultSince(stack, startMs);
          throw fault === null ? cause : new StoreFault("unreachable", fault, { cause });
        });
      return devices.use(stack, task, { keepMounted: true });
    },
    hasLastedSince: (startMs) => devices.faultSince(stack, Infinity, startMs) === null,
  };
}

export async function lowerOf(
  { layers, stack = [] }: LayeredRoot,
  roots: Roots,
  devices: Devices | null,
): Promise<Lower> {
  if (devices !== null && stack.length > 0) return stacked(stack, devices);
  return unpacked(resolve(await roots.folderOf(layers)));
}
