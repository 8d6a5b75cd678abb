/**
 * Decides what of an agent's changes the verifier gets. The outcome is a layer that lies on the
 * image and the tests and covers nothing of the tests. So it has no opaque folder, but names each
 * deletion, and it lists every folder on the way, so that no unpacker follows a symlink.
 */
import { bytesOf } from "../../../archive/names.ts";
import { makePacer } from "../../../archive/pace.ts";
import { limits } from "../../../sdk/api/limits.ts";
import type { Dropped } from "../../../sdk/api/verifications.ts";
import type { GivenFile } from "../../link/messages.ts";
import { type Change, type ChangedFolder, deletion, type Leaf } from "./changes.ts";
import { matches, type Rule, type Rules } from "./rules.ts";
import { type Attributes, listingOf, present, type Shown } from "./view.ts";

/** One name of the new layer. */
export interface Made extends Shown {
  readonly content?: Leaf | GivenFile;
  readonly children?: Map<string, Made>;
  /** Whether the image has something under this name. */
  readonly covers?: boolean;
}

/** One path, and what each party has there. */
interface Spot {
  readonly parts: readonly string[];
  readonly image: Shown | undefined;
  readonly tests: Shown | undefined;
  readonly rule: Rule | undefined;
  readonly change: Change | undefined;
  readonly zone: "outside" | "workspace" | "fixed";
}

/** Later than 1980, before which zip has no dates. */
const usual = { mode: 0o755, uid: 0, gid: 0, mtime: new Date("2000-01-01T00:00:00Z") };

export const gone: Made = { kind: "gone", isOfTests: false, attributes: { ...usual, mode: 0o600 } };

/** The first of the changes that the verifier did not get. */
export class Drops {
  readonly all: Dropped[] = [];

  note(parts: readonly string[], cause: Dropped["cause"]): void {
    if (this.all.length >= limits.droppedPaths) return;
    this.all.push({ path: bytesOf(`/${parts.join("/")}`).toString(), cause });
  }
}

/** Only the mode and owner of a folder that leads to no tests are the agent's to set. */
function attributesOf({ image, tests, rule, change, zone }: Spot): Attributes {
  const own = zone === "workspace" && change?.type === "folder" ? change.attributes : null;
  const below = image?.kind === "folder" && !tests?.isOpaque ? image.attributes : undefined;
  if (tests === undefined && !rule?.holdsFiles) return own ?? below ?? usual;
  const ofNewWorkspace = own && rule?.isWorkspace ? { ...own, mode: 0o755 } : undefined;
  return below ?? ofNewWorkspace ?? tests?.attributes ?? usual;
}

class Merge {
  private readonly ignoredNames: Rules["ignoredNames"];
  private readonly drops: Drops;
  private readonly pace = makePacer();

  constructor({ ignoredNames }: Rules, drops: Drops) {
    this.ignoredNames = ignoredNames;
    this.drops = drops;
  }

  /** `stays` is true if the folder has something in it, whatever the agent did to the folder. */
  async folderAt(spot: Spot): Promise<{ made: Made; stays: boolean }> {
    const { parts, rule, change, zone } = spot;
    const [image, tests] = [await listingOf(spot.image), await listingOf(spot.tests)];
    const changes = change?.type === "folder" ? change.children : undefined;
    const isEmptied = change !== undefined && (change.type !== "folder" || change.isOpaque);
    const names = new Set(rule?.children.keys());
    if (zone === "workspace") {
      for (const from of [changes, tests, isEmptied ? image : undefined]) {
        for (const name of from?.keys() ?? []) names.add(name);
      }
    }
    const children = new Map<string, Made>();
    let stays = spot.tests !== undefined;
    for (const name of [...names].sort()) {
      await this.pace();
      const child: Spot = {
        parts: [...parts, name],
        image: spot.tests?.isOpaque ? undefined : present(image.get(name)),
        tests: tests.get(name),
        rule: rule?.children.get(name),
        change: changes?.get(name) ?? (isEmptied ? deletion : undefined),
        zone,
      };
      const made = await this.decide(child);
      if (made !== undefined) children.set(name, made);
      stays ||= present(made ?? child.image) !== undefined;
    }
    const list = (): Promise<Map<string, Made>> => Promise.resolve(children);
    const [isOfTests, attributes] = [!!rule?.holdsFiles && !rule.isWorkspace, attributesOf(spot)];
    return { made: { kind: "folder", isOfTests, attributes, children, list }, stays };
  }

