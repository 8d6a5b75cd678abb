/** What the commands that read a scenario have in common. */
import * as Args from "@effect/cli/Args";
import * as Options from "@effect/cli/Options";
import * as Effect from "effect/Effect";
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
    Args.optional,
    Args.map(Option.getOrUndefined),
  ),
  set: Options.text("set").pipe(
    Options.withPseudoName("PATH=VALUE"),
    Options.withDescription("Change one setting, such as cluster.nodes=80. May be repeated."),
    Options.repeated,
  ),
  seed: optionalText("seed", "N", "The seed of all randomness."),
};

interface ScenarioInputs {
  readonly scenario: string | undefined;
  readonly set: readonly string[];
  readonly seed: string | undefined;
  readonly trace?: string | undefined;
  readonly format?: string | undefined;
}

/** The settings that have a flag of their own. */
const pathByFlag = { seed: "seed", trace: "workload.trace", format: "workload.format" } as const;

const traceName = /\.(csv|tsv|jsonl|ndjson|swf)(\.gz)?$/i;

/** Hands `use` the scenario that the inputs describe. Its errors name the flags as written. */
export function withScenario<A>(
  inputs: ScenarioInputs,
  use: (source: ScenarioSource) => Effect.Effect<A, InputError>,
): Effect.Effect<A, InputError> {
  const { scenario: file, set } = inputs;
  if (file !== undefined && traceName.test(file)) {
    const message = `${file}: this is a trace, not a scenario; write dsec sim --trace ${file}`;
    return Effect.fail(new InputError({ message }));
  }
  const flags = (["seed", "trace", "format"] as const).flatMap((name) => {
    const [path, text] = [pathByFlag[name], inputs[name]];
    if (text === undefined) return [];
    return [{ path, written: `--${name} ${text}`, override: `${path}=${JSON.stringify(text)}` }];
  });
  const asWritten = (message: string): string =>
    flags.reduce(
      (text, { path, written, override }) =>
        text.replace(`--set ${override}: ${path}:`, () => `${written}:`),
      message,
    );
  return use({ file, set: [...set, ...flags.map((it) => it.override)] }).pipe(
    Effect.mapError(({ message }) => new InputError({ message: asWritten(message) })),
  );
}
