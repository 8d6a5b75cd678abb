import { setFlagsFromString } from "node:v8";
import type { ScenarioCheck } from "../lab/kit/check-scenario.ts";
import { heapGrowthFlag } from "../sim/heap.ts";
import type { SimulationResult } from "../sim/result.ts";
import type { Progress } from "../sim/run.ts";
import type { ScenarioSource } from "../sim/scenario/load.ts";
import { define, flag, jsonFlag, refuse, toggle } from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { printJson, printLines, say } from "./print.ts";
import { makeProgressBar } from "./progress.ts";
import { checkReportPath, writePage } from "./report-file.ts";
import { runEffect } from "./run-effect.ts";
import { scenarioInputs, withScenario } from "./scenario-input.ts";
import { traceInputs } from "./trace-input.ts";

const inputs = {
  ...scenarioInputs,
  ...traceInputs,
  check: toggle("--check", "Check the policy kit's invariants, and exit 1 at a violation."),
  json: jsonFlag,
  timeline: toggle("--timeline", "With --json, add the time series and each node's figures."),
  report: flag("--report", "FILE.html", "Write a self-contained report with charts."),
};

function toJson(result: SimulationResult, withTimeline: boolean): string {
  return JSON.stringify(
    withTimeline ? result : { ...result, timeline: undefined, nodes: undefined },
    null,
    2,
  );
}

async function run(
  source: ScenarioSource,
  check: boolean,
  onProgress: (progress: Progress) => void,
): Promise<ScenarioCheck | { result: SimulationResult; checked?: undefined }> {
  const { readScenarioAndPolicies } = await import("../sim/scenario/load.ts");
  const loaded = await readScenarioAndPolicies(source);
  if (check || loaded.scenario.check !== undefined) {
    const { checkLoaded } = await import("../lab/kit/check-scenario.ts");
    return checkLoaded(loaded.scenario, { onProgress });
  }
  const { simulateLoaded } = await import("../sim/api.ts");
  return { result: await runEffect(simulateLoaded(loaded, { onProgress })) };
}

export const sim = define(inputs, async ({ json, timeline, report, check, ...rest }) => {
  if (timeline && !json) refuse("--timeline needs --json");
  const { formatSummary } = await import("../lab/summary.ts");
  if (report !== undefined) await checkReportPath(report);
  setFlagsFromString(heapGrowthFlag);
  const bar = makeProgressBar(process.stderr);
  const outcome = await withScenario(rest, (source) =>
    run(source, check, (it) => bar.update(it)),
  ).finally(() => bar.finish());
  if (outcome.result === undefined) {
    const { violation } = outcome;
    const { describeViolation } = await import("../lab/kit/text.ts");
    process.exitCode = exitCodes.failure;
    return json ? printJson({ violation }) : printLines([describeViolation(violation)]);
  }
  const { result, checked } = outcome;
  if (checked !== undefined) say(`No violation of ${checked.join(", ")}.`);
  if (json) for (const note of result.notes) say(`note: ${note}`);
  process.stdout.write(`${json ? toJson(result, timeline) : formatSummary(result)}\n`);
  if (report === undefined) return;
  const { renderReport } = await import("../lab/report/html.ts");
  await writePage(report, renderReport(result));
});
