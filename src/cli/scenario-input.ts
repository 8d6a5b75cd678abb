/** What the commands that read a scenario have in common. */
import { InputError } from "../core/errors.ts";
import type { ScenarioSource } from "../sim/scenario/load.ts";
import { flag, optionalOperand, refuse, repeated } from "./definition.ts";

export const scenarioInputs = {
  scenario: optionalOperand("SCENARIO", "A YAML or JSON file. Everything has a default."),
  set: repeated(
    flag("--set", "PATH=VALUE", "Change one setting, such as cluster.nodes=80. May be repeated."),
  ),
  seed: flag("--seed", "N", "The seed of all randomness."),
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

/** `dsec policy check` takes a module as its operand, so people try that with other commands. */
export function refuseModule(file: string | undefined): void {
  if (file === undefined || !/\.[cm]?[jt]s$/i.test(file)) return;
  refuse(`${file}: this is a policy module; give it as --set policy.module=${file}`);
}

/** Hands `use` the scenario that the inputs describe. Its errors name the flags as written. */
export async function withScenario<A>(
  inputs: ScenarioInputs,
  use: (source: ScenarioSource) => Promise<A>,
): Promise<A> {
  const { scenario: file, set } = inputs;
  if (file !== undefined && traceName.test(file)) {
    refuse(`${file}: this is a trace, not a scenario; give it as --trace ${file}`);
  }
  refuseModule(file);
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
  return use({ file, set: [...set, ...flags.map((it) => it.override)] }).catch((error: unknown) => {
    if (error instanceof InputError) refuse(asWritten(error.message));
    throw error;
  });
}
