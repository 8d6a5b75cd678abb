/** What each kind of change makes of the policy's standing. */
import { isDeepStrictEqual } from "node:util";
import { closestName } from "../../../config/suggest.ts";
import type { PolicyBlock } from "../../../sdk/api/policy.ts";
import { hashOfModule } from "../../policy/module-files.ts";
import { fieldProblem, problem, quoted } from "../../problem.ts";
import type { EdgeRow } from "../cluster/roster.ts";
import type { Candidate, PolicyLog, Signature, Standing } from "./log.ts";

const maxUndo = 100;

/** A module is known by its files, and not by its name alone. */
export function comparable({ policy, module }: Candidate): PolicyBlock {
  if (module === null) return policy;
  return { ...policy, module: `${module.entry} (${hashOfModule(module)})` };
}

/** One that is in force or on trial keeps its number. */
export async function numberFor(
  log: PolicyLog,
  standing: Standing | undefined,
  candidate: Candidate,
  signature: Signature,
): Promise<number> {
  for (const version of [standing?.version, standing?.trial?.version]) {
    if (version === undefined) continue;
    const known = comparable(await log.version(version));
    if (isDeepStrictEqual(known, comparable(candidate))) return version;
  }
  return log.addVersion(candidate, signature);
}

/** It ends any trial. */
export function inForce(standing: Standing, version: number): Standing {
  if (version === standing.version) return { ...standing, trial: null };
  const undo = [...standing.undo, standing.version].slice(-maxUndo);
  return { ...standing, version, trial: null, undo };
}

export function onTrial(standing: Standing, version: number, nodes: readonly number[]): Standing {
  if (version !== standing.version) return { ...standing, trial: { version, nodes } };
  throw problem(
    "conflict",
    `that is version ${version}, which is in force: there is nothing to try`,
  );
}

export function undone(standing: Standing): Standing {
  const { version, trial, undo } = standing;
  if (trial !== null) return { ...standing, trial: null };
  if (undo.length > 0) return { ...standing, version: undo.at(-1)!, undo: undo.slice(0, -1) };
  throw problem("conflict", `no version came before ${version}; name the one to go to`);
}

/** A name stands for every edge that has it. */
export function nodesNamed(edges: readonly EdgeRow[], names: readonly string[]): number[] {
  const nodes = names.flatMap((name) => {
    const numbered = edges.filter(({ node }) => String(node) === name);
    const found = numbered.length > 0 ? numbered : edges.filter((it) => it.name === name);
    if (found.length > 0) return found.map(({ node }) => node);
    const near = closestName(name, [...new Set(edges.map((it) => it.name))]);
    const hint = near === undefined ? "dsec node ls lists them" : `did you mean ${near}?`;
    throw fieldProblem("edges", `no edge has the name or number ${quoted(name)}; ${hint}`);
  });
  return [...new Set(nodes)].sort((a, b) => a - b);
}
