import { define, refuse } from "./definition.ts";
import { scenarioInputs, withScenario } from "./scenario-input.ts";
import { outFlag, saveTrace } from "./trace-output.ts";

const inputs = {
  ...scenarioInputs,
  out: outFlag,
};

export const traceGenerate = define(inputs, ({ out = "-", ...rest }) =>
  withScenario(rest, async (source) => {
    const { readScenario } = await import("../sim/scenario/load.ts");
    const { generateRows } = await import("../sim/workload/record.ts");
    const scenario = await readScenario(source);
    if (scenario.workload.trace !== undefined) {
      refuse("this scenario's workload is a trace already; see dsec trace convert");
    }
    await saveTrace(out, generateRows(scenario));
  }),
);
