import { outputKind } from "../sim/trace/write.ts";
import { define, operand } from "./definition.ts";
import { formatOption, withTrace } from "./trace-input.ts";
import { saveTrace } from "./trace-output.ts";

const inputs = {
  input: operand("IN", "A trace in any known format, or the folder of a public trace."),
  output: operand("OUT", "A .csv, .csv.gz, .jsonl or .jsonl.gz file, or - for CSV on stdout."),
  format: formatOption,
};

export const traceConvert = define(inputs, async ({ input, output, format }) => {
  // A wrong name should not have to wait for a long read.
  outputKind(output);
  await withTrace(input, format, (trace) => saveTrace(output, trace.batches()));
});
