/** What the commands that read a scenario have in common. */
import * as Args from "@effect/cli/Args";
import * as Options from "@effect/cli/Options";
import * as Option from "effect/Option";
import { InputError } from "../core/errors.ts";
import type { ScenarioSource } from "../sim/scenario/load.ts";

export function optionalText(
  name: string,
  hint: string,
  description: string,
): Options.Options<string | undefined> {
  return Options.text(name).pipe(
    Options.withPseudoName(hint),
    Options.withDescription(description),
    Options.optional,
    Options.map(Option.getOrUndefined),
  );
}

export const scenarioInputs = {
  scenario: Args.text({ name: "SCENARIO" }).pipe(
    Args.withDescription("A YAML or JSON file. Everything has a default."),
    Args.repeated,
  ),
  set: Options.text("set").pipe(
    Options.withPseudoName("PATH=VALUE"),
    Options.withDescription("Change one setting, such as cluster.nodes=80."),
    Options.repeated,
  ),
  seed: optionalText("seed", "N", "The seed of all randomness."),
};

interface ScenarioInputs {
  readonly scenario: readonly string[];
  readonly set: readonly string[];
  readonly seed: string | undefined;
}

/** `flags` are settings that have a flag of their own, by path. Throws an `InputError`. */
export function sourceOf(
  { scenario, set, seed }: ScenarioInputs,
  flags: Readonly<Record<string, string | undefined>> = {},
): ScenarioSource {
  // The parser hands over a flag that it does not know as an argument.
  const flag = scenario.find((it) => it.startsWith("-"));
  if (flag !== undefined)
    throw new InputError({ message: `unknown or repeated flag ${flag}; see --help` });
  if (scenario.length > 1)
    throw new InputError({ message: `expected one scenario, got ${scenario.join(" and ")}` });
  const fromFlags = Object.entries({ seed, ...flags }).flatMap(([path, text]) =>
    text === undefined ? [] : [`${path}=${JSON.stringify(text)}`],
  );
  return { file: scenario[0], set: [...set, ...fromFlags] };
}
