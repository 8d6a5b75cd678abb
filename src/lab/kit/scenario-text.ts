/** Turns a generated scenario and the user's settings into one file that needs no flags. */
import { realpathSync } from "node:fs";
import { dirname, relative, resolve, sep } from "node:path";
import { Document, isCollection, visit } from "yaml";
import { foldName } from "../../config/suggest.ts";
import { readOverride } from "../override.ts";

type Tree = Record<string, unknown>;

const isTree = (value: unknown): value is Tree => typeof value === "object" && value !== null;

/** As `--set` does it: a map replaces what was there, and a name stands for `{ name }`. */
export function withValue(
  tree: unknown,
  [step, ...rest]: readonly string[],
  value: unknown,
): unknown {
  if (step === undefined) return value;
  if (Array.isArray(tree)) {
    const at = Number(step);
    return Object.assign([...(tree as unknown[])], { [at]: withValue(tree[at], rest, value) });
  }
  const map = isTree(tree) ? tree : typeof tree === "string" ? { name: tree } : {};
  const key = Object.keys(map).find((it) => foldName(it) === foldName(step)) ?? step;
  return { ...map, [key]: withValue(Object.hasOwn(map, key) ? map[key] : undefined, rest, value) };
}

export function withOverride(tree: unknown, text: string): unknown {
  const { steps, value } = readOverride(text);
  return withValue(tree, steps, value);
}

/** A path to `target` that holds from the file's folder, even if that is behind a link. */
export function pathFrom(file: string, target: string): string {
  const folder = dirname(resolve(file));
  if (realpathSync(folder) !== folder && relative(folder, target).startsWith("..")) return target;
  const path = relative(folder, target).split(sep).join("/");
  return path.startsWith("../") ? path : `./${path}`;
}

const maxFlowLength = 80;

export function scenarioText(value: unknown, comment: string): string {
  const document = new Document(value, { aliasDuplicateObjects: false });
  document.commentBefore = ` ${comment}`;
  visit(document, (_, node, path) => {
    if (!isCollection(node) || path.length < 2) return;
    node.flow = JSON.stringify(node).length <= maxFlowLength;
  });
  return document.toString({ lineWidth: 0 });
}
