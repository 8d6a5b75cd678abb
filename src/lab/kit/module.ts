/** Runs a user's module many times, so that no run inherits what another left in its variables. */
import { readFileSync } from "node:fs";
import { createJiti, type TransformOptions, type TransformResult } from "jiti";
import { policiesIn } from "../../config/policy-exports.ts";
import { decodeText } from "../../config/text.ts";
import { refuse } from "../../config/written.ts";
import type { OwnPolicies } from "../../core/policies/types.ts";
import type { Invariant } from "./invariant.ts";

export interface Instance {
  readonly policies: OwnPolicies;
  readonly invariants: readonly Invariant[];
}

export type Instantiate = () => Promise<Instance>;

export function asInvariants(value: unknown, place: string): readonly Invariant[] {
  const isInvariant = (it: Partial<Invariant> | null | undefined): boolean =>
    typeof it?.name === "string" && it.name !== "" && typeof it.watch === "function";
  if (Array.isArray(value) && value.every(isInvariant)) return value as Invariant[];
  return refuse(place, "expected an array of objects, each with a name and a watch function");
}

/** For a module that `loadPolicyModule` has accepted. */
export function instantiator(path: string | undefined): Instantiate {
  if (path === undefined) return () => Promise.resolve({ policies: {}, invariants: [] });
  const source = decodeText(readFileSync(path));
  const options = { fsCache: false, moduleCache: false, interopDefault: false };
  const compile = createJiti(path, options).options.transform!;
  // Compiling takes far longer than a small simulation.
  const compiled = new Map<string, TransformResult>();
  const transform = (file: TransformOptions): TransformResult => {
    const key = `${file.async} ${file.filename}`;
    if (!compiled.has(key)) compiled.set(key, compile(file));
    return compiled.get(key)!;
  };
  const jiti = createJiti(path, { ...options, transform });
  return async () => {
    const how = { filename: path, async: true, forceTranspile: true };
    const exported = (await jiti.evalModule(source, how)) as { invariants?: unknown };
    const invariants = asInvariants(exported.invariants ?? [], `${path}: invariants`);
    return { policies: policiesIn(exported, path), invariants };
  };
}
