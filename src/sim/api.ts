/** The simulator as Effects. */
import * as Effect from "effect/Effect";
import { Core, coreLayer } from "../core/core.ts";
import { attemptInput, type InputError } from "../core/errors.ts";
import type { Policies } from "../core/policies/types.ts";
import type { SimulationResult } from "./result.ts";
import { type Progress, runScenario } from "./run.ts";
import { readScenario, type ScenarioSource } from "./scenario/load.ts";

export interface SimulateOptions extends ScenarioSource {
  /** Your own policies, in place of those that the scenario names. */
  readonly policies?: Partial<Policies> | undefined;
  readonly onProgress?: ((progress: Progress) => void) | undefined;
}

/** Runs a scenario to its end. The same scenario and seed give the same result. */
export function simulate(
  options: SimulateOptions = {},
): Effect.Effect<SimulationResult, InputError> {
  const { policies, onProgress } = options;
  return Effect.flatMap(
    attemptInput(() => readScenario(options)),
    (scenario) =>
      Effect.flatMap(Core, (core) =>
        attemptInput((signal) => runScenario(scenario, core, { onProgress, signal })),
      ).pipe(Effect.provide(coreLayer(scenario.policy, policies))),
  );
}
