import { define, jsonFlag, operand } from "./definition.ts";
import { formatOption, withTrace } from "./trace-input.ts";

const inputs = {
  file: operand("FILE", "A trace in any known format, or the folder of a public trace."),
  format: formatOption,
  json: jsonFlag,
};

export const traceStats = define(inputs, async ({ file, format, json }) => {
  const { measureTrace } = await import("../sim/trace/stats.ts");
  const { formatStats } = await import("../sim/trace/stats-text.ts");
  const stats = await withTrace(file, format, measureTrace);
  process.stdout.write(`${json ? JSON.stringify(stats, null, 2) : formatStats(stats)}\n`);
});
