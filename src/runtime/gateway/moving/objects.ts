/** Copies objects from one layer store to another. */
import { readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { codeOf } from "../../../archive/errors.ts";
import { readableKeys } from "../../layers/store/door.ts";
import { layoutVersion, type ObjectSource, type ObjectStore } from "../../layers/store/objects.ts";
import { ownerKey } from "../../layers/store/owner.ts";

export interface Copied {
  readonly objects: number;
  /** Without those that an earlier try had copied. */
  readonly bytes: number;
}

export async function keysInFolder(folder: string): Promise<string[]> {
  const options = { recursive: true, withFileTypes: true } as const;
  const entries = await readdir(join(folder, layoutVersion), options).catch((error: unknown) => {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  });
  return entries
    .filter((it) => !it.isDirectory())
    .map((it) => relative(folder, join(it.parentPath, it.name)))
    .filter((key) => !key.startsWith(`${layoutVersion}/drafts/`));
}

/** Leaves out the owner's mark, which says that a store is whole. */
export async function copyObjects(
  from: ObjectSource,
  to: ObjectStore,
  keys: readonly string[],
): Promise<Copied> {
  const wanted = keys.filter((key) => key !== ownerKey);
  let bytes = 0;
  for (const key of wanted) {
    // These are named by their content.
    if (readableKeys.test(key) && (await to.has(key))) continue;
    bytes += await to.put(
      async (write) => {
        let written = 0;
        for await (const piece of from.stream(key)) {
          await write(piece, written);
          written += piece.length;
        }
        return written;
      },
      () => key,
    );
  }
  return { objects: wanted.length, bytes };
}
