/** Runs one scenario under the invariants. */
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { closestName } from "../../config/suggest.ts";
import { refuse } from "../../config/written.ts";
import { Core, coreLayer, type CoreService } from "../../core/core.ts";
import { InputError } from "../../core/errors.ts";
import type { OnFault } from "../../core/policies/faults.ts";
import type { OwnPolicies } from "../../core/policies/types.ts";
import { overlaid } from "../../sim/api.ts";
import type { SimulationResult } from "../../sim/result.ts";
import { type RunOptions, runScenario } from "../../sim/run.ts";
import { readScenario, type Scenario, type ScenarioSource } from "../../sim/scenario/load.ts";
import { Check } from "../../sim/scenario/schema.ts";
import type { World } from "../../sim/world.ts";
import { Audit, messageOf } from "./audit.ts";
import type { InnerRun } from "./checker.ts";
import { type Situation, watchSituations } from "./exercise.ts";
import type { Invariant, Violation } from "./invariant.ts";
import { checkers, invariantNames } from "./invariants/index.ts";
import { type Instantiate, instantiator } from "./module.ts";
import { asInvariants, watcherOf } from "./own-invariants.ts";
import { Spy } from "./spy.ts";
import { supervisor } from "./supervisor.ts";

export interface InvariantOptions {
  /** Yours, besides the kit's and those that the module exports as `invariants`. */
  readonly invariants?: readonly Invariant[] | undefined;
  /** Names of invariants to leave out, besides those in the scenario's `check.skip`. */
  readonly skip?: readonly string[] | undefined;
}

/** A violation ends the run, which then has no result. */
export type ScenarioCheck = { readonly checked: readonly string[] } & (
  | { readonly violation: Violation; readonly result?: undefined }
  | { readonly violation?: undefined; readonly result: SimulationResult }
);

export interface InnerOptions extends InvariantOptions, Pick<RunOptions, "onProgress"> {
  readonly instantiate?: Instantiate | undefined;
  /** For the kit's own tests, which break the core. */
  readonly wrapCore?: ((core: CoreService) => CoreService) | undefined;
  readonly onExercised?: (seen: ReadonlySet<Situation>, spy: Spy) => void;
}

const defaultCheck = Schema.decodeSync(Check)({});

function namesToCheck(own: readonly Invariant[], skip: readonly string[]): string[] {
  const names = [...invariantNames, ...own.map((it) => it.name)];
  const repeated = names.find((name, at) => names.indexOf(name) < at);
  if (repeated !== undefined) refuse("invariants", `two are named ${repeated}`);
  for (const name of skip.filter((it) => !names.includes(it))) {
    const meant = closestName(name, names);
    const hint = meant === undefined ? `expected ${names.join(", ")}` : `did you mean ${meant}?`;
    refuse(`cannot skip ${name}`, `no such invariant; ${hint}`);
  }
  return names.filter((name) => !skip.includes(name));
}

export async function checkLoaded(
  scenario: Scenario,
  options: InnerOptions = {},
): Promise<ScenarioCheck> {
  const { instantiate = instantiator(scenario.policy.module), wrapCore = (it) => it } = options;
  const { skip, timeout } = scenario.check ?? defaultCheck;
  const module = await instantiate();
  const own = [...module.invariants, ...asInvariants(options.invariants ?? [], "invariants")];
  const checked = namesToCheck(own, [...skip, ...(options.skip ?? [])]);
  const audit = new Audit(scenario.policy, checked);
  const spy = new Spy(audit);
  const supervise = supervisor(audit, spy, timeout);

  // With a listener the core falls back, as the daemon's does.
  const coreOf = (policies: OwnPolicies, onFault: OnFault = () => undefined): CoreService =>
    wrapCore(Effect.runSync(Effect.provide(Core, coreLayer(scenario.policy, policies, onFault))));
  const core = audit.observe({
    real: coreOf(spy.around(module.policies), ({ subject, cause }) =>
      audit.fail("valid-answers", `${subject} ${cause}`),
    ),
    follower: coreOf((await instantiate()).policies),
    restored: coreOf((await instantiate()).policies),
  });

  const { books } = audit;
  let world: World | undefined;
  let refusedByLabelAtMs = -Infinity;
  spy.onRefusalByLabel = () => (refusedByLabelAtMs = books.nowMs);
  const runFor = (name: string): InnerRun => ({
    books,
    rules: core,
    get nowMs() {
      return books.nowMs;
    },
    fail: (message) => audit.fail(name, message),
    isUp: (node) => world?.hosts[node]?.isUp ?? true,
    refusedByLabelAtMs: () => refusedByLabelAtMs,
    async rerunWith(memory) {
      const policies = overlaid((await instantiate()).policies, { overcommit: { memory } });
      return runScenario(scenario, coreOf(policies), { supervise });
    },
  });
  const seen = new Set<Situation>();
  audit.add("", () => watchSituations(runFor(""), seen));
  for (const [name, checker] of Object.entries(checkers)) {
    if (audit.checks(name)) audit.add(name, () => checker(runFor(name)));
  }
  for (const it of own)
    if (audit.checks(it.name)) audit.add(it.name, () => watcherOf(it, runFor(it.name)));

  try {
    const { onProgress } = options;
    const result = await runScenario(scenario, core, {
      onProgress,
      supervise,
      watch: (it) => (world = it),
    });
    await audit.finish(result);
    if (audit.violation === undefined) return { checked, result };
  } catch (error) {
    if (!(error instanceof InputError))
      audit.fail("returns", `the run crashed: ${messageOf(error)}`);
    if (audit.violation === undefined) throw error;
  } finally {
    options.onExercised?.(seen, spy);
  }
  return { checked, violation: audit.violation };
}

/** Rejects with an `InputError` for a bad scenario, module or name. */
export async function checkScenario(
  options: ScenarioSource & InvariantOptions = {},
): Promise<ScenarioCheck> {
  const { invariants, skip } = options;
  return checkLoaded(await readScenario(options), { invariants, skip });
}
