import * as Command from "@effect/cli/Command";
import * as Options from "@effect/cli/Options";
import * as Effect from "effect/Effect";
import { attemptInput } from "../core/errors.ts";
import type { SimulationResult } from "../sim/result.ts";
import { makeProgressBar } from "./progress.ts";
import { checkReportPath, writeReport } from "./report-file.ts";
import { optionalText, scenarioInputs, sourceOf } from "./scenario-input.ts";
import { formatOption } from "./trace-input.ts";

const inputs = {
  ...scenarioInputs,
  trace: optionalText("trace", "FILE", "Replay this trace in place of the scenario's workload."),
  format: formatOption,
  json: Options.boolean("json").pipe(Options.withDescription("Print one JSON value.")),
  timeline: Options.boolean("timeline").pipe(
    Options.withDescription("With --json, add the time series and each node's figures."),
  ),
  report: optionalText("report", "FILE.html", "Write a self-contained report with charts."),
};

function toJson(result: SimulationResult, withTimeline: boolean): string {
  return JSON.stringify(
    withTimeline ? result : { ...result, timeline: undefined, nodes: undefined },
    null,
    2,
  );
}

export const sim = Command.make(
  "sim",
  inputs,
  ({ trace, format, json, timeline, report, ...rest }) =>
    Effect.gen(function* () {
      const flags = { "workload.trace": trace, "workload.format": format };
      const source = yield* attemptInput(() => Promise.resolve().then(() => sourceOf(rest, flags)));
      const [{ simulate }, { formatSummary }] = yield* Effect.promise(() =>
        Promise.all([import("../sim/api.ts"), import("../lab/summary.ts")]),
      );
      if (report !== undefined) yield* attemptInput(() => checkReportPath(report));
      const bar = makeProgressBar(process.stderr);
      const result = yield* simulate({ ...source, onProgress: (it) => bar.update(it) }).pipe(
        Effect.ensuring(Effect.sync(() => bar.finish())),
      );
      if (json) for (const note of result.notes) process.stderr.write(`note: ${note}\n`);
      process.stdout.write(`${json ? toJson(result, timeline) : formatSummary(result)}\n`);
      if (report === undefined) return;
      yield* attemptInput(() => writeReport(report, result));
      process.stderr.write(`Wrote ${report}\n`);
    }),
).pipe(Command.withDescription("Simulate a workload on a cluster under a policy."));
