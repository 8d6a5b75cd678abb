import { setFlagsFromString } from "node:v8";
import { heapGrowthFlag } from "../sim/heap.ts";
import { define, flag, jsonFlag, parsed, wholeBetween } from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { makeProgressBar } from "./progress.ts";
import { runEffect } from "./run-effect.ts";
import { scenarioInputs, withScenario } from "./scenario-input.ts";
import { traceInputs } from "./trace-input.ts";

const inputs = {
  ...scenarioInputs,
  ...traceInputs,
  find: parsed(
    flag("--find", "nodes|load", "The fewest nodes (default), or the most load for the cluster."),
    "nodes or load",
    (text) => (["nodes", "load"] as const).find((it) => it === text),
  ),
  seeds: wholeBetween(
    flag("--seeds", "N", "Require this many seeds to meet the SLO, and show their range."),
    1,
    100,
  ),
  json: jsonFlag,
};

export const plan = define(inputs, async ({ json, find, seeds, ...rest }) => {
  const [planner, { describePlanRun, formatPlan }] = await Promise.all([
    import("../lab/plan/plan.ts"),
    import("../lab/plan/text.ts"),
  ]);
  setFlagsFromString(heapGrowthFlag);
  let bar = makeProgressBar(process.stderr);
  const result = await withScenario(rest, (source) =>
    runEffect(
      planner.plan({
        ...source,
        find,
        seeds,
        onProgress: (progress) => bar.update(progress),
        onRun: (run) => {
          bar.finish();
          process.stderr.write(`${describePlanRun(run)}\n`);
          bar = makeProgressBar(process.stderr);
        },
      }),
    ),
  ).finally(() => bar.finish());
  process.stdout.write(`${json ? JSON.stringify(result, null, 2) : formatPlan(result)}\n`);
  if (result.met) return;
  if (json) process.stderr.write(`Nothing meets the SLO. ${result.reason}\n`);
  process.exitCode = exitCodes.failure;
});