  /** Undefined leaves the path as the image and the tests have it. */
  private async decide(given: Spot): Promise<Made | undefined> {
    const { parts, image, tests, rule, change } = given;
    const zone = given.zone === "outside" && rule?.isWorkspace ? "workspace" : given.zone;
    const cause = zone === "fixed" ? null : this.whyFixed(given);
    if (cause !== null && zone === "workspace") {
      const isChange = change !== undefined && (change !== deletion || image !== undefined);
      if (isChange) this.drops.note(parts, cause);
    }
    if (rule?.file !== undefined) {
      const attributes = { ...usual, mode: rule.file.mode };
      return { kind: "file", isOfTests: true, attributes, content: rule.file };
    }
    if (cause !== null || zone === "fixed") {
      if (!rule?.holdsFiles) return undefined;
      const fixed = { ...given, tests: present(tests), change: undefined, zone: "fixed" as const };
      return (await this.folderAt(fixed)).made;
    }
    const spot = { ...given, zone };
    if (zone === "workspace" && change !== undefined) return this.changed(spot, change);
    const { made } = await this.folderAt(spot);
    // Or else the tests' image would take a folder of the workspace from its owner.
    const isCovered = tests !== undefined && image?.kind === "folder";
    const isOurs = zone === "workspace" || leadsToWorkspace(rule);
    return made.children!.size > 0 || (isCovered && isOurs) ? made : undefined;
  }

  private async changed(spot: Spot, change: Change): Promise<Made | undefined> {
    const { parts, image, tests, rule } = spot;
    if (change.type === "folder") return (await this.folderAt(spot)).made;
    const mayStay = tests !== undefined || rule !== undefined || this.ignoredNames.length > 0;
    const rest = mayStay ? await this.folderAt(spot) : null;
    const cleared = rest?.stays ? rest.made : image && gone;
    if (change.type === "deletion") return cleared;
    const { leaf } = change;
    const isForFolder =
      rest?.stays ||
      rule?.isFolder ||
      (rule?.isWorkspace && (leaf?.type === "symlink" || image?.kind === "folder"));
    if (leaf === null || leaf.type === "special" || isForFolder) {
      this.drops.note(parts, isForFolder ? "not-a-folder" : "special");
      return cleared;
    }
    const { type: kind, attributes, target } = leaf;
    const made = { kind, isOfTests: false, attributes, covers: image !== undefined };
    return kind === "symlink" ? { ...made, target } : { ...made, content: leaf };
  }

  private whyFixed({ parts, tests, rule, zone }: Spot): Dropped["cause"] | null {
    if (rule?.file || (tests && (tests.kind !== "folder" || tests.isOpaque))) return "tests";
    const name = parts.at(-1)!;
    const isNamed = zone === "workspace" && this.ignoredNames.some((it) => matches(it, name));
    return rule?.isIgnored || isNamed ? "ignored" : null;
  }
}

function leadsToWorkspace(rule: Rule | undefined): boolean {
  return rule?.isWorkspace ?? [...(rule?.children.values() ?? [])].some(leadsToWorkspace);
}

/** Returns the root of the new layer. */
export async function merge(
  { image, tests }: { readonly image: Shown; readonly tests: Shown | undefined },
  rules: Rules,
  change: ChangedFolder,
  drops: Drops,
): Promise<Made> {
  const root = { parts: [], image, tests, rule: rules.root, change, zone: "outside" as const };
  return (await new Merge(rules, drops).folderAt(root)).made;
}
