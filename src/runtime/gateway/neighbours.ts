/** Sandboxes reach each other only within a node, so rules that name one tie theirs to that node. */
import type { NetworkRules } from "../../sdk/api/network.ts";
import { parseId } from "../link/ids.ts";
import { parseEntry } from "../network/entries.ts";
import { fieldProblem } from "../problem.ts";
import type { Edges } from "./edges.ts";

/** For rules that have been checked. `own` is the sandbox's node, if it has one yet. */
export function nodeForRules(
  edges: Edges,
  { allow = [] }: NetworkRules = {},
  own: number | null = null,
): number | null {
  let wanted = own;
  for (const [index, text] of allow.entries()) {
    const entry = parseEntry(text);
    if (entry.kind !== "sandbox") continue;
    const [field, id] = [`network.allow[${index}]`, parseId(entry.id)];
    if (edges.hasEnded(id)) throw fieldProblem(field, `${entry.id} was lost with its node`);
    wanted ??= id.node;
    if (id.node === wanted) continue;
    const other = own === null ? "an earlier rule names one" : "this sandbox is";
    const cause = `${entry.id} is on node ${id.node}, and ${other} on node ${wanted}`;
    throw fieldProblem(
      field,
      `${cause}; sandboxes reach each other only within a node`,
      "unsupported",
    );
  }
  return wanted;
}
