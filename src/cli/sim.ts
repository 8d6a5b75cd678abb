import * as Command from "@effect/cli/Command";
import * as Options from "@effect/cli/Options";
import * as Effect from "effect/Effect";
import { setFlagsFromString } from "node:v8";
import { attemptInput, InputError } from "../core/errors.ts";
import type { SimulationResult } from "../sim/result.ts";
import { makeProgressBar } from "./progress.ts";
import { checkReportPath, writeReport } from "./report-file.ts";
import { optionalText, scenarioInputs, withScenario } from "./scenario-input.ts";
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

export const sim = Command.make("sim", inputs, ({ json, timeline, report, ...rest }) =>
  Effect.gen(function* () {
    if (timeline && !json) return yield* new InputError({ message: "--timeline needs --json" });
    const [{ simulate }, { formatSummary }] = yield* Effect.promise(() =>
      Promise.all([import("../sim/api.ts"), import("../lab/summary.ts")]),
    );
    if (report !== undefined) yield* attemptInput(() => checkReportPath(report));
    // By default the engine lets garbage grow to four times the live heap, which for the day is 1 GiB.
    setFlagsFromString("--heap-growing-percent=30");
    const bar = makeProgressBar(process.stderr);
    const result = yield* withScenario(rest, (source) =>
      simulate({ ...source, onProgress: (it) => bar.update(it) }),
    ).pipe(Effect.ensuring(Effect.sync(() => bar.finish())));
    if (json) for (const note of result.notes) process.stderr.write(`note: ${note}\n`);
    process.stdout.write(`${json ? toJson(result, timeline) : formatSummary(result)}\n`);
    if (report === undefined) return;
    yield* attemptInput(() => writeReport(report, result));
    process.stderr.write(`Wrote ${report}\n`);
  }),
).pipe(Command.withDescription("Simulate a workload on a cluster under a policy."));
