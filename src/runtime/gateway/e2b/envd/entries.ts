/** A file as E2B's clients see it. */
import { posix } from "node:path";
import type { FileEntry } from "../../../../sdk/api/entries.ts";
import { timeOf } from "../wire.ts";

/** E2B keeps a file's metadata in its extended attributes. */
export const metadataPrefix = "user.e2b.";

const types = { file: "FILE_TYPE_FILE", folder: "FILE_TYPE_DIRECTORY" } as const;
const letters = { file: "-", folder: "d", symlink: "L", other: "?" };
// Years 1 to 9999.
const [earliestMs, latestMs] = [-62_135_596_800_000, 253_402_300_799_000];

function metadataOf({ attributes }: FileEntry): Record<string, string> {
  const own = Object.entries(attributes).filter(([name]) => name.startsWith(metadataPrefix));
  return Object.fromEntries(own.map(([name, value]) => [name.slice(metadataPrefix.length), value]));
}

/** A symlink has the type and mode of what it leads to. */
export function entryInfoOf(entry: FileEntry): object {
  const { path, owner, group, target } = entry;
  const { type, mode } = target ?? entry;
  const rights = [..."rwxrwxrwx"].map((it, at) => (entry.mode & (0o400 >> at) ? it : "-"));
  return {
    ...{ name: posix.basename(path) || "/", path, owner, group },
    type: type === "file" || type === "folder" ? types[type] : "FILE_TYPE_UNSPECIFIED",
    ...{
      size: `${entry.bytes}`,
      mode: mode & 0o777,
      permissions: letters[entry.type] + rights.join(""),
    },
    modifiedTime: timeOf(Math.min(Math.max(entry.modifiedAtMs, earliestMs), latestMs)),
    ...{ symlinkTarget: target?.path, metadata: metadataOf(entry) },
  };
}
