import * as Command from "@effect/cli/Command";
import { attemptInput, InputError } from "../core/errors.ts";
import { optionalText, scenarioInputs, withScenario } from "./scenario-input.ts";
import { cleanUpOnSignals } from "./signals.ts";

const out = optionalText(
  "out",
  "FILE",
  "A .csv, .csv.gz, .jsonl or .jsonl.gz file. Otherwise CSV on stdout.",
);

export const traceGenerate = Command.make(
  "generate",
  { ...scenarioInputs, out },
  ({ out = "-", ...rest }) =>
    withScenario(rest, (source) =>
      attemptInput(async () => {
        const { readScenario } = await import("../sim/scenario/load.ts");
        const { generateRows } = await import("../sim/workload/record.ts");
        const { writeTrace } = await import("../sim/trace/write.ts");
        const scenario = await readScenario(source);
        if (scenario.workload.trace !== undefined) {
          throw new InputError({
            message: "this scenario's workload is a trace already; see dsec trace convert",
          });
        }
        if (out !== "-") cleanUpOnSignals();
        const rowCount = await writeTrace(out, generateRows(scenario));
        if (out !== "-")
          process.stderr.write(`Wrote ${rowCount.toLocaleString("en-US")} rows to ${out}\n`);
      }),
    ),
).pipe(
  Command.withDescription(
    "Write a scenario's generated workload as a trace, as if nothing ever waited.",
  ),
);
