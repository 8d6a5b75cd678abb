/** Runs a module's policies on generated scenarios, and shrinks the first that fails. */
import { accessSync, constants, statSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import fc, { type Arbitrary } from "fast-check";
import { loadPolicyModule } from "../../config/policy-module.ts";
import { refuse } from "../../config/written.ts";
import { readScenario, type Scenario } from "../../sim/scenario/load.ts";
import { bound, scenarios, type ScenarioValue } from "./arbitraries.ts";
import { messageOf } from "./audit.ts";
import type { InnerOptions, InvariantOptions } from "./check-scenario.ts";
import type { Situation } from "./exercise.ts";
import type { Violation } from "./invariant.ts";
import { instantiator } from "./module.ts";
import { Search } from "./search.ts";
import { pathFrom, scenarioText, withOverride, withValue } from "./scenario-text.ts";

export interface PolicyCheckOptions extends InvariantOptions {
  /** The policy file. Without one, the built-in policies that `set` names are checked. */
  readonly module?: string | URL | undefined;
  /** Default 100. */
  readonly runs?: number | undefined;
  /** Default 1. */
  readonly seed?: number | undefined;
  /** `PATH=VALUE` strings, applied to every scenario. */
  readonly set?: readonly string[] | undefined;
  /** Default `scenarios()`. */
  readonly scenarios?: Arbitrary<ScenarioValue> | undefined;
  /** Where to write the shrunk scenario of a failure. */
  readonly out?: string | undefined;
}

export interface PolicyFailure {
  readonly violation: Violation;
  /** The shrunk scenario, as YAML. */
  readonly scenario: string;
  /** Where it was written, if anywhere. */
  readonly file?: string;
}

export interface PolicyCheck {
  readonly formatVersion: 1;
  readonly seed: number;
  /** Up to and with the one that failed. The counts below are over these. */
  readonly runs: number;
  readonly checked: readonly string[];
  readonly sandboxes: { readonly requested: number; readonly started: number };
  /** The runs in which each came about. */
  readonly exercised: Readonly<Record<Situation, number>>;
  /** Of each method of the module, such as `placement.score`. A zero means that it is untested. */
  readonly calls: Readonly<Record<string, number>>;
  /** Set if `queueing.compare` was at times positive and never negative. */
  readonly ordersNothing?: true;
  readonly failure?: PolicyFailure;
}

const maxRuns = 1_000_000;

/** Before the runs, so that a slip costs neither the wait nor the file that it would overwrite. */
function checkOut(out: string): void {
  if (!/\.ya?ml$/i.test(out)) refuse(out, "expected a name that ends in .yaml");
  try {
    accessSync(dirname(out), constants.W_OK);
    if (statSync(out, { throwIfNoEntry: false })?.isDirectory()) throw new Error("it is a folder");
  } catch (error) {
    const isMissing = (error as NodeJS.ErrnoException).code === "ENOENT";
    refuse(out, isMissing ? "its folder does not exist" : `cannot write this: ${messageOf(error)}`);
  }
}

export function pathOf(module: string | URL): string {
  const isUrl = module instanceof URL || module.startsWith("file:");
  return isUrl ? fileURLToPath(module) : resolve(module);
}

/** Settings that name a file would not resolve from the shrunk scenario. */
async function checkSettings(sample: unknown, set: readonly string[]): Promise<Scenario> {
  const scenario = await readScenario({ value: sample, set });
  const { policy, workload, cluster } = scenario;
  if ((policy.module ?? workload.trace ?? cluster.nodeList) !== undefined) {
    refuse("--set", "policy.module, workload.trace and cluster.nodeList cannot be set for a check");
  }
  const costsFile = set.find((it) => /^costs\s*=[^{]*[./]/i.test(it));
  if (costsFile !== undefined) refuse(`--set ${costsFile}`, "a check needs the costs as a map");
  return scenario;
}

export async function searchForFailure(
  options: PolicyCheckOptions,
  inner: Pick<InnerOptions, "wrapCore"> & { readonly onLoaded?: () => void } = {},
): Promise<PolicyCheck> {
  const { runs = 100, seed = 1, set = [], out, invariants } = options;
  bound("runs", runs, 1, maxRuns);
  bound("seed", seed, 0, 2 ** 32 - 1);
  if (out !== undefined) checkOut(out);
  const module = options.module === undefined ? undefined : pathOf(options.module);
  if (module !== undefined) await loadPolicyModule(module);
  inner.onLoaded?.();
  const generated = options.scenarios ?? scenarios();
  const { check } = await checkSettings(fc.sample(generated, { seed, numRuns: 1 })[0], set);
  const skip = [...new Set([...(check?.skip ?? []), ...(options.skip ?? [])])];
  const settled = generated.map((it) => {
    const changed = set.reduce(withOverride, it) as ScenarioValue;
    const value = { ...changed, check: changed.check ?? {} };
    return skip.length > 0 ? withValue(value, ["check", "skip"], skip) : value;
  });

  // The module is loaded apart from the scenario, which would compile it anew for each run.
  const search = new Search({
    invariants,
    wrapCore: inner.wrapCore,
    instantiate: instantiator(module),
  });
  let thrown: { readonly error: unknown } | undefined;
  const passes = async (value: unknown): Promise<boolean> =>
    thrown !== undefined ||
    search.passes(value).catch((error: unknown) => ((thrown = { error }), false));
  await fc.check(fc.asyncProperty(settled, passes), { seed, numRuns: runs, unbiased: true });
  if (thrown !== undefined) throw thrown.error;

  const { checked, sandboxes, exercised, calls, signs, first } = search;
  const report = {
    formatVersion: 1,
    seed,
    runs: search.runs,
    checked,
    sandboxes,
    exercised,
    calls,
    ...(signs.has(1) && !signs.has(-1) && { ordersNothing: true as const }),
  } as const;
  if (first === undefined) return report;
  await search.simplify();
  const again = await search.violationIn(search.smallest);
  const { value, violation } = again ? { value: search.smallest, violation: again } : first;
  const path = module === undefined || out === undefined ? module : pathFrom(out, module);
  const named = path === undefined ? value : withValue(value, ["policy", "module"], path);
  const scenario = scenarioText(
    named,
    `Violates ${JSON.stringify(violation.invariant)}. Run it with dsec sim.`,
  );
  if (out !== undefined) writeFileSync(out, scenario);
  return { ...report, failure: { violation, scenario, ...(out !== undefined && { file: out }) } };
}

/** Resolves for a violation too. Rejects with an `InputError` for a bad module or option. */
export function checkPolicy(options: PolicyCheckOptions): Promise<PolicyCheck> {
  return searchForFailure(options);
}
