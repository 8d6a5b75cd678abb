import { define, flag, refuse } from "./definition.ts";
import { scenarioInputs, withScenario } from "./scenario-input.ts";
import { cleanUpOnSignals } from "./signals.ts";

const inputs = {
  ...scenarioInputs,
  out: flag("--out", "FILE", "A .csv, .csv.gz, .jsonl or .jsonl.gz file. Otherwise CSV on stdout."),
};

export const traceGenerate = define(inputs, ({ out = "-", ...rest }) =>
  withScenario(rest, async (source) => {
    const { readScenario } = await import("../sim/scenario/load.ts");
    const { generateRows } = await import("../sim/workload/record.ts");
    const { writeTrace } = await import("../sim/trace/write.ts");
    const scenario = await readScenario(source);
    if (scenario.workload.trace !== undefined) {
      refuse("this scenario's workload is a trace already; see dsec trace convert");
    }
    if (out !== "-") cleanUpOnSignals();
    const rowCount = await writeTrace(out, generateRows(scenario));
    if (out === "-") return;
    process.stderr.write(`Wrote ${rowCount.toLocaleString("en-US")} rows to ${out}\n`);
  }),
);
