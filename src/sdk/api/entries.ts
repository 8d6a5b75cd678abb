/** What is in a sandbox's folders, and changes that need no shell. */
import * as Schema from "effect/Schema";
import { Labels, Name, oneOf, optional, Path } from "./fields.ts";

const EntryType = Schema.Literal("file", "folder", "symlink", "other");

export const FileEntry = Schema.Struct({
  /** Absolute. */
  path: Schema.String,
  type: EntryType,
  /** Its permissions, with the setuid, setgid and sticky bits. */
  mode: Schema.Number,
  bytes: Schema.Number,
  modifiedAtMs: Schema.Number,
  /** The image's names, or else numbers. */
  owner: Schema.String,
  group: Schema.String,
  /** Where a symlink leads in the end. A broken one has the path that it holds, and no type. */
  target: Schema.NullOr(
    Schema.Struct({ path: Schema.String, type: Schema.NullOr(EntryType), mode: Schema.Number }),
  ),
  /** Its extended attributes whose names start with `user.`. */
  attributes: Schema.Record({ key: Schema.String, value: Schema.String }),
}).annotations({ identifier: "FileEntry" });
export type FileEntry = typeof FileEntry.Type;

export const EntryList = Schema.Struct({ entries: Schema.Array(FileEntry) });
export type EntryList = typeof EntryList.Type;

export const EntryChange = Schema.Struct({
  action: oneOf("make-folder", "move", "remove", "set-attributes"),
  path: Path,
  to: optional(Path, "For `move`: its new name. Missing folders are made."),
  attributes: optional(Labels, "For `set-attributes`. Their names start with `user.`."),
  user: optional(Name, "Whose rights apply. The sandbox's user by default."),
  owner: optional(Name, "Who gets new folders, if `user` is root."),
}).annotations({ identifier: "EntryChange" });
export type EntryChange = typeof EntryChange.Type;

export const ChangedEntry = Schema.Struct({
  /** False for a folder that was there already, or nothing to remove. */
  changed: Schema.Boolean,
  /** Null after `remove`. */
  entry: Schema.NullOr(FileEntry),
});
export type ChangedEntry = typeof ChangedEntry.Type;
