import { setFlagsFromString } from "node:v8";
import type { SimulationResult } from "../sim/result.ts";
import { define, flag, jsonFlag, refuse, toggle } from "./definition.ts";
import { makeProgressBar } from "./progress.ts";
import { checkReportPath, writeReport } from "./report-file.ts";
import { runEffect } from "./run-effect.ts";
import { scenarioInputs, withScenario } from "./scenario-input.ts";
import { formatOption } from "./trace-input.ts";

const inputs = {
  ...scenarioInputs,
  trace: flag("--trace", "FILE", "Replay this trace in place of the scenario's workload."),
  format: formatOption,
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

export const sim = define(inputs, async ({ json, timeline, report, ...rest }) => {
  if (timeline && !json) refuse("--timeline needs --json");
  const [{ simulate }, { formatSummary }] = await Promise.all([
    import("../sim/api.ts"),
    import("../lab/summary.ts"),
  ]);
  if (report !== undefined) await checkReportPath(report);
  // By default the engine lets garbage grow to four times the live heap, which for the day is 1 GiB.
  setFlagsFromString("--heap-growing-percent=30");
  const bar = makeProgressBar(process.stderr);
  const result = await withScenario(rest, (source) =>
    runEffect(simulate({ ...source, onProgress: (it) => bar.update(it) })),
  ).finally(() => bar.finish());
  if (json) for (const note of result.notes) process.stderr.write(`note: ${note}\n`);
  process.stdout.write(`${json ? toJson(result, timeline) : formatSummary(result)}\n`);
  if (report === undefined) return;
  await writeReport(report, result);
  process.stderr.write(`Wrote ${report}\n`);
});
