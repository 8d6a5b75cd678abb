import * as Args from "@effect/cli/Args";
import * as Command from "@effect/cli/Command";
import { attemptInput } from "../core/errors.ts";
import { cleanUpOnSignals } from "./signals.ts";
import { formatOption, withTrace } from "./trace-input.ts";

const input = Args.text({ name: "IN" }).pipe(
  Args.withDescription("A trace in any known format, or the folder of a public trace."),
);

const output = Args.text({ name: "OUT" }).pipe(
  Args.withDescription("A .csv, .csv.gz, .jsonl or .jsonl.gz file, or - for CSV on stdout."),
);

export const traceConvert = Command.make(
  "convert",
  { input, output, format: formatOption },
  ({ input, output, format }) =>
    attemptInput(async () => {
      const { outputKind, writeTrace } = await import("../sim/trace/write.ts");
      // A wrong name should not have to wait for a long read.
      outputKind(output);
      const rowCount = await withTrace(input, format, (trace) => {
        if (output !== "-") cleanUpOnSignals();
        return writeTrace(output, trace.batches());
      });
      if (output === "-") return;
      process.stderr.write(`Wrote ${rowCount.toLocaleString("en-US")} rows to ${output}\n`);
    }),
).pipe(Command.withDescription("Write a trace in the native format, sorted by arrival."));
