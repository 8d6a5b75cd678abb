/** Runs a user's module many times, so that no run inherits what another left in its variables. */
import { readFileSync } from "node:fs";
import { policiesIn } from "../../config/policy-exports.ts";
import { moduleRunner } from "../../config/policy-runner.ts";
import { decodeText } from "../../config/text.ts";
import type { OwnPolicies } from "../../core/policies/types.ts";
import type { Invariant } from "./invariant.ts";
import { invariantsIn } from "./own-invariants.ts";

export interface Instance {
  readonly policies: OwnPolicies;
  readonly invariants: readonly Invariant[];
}

export type Instantiate = () => Promise<Instance>;

/** For a module that `loadPolicyModule` has accepted. */
export function instantiator(path: string | undefined): Instantiate {
  if (path === undefined) return () => Promise.resolve({ policies: {}, invariants: [] });
  const source = decodeText(readFileSync(path));
  let run: (() => Promise<unknown>) | undefined;
  return async () => {
    run ??= await moduleRunner(path, source);
    const exported = await run();
    return { policies: policiesIn(exported, path), invariants: invariantsIn(exported, path) };
  };
}
