/** A COPY step. Its tar has paths as they are in the client's folder, and E2B's rules place them. */
import { posix } from "node:path";
import type { Readable } from "node:stream";
import { partsOf, rawName } from "../../../../archive/names.ts";
import { readTar, type TarEntry } from "../../../../archive/read.ts";
import type { NewEntry } from "../../../../archive/write.ts";
import { entriesToRecords } from "../../../agent/record-tars.ts";
import { hasCode, problem, quoted } from "../../../problem.ts";
import { Transfer } from "../../transfers.ts";
import { root } from "../envd/visit.ts";
import type { Reach } from "../patience.ts";

export interface Copy {
  readonly source: string;
  /** Absolute. With a final slash it is a folder. */
  readonly target: string;
  readonly owner: string;
  readonly mode: number | undefined;
  readonly tar: () => Readable;
}

const startsWith = (parts: readonly string[], start: readonly string[]): boolean =>
  start.every((part, at) => parts[at] === part);

/** The source up to its first wildcard, unless a name with those very characters is meant. */
function baseOf(source: string, first: TarEntry): string[] {
  const parts = partsOf(rawName(posix.normalize(source)));
  const wildAt = parts.findIndex((part) => /[*?[{]/.test(part));
  return wildAt < 0 || startsWith(first.parts, parts) ? parts : parts.slice(0, wildAt);
}

async function isFolder(reach: Reach, path: string): Promise<boolean> {
  try {
    const [entry] = await reach.ask("listEntries", { path, depth: 0, user: root });
    return (entry!.target ?? entry!).type === "folder";
  } catch (error) {
    if (hasCode(error, "not-found")) return false;
    throw error;
  }
}

async function firstOf({ source, tar }: Copy): Promise<TarEntry> {
  for await (const entry of readTar(tar())) return entry;
  throw problem("invalid", `nothing matches ${quoted(source)}`);
}

export async function copyInto(reach: Reach, copy: Copy): Promise<void> {
  const { target, owner, mode } = copy;
  const first = await firstOf(copy);
  const base = baseOf(copy.source, first);
  const isOneFile = first.type !== "directory" && first.parts.length === base.length;
  const isRenamed = isOneFile && !target.endsWith("/") && !(await isFolder(reach, target));
  const placed = (parts: readonly string[]): readonly string[] => {
    if (!isOneFile) return parts.slice(base.length);
    return [isRenamed ? rawName(posix.basename(target)) : parts.at(-1)!];
  };
  async function* entries(): AsyncGenerator<NewEntry> {
    for await (const entry of readTar(copy.tar())) {
      if (!startsWith(entry.parts, base)) continue;
      const isLink = entry.type === "link";
      const linkName = isLink ? placed(partsOf(entry.linkName)).join("/") : entry.linkName;
      yield { ...entry, parts: placed(entry.parts), linkName, mode: mode ?? entry.mode };
    }
  }
  const path = isRenamed ? posix.dirname(target) : target;
  const transfer = await Transfer.open(reach.route, { kind: "unpack", path, owner }, root);
  await transfer.during((it) => it.fillFrom(entriesToRecords(entries())));
}
