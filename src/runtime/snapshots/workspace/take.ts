/** Turns what a sandbox has changed in its workspace into a layer for its verifier. */
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { type NewEntry, writeTar } from "../../../archive/write.ts";
import { InputError } from "../../../core/errors.ts";
import type { LayerInfo } from "../../../sdk/api/images.ts";
import type { Dropped } from "../../../sdk/api/verifications.ts";
import type { LayeredRoot } from "../../backends/driver.ts";
import { fieldProblem } from "../../problem.ts";
import { readChanges } from "./changes.ts";
import { type ImageStores, viewOf } from "./image-view.ts";
import { Drops, type Made, merge } from "./merge.ts";
import { rulesOf, type Wishes } from "./rules.ts";
import { dropStraySymlinks } from "./symlinks.ts";
import { stacked } from "./view.ts";

export interface WorkspaceParts extends ImageStores {
  /** Throws an `InputError` for files that no layer can hold. */
  readonly packChanges: (file: string) => Promise<void>;
  readonly drafts: string;
  readonly root: LayeredRoot;
  readonly tests: LayeredRoot | null;
}

export interface TakenWorkspace {
  readonly changes: LayerInfo;
  readonly dropped: readonly Dropped[];
}

function* entriesOf(root: Made, draft: string): Generator<NewEntry> {
  const firstNames = new Map<number, string>();

  function entryOf({ kind, attributes, target, content }: Made, parts: string[]): NewEntry {
    const named = { ...attributes, parts };
    if (kind === "folder") return { ...named, type: "directory" };
    if (target !== undefined) return { ...named, type: "symlink", linkName: target };
    if (content === undefined) {
      return { ...named, type: "file", parts: parts.with(-1, `.wh.${parts.at(-1)}`) };
    }
    if ("path" in content) {
      const bytes = Buffer.from(content.bytes);
      return { ...named, type: "file", bytes: bytes.length, content: () => Readable.from([bytes]) };
    }
    const { offsetBytes: start, bytes } = content;
    const linkName = firstNames.get(start);
    if (linkName !== undefined) return { ...named, type: "link", linkName };
    firstNames.set(start, parts.join("/"));
    const read = (): Readable => createReadStream(draft, { start, end: start + bytes - 1 });
    return { ...named, type: "file", bytes, content: read };
  }

  function* walk(folder: Made, parts: readonly string[]): Generator<NewEntry> {
    for (const [name, child] of folder.children!) {
      yield entryOf(child, [...parts, name]);
      if (child.kind === "folder") yield* walk(child, [...parts, name]);
    }
  }

  yield* walk(root, []);
}

/** A wrong request is refused before any packing. A `conflict` is the sandbox's own doing. */
export async function takeWorkspace(
  parts: WorkspaceParts,
  wishes: Wishes,
): Promise<TakenWorkspace> {
  const image = await viewOf(parts, parts.root, false);
  const tests = parts.tests === null ? undefined : await viewOf(parts, parts.tests, true);
  const clean = stacked(tests ? [image, tests] : [image]);
  const rules = await rulesOf(clean, wishes);
  const draft = join(parts.drafts, randomUUID());
  const drops = new Drops();
  let tar: Readable | undefined;
  try {
    await parts.packChanges(draft);
    const made = await merge({ image, tests }, rules, await readChanges(draft, rules.root), drops);
    await dropStraySymlinks(clean, made, rules.root, drops);
    tar = Readable.from(writeTar(entriesOf(made, draft)), { objectMode: false });
    return { changes: await parts.tars.add(tar), dropped: drops.all };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw fieldProblem("workspace", `it cannot be verified: ${error.message}`, "conflict");
  } finally {
    tar?.destroy();
    await rm(draft, { force: true });
  }
}
