import { readHistory } from "../sdk/history.ts";
import { inBatches } from "../sim/trace/block.ts";
import { SortedRows } from "../sim/trace/sorted-rows.ts";
import { outputKind } from "../sim/trace/write.ts";
import { define, refuse } from "./definition.ts";
import { HistoryRows } from "./history-rows.ts";
import { duration, selectorInputs } from "./sandbox-input.ts";
import { outFlag, saveTrace } from "./trace-output.ts";

const inputs = {
  ...selectorInputs,
  withinMs: duration("--since", "Only those that were requested within this time."),
  out: outFlag,
};

export const traceExport = define(inputs, async ({ out = "-", withinMs, ...selector }) => {
  outputKind(out);
  const sinceMs = withinMs === undefined ? undefined : Math.max(0, Date.now() - withinMs);
  const [history, sorted] = [new HistoryRows(), new SortedRows()];
  try {
    // They come by node, and not by arrival.
    for await (const page of readHistory(selector, sinceMs)) {
      for (const rows of inBatches(history.take(page))) await sorted.add(rows);
    }
    await sorted.finish();
    for (const note of history.notes()) process.stderr.write(`note: ${note}\n`);
    const { firstArrivalSeconds } = history;
    if (firstArrivalSeconds === Infinity)
      refuse("there is no record of a match that ran and ended");
    await saveTrace(out, history.withImageSizes(sorted.batches(firstArrivalSeconds)));
  } finally {
    await sorted.close();
  }
});
