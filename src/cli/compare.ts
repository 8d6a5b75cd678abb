import { compareRuns } from "../lab/live/comparison.ts";
import { renderComparison } from "../lab/live/html.ts";
import type { LoadResult } from "../lab/live/result.ts";
import { formatComparison, notesOf } from "../lab/live/text.ts";
import { simulateLoaded } from "../sim/api.ts";
import { define, flag, wholeBetween } from "./definition.ts";
import { liveInputs, playLive, readPlayable } from "./live-input.ts";
import { printJson, say } from "./print.ts";
import { checkReportPath, writePage } from "./report-file.ts";
import { runEffect } from "./run-effect.ts";
import { interruption } from "./signals.ts";

const inputs = {
  ...liveInputs,
  runs: wholeBetween(flag("--runs", "N", "Live runs, whose spread is shown. 3 by default."), 1, 99),
  report: flag("--report", "FILE.html", "Write a page that charts both together."),
};

export const compare = define(inputs, async ({ runs = 3, report, ...values }) => {
  if (report !== undefined) await checkReportPath(report);
  const loaded = await readPlayable(values);
  const simulated = await runEffect(simulateLoaded(loaded, {}));
  const signal = interruption();
  const live: LoadResult[] = [];
  while (live.length < runs) {
    const name = `live run ${live.length + 1} of ${runs}`;
    live.push(await playLive(loaded.scenario, values, signal, name));
  }
  const comparison = compareRuns(simulated, live);
  if (values.json) {
    for (const note of notesOf(comparison)) say(`note: ${note}`);
    printJson(comparison);
  } else process.stdout.write(`${formatComparison(comparison)}\n`);
  if (report !== undefined) await writePage(report, renderComparison(comparison));
});
