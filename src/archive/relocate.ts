import { refuse } from "./errors.ts";
import { partsOf, quoted, rawName, whiteoutOf } from "./names.ts";
import { readTar } from "./read.ts";
import { type NewEntry, writeTar } from "./write.ts";

/** A layer's folders cover those of the layers below, so these must be as every system has them. */
const usualModes = new Map([
  ["tmp", 0o1777],
  ["var/tmp", 0o1777],
  ["root", 0o700],
]);
/** Later than 1980, before which zip has no dates. */
const mtime = new Date("2000-01-01T00:00:00Z");

function usualFolder(parts: readonly string[]): NewEntry {
  const mode = usualModes.get(parts.join("/")) ?? 0o755;
  return { type: "directory", parts, mode, uid: 0, gid: 0, mtime };
}

async function* moved(source: AsyncIterable<Buffer>, folder: string): AsyncGenerator<NewEntry> {
  const raw = rawName(folder);
  if (!raw.startsWith("/") || raw.includes("\0") || raw.split("/").includes("..")) {
    refuse(`${quoted(raw)} is not an absolute path without ..`);
  }
  const at = partsOf(raw);
  if (whiteoutOf(at)) refuse(`${quoted(raw)} has a name that starts with .wh., as deletions do`);
  for (let depth = 0; depth < at.length; depth++) yield usualFolder(at.slice(0, depth));
  const keepsUsualMode = usualModes.has(at.join("/"));
  // Docker refuses a layer that has a path twice.
  let hasRoot = false;
  for await (const entry of readTar(source)) {
    const isRoot = entry.parts.length === 0;
    if (isRoot && (hasRoot || keepsUsualMode)) continue;
    if (!isRoot && !hasRoot) yield usualFolder(at);
    hasRoot = true;
    const linkName =
      entry.type === "link" ? [...at, ...partsOf(entry.linkName)].join("/") : entry.linkName;
    yield { ...entry, parts: [...at, ...entry.parts], linkName };
  }
  if (!hasRoot) yield usualFolder(at);
}

/** Puts a plain tar's content under an absolute folder. The targets of symlinks stay as they are. */
export function relocateTar(source: AsyncIterable<Buffer>, folder: string): AsyncGenerator<Buffer> {
  return writeTar(moved(source, folder));
}
