/** Files as a sandbox would see them, without their content. Names are raw: see archive/names.ts. */
import type { TarEntry } from "../../../archive/read.ts";

export type Attributes = Pick<TarEntry, "mode" | "uid" | "gid" | "mtime">;

export interface Shown {
  /** What is `gone` hides whatever lower layers have under its name. */
  readonly kind: "folder" | "file" | "symlink" | "gone";
  /** For a folder, the lowest layer that has it decides. */
  readonly isOfTests: boolean;
  readonly attributes: Attributes;
  readonly target?: string;
  /** A folder that hides what lower layers have in it. */
  readonly isOpaque?: boolean;
  readonly list?: () => Promise<Listing>;
}

export type Listing = ReadonlyMap<string, Shown>;

export interface Destination {
  /** With no symlink among them. */
  readonly parts: readonly string[];
  readonly found: Shown | undefined;
  /** The symlinks that led there. */
  readonly links: readonly (readonly string[])[];
  /** Why no file can be there, or why these layers cannot tell what is. */
  readonly obstacle: "loop" | "file" | "mount" | null;
}

/** Linux's own bound. */
const maxSymlinks = 40;
const nothing: Listing = new Map();

export const present = (it: Shown | undefined): Shown | undefined =>
  it?.kind === "gone" ? undefined : it;

export const listingOf = (it: Shown | undefined): Promise<Listing> =>
  it?.list?.() ?? Promise.resolve(nothing);

export function once<A>(make: () => Promise<A>): () => Promise<A> {
  let made: Promise<A> | undefined;
  return () => (made ??= make());
}

/** As an overlay shows them. The lowest comes first, and there is at least one. */
export function stacked(layers: readonly Shown[]): Shown {
  const top = layers.at(-1)!;
  if (layers.length === 1 || top.kind !== "folder") return top;
  const floor = layers.findLastIndex((it) => it.kind !== "folder" || it.isOpaque);
  const merged = layers.slice(Math.max(0, floor)).filter((it) => it.kind === "folder");
  const list = once(async () => {
    const byName = new Map<string, Shown[]>();
    for (const layer of merged) {
      for (const [name, child] of await listingOf(layer)) {
        byName.set(name, [...(byName.get(name) ?? []), child]);
      }
    }
    return new Map([...byName].map(([name, children]) => [name, stacked(children)]));
  });
  const { isOfTests } = merged[0]!;
  return { kind: "folder", isOfTests, attributes: top.attributes, isOpaque: floor >= 0, list };
}

/** Follows every symlink, and takes what is missing for a folder that may yet be made. */
export async function follow(
  root: Shown,
  path: readonly string[],
  mountPoints: readonly string[],
  onStep: () => Promise<void> | void = () => undefined,
): Promise<Destination> {
  const pending = path.toReversed();
  const parts: string[] = [];
  const trail: (Shown | undefined)[] = [root];
  const links: string[][] = [];
  const end = (obstacle: Destination["obstacle"]): Destination => ({
    ...{ parts, links, obstacle },
    found: obstacle === null ? trail.at(-1) : undefined,
  });
  for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
    await onStep();
    if (name === "" || name === ".") continue;
    if (trail.at(-1)?.kind === "file") return end("file");
    if (name === "..") {
      if (parts.pop() !== undefined) trail.pop();
      continue;
    }
    const child = present((await listingOf(trail.at(-1))).get(name));
    if (parts.length === 0 && mountPoints.includes(name)) return end("mount");
    if (child?.target === undefined) {
      parts.push(name);
      trail.push(child);
      continue;
    }
    if (links.push([...parts, name]) > maxSymlinks) return end("loop");
    if (child.target.startsWith("/")) [parts.length, trail.length] = [0, 1];
    pending.push(...child.target.split("/").reverse());
  }
  return end(null);
}
