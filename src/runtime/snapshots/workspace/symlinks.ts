/** An agent's symlink must not make a test read its own expected output as the agent's answer. */
import { refuse } from "../../../archive/errors.ts";
import { makePacer } from "../../../archive/pace.ts";
import { mountPoints } from "../platform-files.ts";
import { type Drops, gone, type Made } from "./merge.ts";
import type { Rule } from "./rules.ts";
import { type Destination, follow, listingOf, type Shown, stacked } from "./view.ts";

/** Each link may lead through 40 others, which may be long. */
const maxSteps = 10_000_000;

function* symlinksIn(folder: Made, parts: readonly string[]): Generator<[Made, string[]]> {
  for (const [name, child] of folder.children ?? []) {
    if (child.kind === "symlink") yield [folder, [...parts, name]];
    else if (child.kind === "folder") yield* symlinksIn(child, [...parts, name]);
  }
}

function isInWorkspace(root: Rule, parts: readonly string[]): boolean {
  let rule: Rule | undefined = root;
  return parts.some((name) => (rule = rule?.children.get(name))?.isWorkspace);
}

/** A dropped link counts as a deletion, so that no link which stays leads anywhere new. */
export async function dropStraySymlinks(
  clean: Shown,
  layer: Made,
  rules: Rule,
  drops: Drops,
): Promise<void> {
  const whole = stacked([clean, layer]);
  const pace = makePacer();
  const holdsTests = new Map<Shown, boolean>();
  let steps = 0;
  const onStep = (): Promise<void> =>
    ++steps > maxSteps ? refuse(`its symlinks take more than ${maxSteps} steps to follow`) : pace();

  async function isStray({ parts, found, obstacle }: Destination): Promise<boolean> {
    if (obstacle !== null) return obstacle !== "file";
    // The tests may yet write there.
    if (found === undefined) return !isInWorkspace(rules, parts);
    if (!holdsTests.has(found)) {
      const children = [...(await listingOf(found)).values()];
      const hasTestFile = children.some((it) => it.isOfTests && it.kind === "file");
      holdsTests.set(found, found.isOfTests || hasTestFile);
    }
    return holdsTests.get(found)!;
  }

  const strays: [Made, string[]][] = [];
  for (const link of symlinksIn(layer, [])) {
    if (await isStray(await follow(whole, link[1], mountPoints, onStep))) strays.push(link);
  }
  for (const [{ children }, parts] of strays) {
    const name = parts.at(-1)!;
    if (children!.get(name)!.covers) children!.set(name, gone);
    else children!.delete(name);
    drops.note(parts, "symlink");
  }
}
