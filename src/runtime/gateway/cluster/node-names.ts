/** Finds the node that an operator means. */
import { closestName } from "../../../config/suggest.ts";
import { problem, quoted } from "../../problem.ts";
import type { EdgeRow, Roster } from "./roster.ts";

const maxNameLength = 253;

/** In the order of their numbers. A row without a name is of an edge whose first join broke off. */
export function listedRows({ rows }: Pick<Roster, "rows">): EdgeRow[] {
  const listed = [...rows.values()].filter(({ isRemoved, name }) => !isRemoved && name !== "");
  return listed.sort((a, b) => a.node - b.node);
}

/** By its number, or else by a name that only it has. Refresh the roster first. */
export function resolveNode(roster: Pick<Roster, "rows">, written: string): EdgeRow {
  const rows = listedRows(roster);
  const numbered = rows.find(({ node }) => String(node) === written);
  if (numbered !== undefined) return numbered;
  // The number of one that was removed must not come to mean a node of that name.
  const isNumber = String(Number(written)) === written && roster.rows.has(Number(written));
  const named = isNumber ? [] : rows.filter(({ name }) => name === written);
  if (named.length === 1) return named[0]!;
  if (named.length > 1) {
    const numbers = named.map(({ node }) => node).join(", ");
    throw problem(
      "conflict",
      `the nodes ${numbers} are all named ${quoted(written)}; give a number`,
    );
  }
  const names = rows.map(({ name }) => name);
  const near = closestName(written.slice(0, maxNameLength), names);
  const hint = near === undefined ? "dsec node ls lists them" : `did you mean ${quoted(near)}?`;
  throw problem("not-found", `there is no node ${quoted(written)}; ${hint}`);
}
