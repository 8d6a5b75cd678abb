/** What `load` and `compare` have in common. */
import { formatDuration, formatNumber } from "../lab/format.ts";
import { runLoad } from "../lab/live/load.ts";
import { asPlayable } from "../lab/live/playable.ts";
import type { LoadResult } from "../lab/live/result.ts";
import { readScenarioAndPolicies, type Scenario } from "../sim/scenario/load.ts";
import { jsonFlag, operand, toggle, type Values } from "./definition.ts";
import { configFlag } from "./live-site.ts";
import { makeStatusLine } from "./progress.ts";
import { scenarioInputs, withScenario } from "./scenario-input.ts";
import { withSiteFor } from "./scenario-site.ts";
import { traceInputs } from "./trace-input.ts";

export const liveInputs = {
  ...scenarioInputs,
  scenario: operand("SCENARIO", "A YAML or JSON file."),
  ...traceInputs,
  local: toggle("--local", "Start the scenario's cluster and policy on this machine, as root."),
  config: configFlag,
  json: jsonFlag,
};
type LiveValues = Values<typeof liveInputs>;

export async function readPlayable(values: LiveValues): ReturnType<typeof readScenarioAndPolicies> {
  const { scenario, own } = await withScenario(values, readScenarioAndPolicies);
  return { scenario: asPlayable(scenario), own };
}

export function playLive(
  scenario: Scenario,
  values: LiveValues,
  signal: AbortSignal,
  name = "live",
): Promise<LoadResult> {
  const line = makeStatusLine(process.stderr);
  return withSiteFor(scenario, values, signal, (site) =>
    runLoad(scenario, site, {
      signal,
      onProgress({ share, seconds, concurrent }) {
        const facts = `${formatDuration(seconds)}, ${formatNumber(concurrent)} sandboxes`;
        line.show(() => `${name}: ${Math.floor(100 * share)}%  ${facts}`);
      },
    }),
  ).finally(() => line.erase());
}
