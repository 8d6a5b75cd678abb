/** The simulator as Effects. */
import * as Effect from "effect/Effect";
import { Core, coreLayer } from "../core/core.ts";
import { attemptInput, type InputError } from "../core/errors.ts";
import type { OwnPolicies } from "../core/policies/types.ts";
import type { SimulationResult } from "./result.ts";
import { type Progress, runScenario } from "./run.ts";
import { readScenarioAndPolicies, type ScenarioSource } from "./scenario/load.ts";

export interface SimulateOptions extends ScenarioSource {
  /** Your own policies, in place of those that the scenario names or its module exports. */
  readonly policies?: OwnPolicies | undefined;
  readonly onProgress?: ((progress: Progress) => void) | undefined;
}

export function overlaid(under: OwnPolicies, over: OwnPolicies = {}): OwnPolicies {
  const given = <Part extends object>(part: Part | undefined): Partial<Part> =>
    Object.fromEntries(Object.entries(part ?? {}).filter(([, it]) => it)) as Partial<Part>;
  return {
    ...under,
    ...given(over),
    overcommit: { ...under.overcommit, ...given(over.overcommit) },
  };
}

/** Runs a scenario to its end. The same scenario and seed give the same result. */
export function simulate(
  options: SimulateOptions = {},
): Effect.Effect<SimulationResult, InputError> {
  const { policies, onProgress } = options;
  return Effect.flatMap(
    attemptInput(() => readScenarioAndPolicies(options)),
    ({ scenario, own }) =>
      Effect.flatMap(Core, (core) =>
        attemptInput((signal) => runScenario(scenario, core, { onProgress, signal })),
      ).pipe(Effect.provide(coreLayer(scenario.policy, overlaid(own, policies)))),
  );
}
