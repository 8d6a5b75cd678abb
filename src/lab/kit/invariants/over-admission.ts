/**
 * Any overcommit can be made to kill by a workload that is hostile enough, so kills alone prove
 * nothing. A predictor is reckless when it kills many where ordinary ones are safe.
 */
import * as Schema from "effect/Schema";
import { OvercommitChoice, overcommitPolicies } from "../../../core/policies/overcommit.ts";
import type { OvercommitPolicy } from "../../../core/policies/types.ts";
import type { SimulationResult } from "../../../sim/result.ts";
import type { Checker } from "../checker.ts";

const leastKills = 8;
const leastKilledShare = 0.15;
const leastTimesWorse = 5;

const builtIn = [{ name: "static", ratio: 4 }, { name: "percentile-sum" }, { name: "n-sigma" }].map(
  (choice) => overcommitPolicies(Schema.decodeUnknownSync(OvercommitChoice)(choice)).memory,
);

const ordinary: readonly OvercommitPolicy[] = [
  ...builtIn,
  { name: "twice the use", predictPeak: ({ used }) => 2 * used },
];

function killsIn({ losses }: SimulationResult): number {
  return losses.evicted + losses["kernel-oom"];
}

export const noOverAdmission: Checker = (run) => ({
  async finished(result) {
    const kills = killsIn(result);
    const { started } = result.sandboxes;
    if (kills < Math.max(leastKills, leastKilledShare * started)) return;
    let most = 0;
    for (const policy of ordinary) {
      most = Math.max(most, killsIn(await run.rerunWith(policy)));
      if (leastTimesWorse * most > kills) return;
    }
    const { name } = run.rules.policies.overcommit.memory;
    const others = ordinary.map((it) => JSON.stringify(it.name)).join(" or ");
    run.fail(
      `under ${JSON.stringify(name)}, ${kills} of ${started} sandboxes were killed for lack of memory; the most under ${others} is ${most}`,
    );
  },
});
