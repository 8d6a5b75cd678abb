/** The simulator as Effects. */
import * as Effect from "effect/Effect";
import { Core, coreLayer } from "../core/core.ts";
import { attemptInput, type InputError } from "../core/errors.ts";
import type { OwnPolicies } from "../core/policies/types.ts";
import type { SimulationResult } from "./result.ts";
import { type Progress, runScenario } from "./run.ts";
import { readScenarioAndPolicies, type Scenario, type ScenarioSource } from "./scenario/load.ts";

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

export function simulateLoaded(
  { scenario, own }: { readonly scenario: Scenario; readonly own: OwnPolicies },
  { policies, onProgress }: Omit<SimulateOptions, keyof ScenarioSource>,
): Effect.Effect<SimulationResult, InputError> {
  return Effect.flatMap(Core, (core) =>
    attemptInput((signal) => runScenario(scenario, core, { onProgress, signal })),
  ).pipe(Effect.provide(coreLayer(scenario.policy, overlaid(own, policies))));
}

/** Runs a scenario to its end. The same scenario and seed give the same result. */
export function simulate(
  options: SimulateOptions = {},
): Effect.Effect<SimulationResult, InputError> {
  return Effect.flatMap(
    attemptInput(() => readScenarioAndPolicies(options)),
    (loaded) => simulateLoaded(loaded, options),
  );
}
