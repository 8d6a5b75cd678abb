/** What a driver's tar, of which nothing is trusted, says of the workspace. No symlink is followed. */
import { createReadStream } from "node:fs";
import { refuse } from "../../../archive/errors.ts";
import { partsOf, quoted, whiteoutOf } from "../../../archive/names.ts";
import { readTar, type TarEntry } from "../../../archive/read.ts";
import { limits } from "../../../sdk/api/limits.ts";
import { detached } from "../../layers/erofs/nodes.ts";
import { isUpload } from "../platform-files.ts";
import { flawOf, type Rule } from "./rules.ts";
import type { Attributes } from "./view.ts";

export interface Leaf {
  readonly type: "file" | "symlink" | "special";
  readonly attributes: Attributes;
  readonly target: string;
  /** Where its content is in the tar, by which hard links are known. */
  readonly offsetBytes: number;
  readonly bytes: number;
}

export interface ChangedFolder {
  readonly type: "folder";
  /** Null if the tar only implies it. */
  attributes: Attributes | null;
  isOpaque: boolean;
  readonly children: Map<string, Change>;
}

export const deletion = { type: "deletion" } as const;

/** `leaf` is null for a hard link until its file is found. */
type Named = { readonly type: "name"; leaf: Leaf | null };
export type Change = ChangedFolder | Named | typeof deletion;

const nobody = 65_534;
const maxOwnerId = 2 ** 31 - 1;
/** Docker counts nanoseconds in 63 bits. */
const maxTimeMs = 2 ** 33 * 1000;
/** Less than any file system that a layer is unpacked on allows. */
const maxHardLinks = 30_000;
/** XFS refuses a longer one. */
const maxTargetBytes = 1023;

const newFolder = (isOpaque: boolean): ChangedFolder => {
  return { type: "folder", attributes: null, isOpaque, children: new Map() };
};

/** Extended attributes, and so file capabilities, are left behind too. */
function tamed({ type, mode, uid, gid, mtime }: TarEntry): Attributes {
  const owner = (id: number): number => (id > maxOwnerId ? nobody : id);
  return {
    mode: type === "directory" ? mode : mode & 0o777,
    ...{ uid: owner(uid), gid: owner(gid) },
    mtime: new Date(Math.min(Math.max(0, mtime.getTime()), maxTimeMs)),
  };
}

function leafOf(entry: TarEntry): Leaf {
  const { offsetBytes, bytes, linkName } = entry;
  const isLink = entry.type === "symlink" && linkName.length <= maxTargetBytes;
  const type = isLink ? "symlink" : entry.type === "file" ? "file" : "special";
  const target = isLink ? detached(linkName) : "";
  return { type, attributes: tamed(entry), target, offsetBytes, bytes };
}

async function* entriesOf(draft: string): AsyncGenerator<TarEntry> {
  const source = createReadStream(draft, { highWaterMark: 256 * 1024 });
  try {
    yield* readTar(source, { maxBytes: limits.layerBytes, maxEntries: limits.archiveEntries });
  } finally {
    source.destroy();
  }
}

/** Whether it lies in the workspace, or on the way there. */
function matters(root: Rule, parts: readonly string[]): boolean {
  let rule: Rule | undefined = root;
  for (const name of parts) {
    if (rule.isWorkspace) return true;
    rule = rule.children.get(name);
    if (rule === undefined) return false;
  }
  return true;
}

class Reading {
  readonly root = newFolder(false);
  /** By the path of their file, which may lie outside the workspace. */
  readonly hardLinks = new Map<string, Named[]>();
  private readonly rules: Rule;
  private names = 0;

  constructor(rules: Rule) {
    this.rules = rules;
  }

  add(entry: TarEntry): void {
    const mark = whiteoutOf(entry.parts);
    const parts = mark ? entry.parts.slice(0, -1) : [...entry.parts];
    if (mark?.kind === "one") parts.push(mark.name);
    if (mark?.kind === "ignored" || !matters(this.rules, parts) || isUpload(entry)) return;
    const flaw = flawOf(parts);
    if (flaw !== null) refuse(`${quoted(`/${parts.join("/")}`)} ${flaw}`);
    if (mark?.kind === "opaque") {
      const folder = this.folderAt(parts);
      if (folder) folder.isOpaque = true;
      return;
    }
    const [parent, name] = [this.folderAt(parts.slice(0, -1)), parts.at(-1)];
    if (parent === undefined || name === undefined) return;
    const old = parent.children.get(name);
    if (mark) {
      // A deletion speaks only of the layers below.
      if (old === undefined) this.put(parent, name, deletion);
      else if (old.type === "folder") old.isOpaque = true;
    } else if (entry.type === "directory") {
      const folder = old?.type === "folder" ? old : newFolder(old !== undefined);
      folder.attributes = tamed(entry);
      this.put(parent, name, folder);
    } else {
      this.put(parent, name, this.nameFor(entry));
    }
  }

  private nameFor(entry: TarEntry): Named {
    if (entry.type !== "link") return { type: "name", leaf: leafOf(entry) };
    const path = detached(partsOf(entry.linkName).join("/"));
    const named: Named = { type: "name", leaf: null };
    if (!this.hardLinks.has(path)) this.hardLinks.set(path, []);
    if (this.hardLinks.get(path)!.push(named) > maxHardLinks) {
      refuse(`${quoted(`/${path}`)} has more than ${maxHardLinks} hard links`);
    }
    this.count(0, path);
    return named;
  }

  /** Undefined below anything but a folder. */
  private folderAt(parts: readonly string[]): ChangedFolder | undefined {
    let folder = this.root;
    for (const name of parts) {
      let child = folder.children.get(name);
      if (child?.type === "name") return undefined;
      if (child?.type !== "folder")
        this.put(folder, name, (child = newFolder(child !== undefined)));
      folder = child;
    }
    return folder;
  }

  private put(folder: ChangedFolder, name: string, change: Change): void {
    const target = change.type === "name" ? change.leaf?.target : undefined;
    this.count(folder.children.has(name) ? 0 : 1, target);
    folder.children.set(detached(name), change);
  }

  /** The limit is there for the daemon's memory, so a long target counts as several names. */
  private count(names: number, target = ""): void {
    this.names += names + Math.floor(target.length / 256);
    if (this.names <= limits.workspaceNames) return;
    refuse(`it has more than ${limits.workspaceNames} changed files and folders`);
  }
}

/** Throws an `InputError` for a tar that is unsound, or passes a limit. */
export async function readChanges(draft: string, rules: Rule): Promise<ChangedFolder> {
  const reading = new Reading(rules);
  for await (const entry of entriesOf(draft)) reading.add(entry);
  const { root, hardLinks } = reading;
  // Most workspaces have no hard link, and so need no second pass.
  for await (const entry of hardLinks.size > 0 ? entriesOf(draft) : []) {
    const path = entry.parts.join("/");
    const names = hardLinks.get(path);
    if (names === undefined || entry.type === "link" || entry.type === "directory") continue;
    const leaf = leafOf(entry);
    for (const named of names) named.leaf = leaf;
    hardLinks.delete(path);
  }
  return root;
}
