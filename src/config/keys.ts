/** What to tell someone who wrote a key that the schema does not have. */
import type * as AST from "effect/SchemaAST";
import { formatPath, listOf } from "./problems.ts";
import { fieldOf, type Form, formsOf, type MapForm, tagsOf } from "./shape.ts";
import { closestName, foldName } from "./suggest.ts";
import type { Path } from "./written.ts";

// A recursive schema has keys at every depth.
const maxSearchDepth = 6;

/** The path of every key in a schema, shallow ones first. */
function keyPaths(root: AST.AST): Path[] {
  const paths: Path[] = [];
  const queue: { ast: AST.AST; path: Path; above: readonly Form[] }[] = [
    { ast: root, path: [], above: [] },
  ];
  for (const { ast, path, above } of queue) {
    if (path.length >= maxSearchDepth) break;
    for (const form of formsOf(ast).filter((it) => !above.includes(it))) {
      const enter = (step: string | number, inner: AST.AST): void => {
        queue.push({ ast: inner, path: [...path, step], above: [...above, form] });
      };
      if (form.kind === "list" && form.tuple.rest[0]) enter(0, form.tuple.rest[0].type);
      if (form.kind !== "map") continue;
      if (form.record !== undefined) enter("NAME", form.record.type);
      for (const field of form.fields) {
        paths.push([...path, field.name]);
        enter(field.name, field.ast);
      }
    }
  }
  return paths;
}

function sharedSteps(a: Path, b: Path): number {
  const firstDifference = a.findIndex((step, index) => step !== b[index]);
  return firstDifference === -1 ? a.length : firstDifference;
}

export interface UnknownKey {
  readonly key: string;
  /** Of the map that holds the key. */
  readonly path: Path;
  readonly form: MapForm;
  /** Every form allowed at `path`. */
  readonly forms: readonly Form[];
  readonly root: AST.AST;
}

function suggestions({ key, path, form, root }: UnknownKey): string[] {
  const names = form.fields.map((it) => it.name);
  const near = closestName(key, names);
  const elsewhere = keyPaths(root)
    .filter((it) => it.length !== path.length + 1 || sharedSteps(it, path) < path.length)
    .sort((a, b) => sharedSteps(b, path) - sharedSteps(a, path));
  const leaves = elsewhere.map((it) => String(it.at(-1)));
  const leaf = closestName(key, leaves);
  // A misspelling of a key far away is a weaker guess than one of a key here.
  const isLikely = leaf !== undefined && (near === undefined || foldName(leaf) === foldName(key));
  const far = isLikely ? elsewhere[leaves.indexOf(leaf)] : undefined;
  return [near, far && formatPath(far)].filter((it) => it !== undefined);
}

export function unknownKey(unknown: UnknownKey): string {
  const { key, form, forms } = unknown;
  if (/:\S|=/.test(key)) return 'unknown key; write "key: value", with a space after the colon';
  if (/\w\.\w/.test(key)) return "unknown key; write each part of a dotted path as a nested key";
  const owners = forms.filter((it) => it.kind === "map").filter((it) => fieldOf(it, key));
  if (owners.length > 0) {
    const names = owners.flatMap((it) => tagsOf(it, "name"));
    return names.length > 0
      ? `applies only with name: ${listOf(names, "or")}`
      : "cannot be combined with the other keys here";
  }
  const guesses = suggestions(unknown);
  if (guesses.length > 0) return `unknown key; did you mean ${listOf(guesses, "or")}?`;
  const names = form.fields.map((it) => it.name);
  const known = names.length > 0 ? `expected ${listOf(names, "or")}` : "this map takes none";
  // Inside braces, `cpu: 0,5` reads as `cpu: 0` and a key `5`.
  return `unknown key; ${known}${/^\d/.test(key) ? " (a comma ends a value inside braces)" : ""}`;
}
