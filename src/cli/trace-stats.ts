import * as Args from "@effect/cli/Args";
import * as Command from "@effect/cli/Command";
import * as Options from "@effect/cli/Options";
import { attemptInput } from "../core/errors.ts";
import { formatOption, withTrace } from "./trace-input.ts";

const file = Args.text({ name: "FILE" }).pipe(
  Args.withDescription("A trace in any known format, or the folder of a public trace."),
);

const json = Options.boolean("json").pipe(Options.withDescription("Print one JSON value."));

export const traceStats = Command.make(
  "stats",
  { file, format: formatOption, json },
  ({ file, format, json }) =>
    attemptInput(async () => {
      const { measureTrace } = await import("../sim/trace/stats.ts");
      const { formatStats } = await import("../sim/trace/stats-text.ts");
      const stats = await withTrace(file, format, measureTrace);
      process.stdout.write(`${json ? JSON.stringify(stats, null, 2) : formatStats(stats)}\n`);
    }),
).pipe(Command.withDescription("Describe a trace: its size, peaks and percentiles."));
