import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { explainSystemError } from "../problems.ts";

/** A file that was unpacked beside its archive counts once. */
export function withoutArchivedCopies(names: readonly string[]): string[] {
  return names.filter((it) => !it.endsWith(".gz") || !names.includes(it.slice(0, -3)));
}

/** The files in the same folder as `path` whose names match, in order of name. */
export async function siblings(path: string, name: RegExp): Promise<string[]> {
  const folder = dirname(path);
  try {
    const names = (await readdir(folder)).filter((it) => name.test(it)).sort();
    return withoutArchivedCopies(names).map((it) => join(folder, it));
  } catch (error) {
    throw explainSystemError(error, folder);
  }
}
