/** The property that fast-check tests: it explores until a scenario fails, and then judges smaller ones. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { InputError } from "../../core/errors.ts";
import { readScenario } from "../../sim/scenario/load.ts";
import { checkLoaded, type InnerOptions } from "./check-scenario.ts";
import { type Situation, situations } from "./exercise.ts";
import type { Violation } from "./invariant.ts";
import { simplerThan } from "./simplify.ts";

const maxShrinkTries = 400;
// Each of these tries takes its whole time limit.
const hangs = { maxTries: 30, timeoutMs: 200 };
// A scenario that fails by chance is of no use, so a smaller one must fail this often in a row.
const repeatsOfChance = 5;

const ofTwins = ["deterministic", "restorable"];

export class Search {
  runs = 0;
  checked: readonly string[] = [];
  readonly sandboxes = { requested: 0, started: 0 };
  readonly exercised = Object.fromEntries(situations.map((it) => [it, 0])) as Record<
    Situation,
    number
  >;
  readonly calls: Record<string, number> = {};
  readonly signs = new Set<number>();
  first: { readonly value: unknown; readonly violation: Violation } | undefined;
  smallest: unknown;
  private triesLeft = maxShrinkTries;
  private readonly tried = new Map<string, Violation | undefined>();
  private readonly options: InnerOptions;

  constructor(options: InnerOptions) {
    this.options = options;
  }

  async passes(value: unknown): Promise<boolean> {
    // A test runner must get a turn, or it takes its worker for dead.
    await nextTurn();
    const { first } = this;
    const violation = await (first ? this.shrinkTo(value, first.violation) : this.explore(value));
    if (violation === undefined) return true;
    this.first ??= { value, violation };
    this.smallest = value;
    return false;
  }

  /** Goes on from where fast-check has stopped. */
  async simplify(): Promise<void> {
    for (const value of simplerThan(this.smallest)) {
      const passes = await this.passes(value).catch((error: unknown) => {
        // A change may clash with the rest of a user's scenario.
        if (error instanceof InputError) return true;
        throw error;
      });
      if (!passes) return this.simplify();
    }
  }

  /** Just as `dsec sim` would find it. */
  async violationIn(value: unknown): Promise<Violation | undefined> {
    return (await checkLoaded(await readScenario({ value }), this.options)).violation;
  }

  private async explore(value: unknown): Promise<Violation | undefined> {
    const { checked, violation, result } = await checkLoaded(await readScenario({ value }), {
      ...this.options,
      onExercised: (seen, { calls, signs }) => {
        for (const it of signs) this.signs.add(it);
        for (const it of seen) this.exercised[it]++;
        for (const [name, count] of Object.entries(calls))
          this.calls[name] = (this.calls[name] ?? 0) + count;
      },
    });
    this.runs++;
    this.checked = checked;
    this.sandboxes.requested += result?.sandboxes.requested ?? 0;
    this.sandboxes.started += result?.sandboxes.started ?? 0;
    if (violation?.invariant === "returns") this.triesLeft = hangs.maxTries;
    return violation;
  }

  /** Only a violation of the same invariant counts, so that the report does not drift to another bug. */
  private async shrinkTo(value: unknown, { invariant }: Violation): Promise<Violation | undefined> {
    const key = JSON.stringify(value);
    if (this.tried.has(key) || this.triesLeft-- <= 0) return this.tried.get(key);
    this.tried.set(key, undefined);
    const scenario = await readScenario({ value });
    const { skip, timeout } = scenario.check!;
    const check = {
      // The twins take most of a run's time.
      skip: [...skip, ...ofTwins.filter((it) => it !== invariant)],
      timeout: invariant === "returns" ? Math.min(timeout, hangs.timeoutMs) : timeout,
    };
    let violation;
    for (let left = invariant === "deterministic" ? repeatsOfChance : 1; left > 0; left--) {
      ({ violation } = await checkLoaded({ ...scenario, check }, this.options));
      if (violation?.invariant !== invariant) return undefined;
    }
    this.tried.set(key, violation);
    return violation;
  }
}
