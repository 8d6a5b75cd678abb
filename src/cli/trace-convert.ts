import { define, operand } from "./definition.ts";
import { cleanUpOnSignals } from "./signals.ts";
import { formatOption, withTrace } from "./trace-input.ts";

const inputs = {
  input: operand("IN", "A trace in any known format, or the folder of a public trace."),
  output: operand("OUT", "A .csv, .csv.gz, .jsonl or .jsonl.gz file, or - for CSV on stdout."),
  format: formatOption,
};

export const traceConvert = define(inputs, async ({ input, output, format }) => {
  const { outputKind, writeTrace } = await import("../sim/trace/write.ts");
  // A wrong name should not have to wait for a long read.
  outputKind(output);
  const rowCount = await withTrace(input, format, (trace) => {
    if (output !== "-") cleanUpOnSignals();
    return writeTrace(output, trace.batches());
  });
  if (output === "-") return;
  process.stderr.write(`Wrote ${rowCount.toLocaleString("en-US")} rows to ${output}\n`);
});
