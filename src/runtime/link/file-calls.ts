/** The link's calls about what is in a sandbox's folders. */
import * as Schema from "effect/Schema";
import { ChangedEntry, EntryChange, FileEntry } from "../../sdk/api/entries.ts";
import { Target } from "./target.ts";

const { Struct, String: Text, Number: Real, Boolean: Flag, NullOr } = Schema;

const onPath = { ...Target.fields, path: Text, user: NullOr(Text) };

export const FileEvent = Struct({
  /** `rename` is of the old name. The new one gets a `create`. */
  type: Schema.Literal("create", "write", "remove", "rename", "chmod"),
  path: Text,
  entry: NullOr(FileEntry),
});
export type FileEvent = typeof FileEvent.Type;

export const UserView = Struct({
  /** As a command takes it, perhaps with a group. */
  user: Text,
  name: Text,
  home: Text,
  /** The sandbox's. */
  cwd: Text,
  /** The names of the sandbox's own variables. */
  variables: Schema.Array(Text),
  hasBash: Flag,
  diskUsedBytes: Real,
  diskBytes: Real,
});
export type UserView = typeof UserView.Type;

export const fileCalls = {
  /** At depth 0 the path itself, and otherwise all below it, sorted. */
  listEntries: { request: Struct({ ...onPath, depth: Real }), reply: Schema.Array(FileEntry) },
  changeEntry: { request: Struct({ ...Target.fields, change: EntryChange }), reply: ChangedEntry },
  viewAsUser: { request: Struct({ ...Target.fields, user: NullOr(Text) }), reply: UserView },
  /** Answers with a number for `readWatch` and `closeTransfer`. */
  openWatch: { request: Struct({ ...onPath, isRecursive: Flag }), reply: Real },
  /** The changes since the last read: all until now, or with `waits` the next that come. */
  readWatch: {
    request: Struct({ ...Target.fields, transfer: Real, waits: Flag }),
    reply: Schema.Array(FileEvent),
  },
};
