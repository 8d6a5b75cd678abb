/** What the commands that read a trace have in common. */
import type { Trace } from "../sim/trace/open.ts";
import { flag } from "./definition.ts";
import { say } from "./print.ts";

export const formatOption = flag(
  "--format",
  "NAME",
  "csv, jsonl, agentcgroup, openb, azure-functions, azure-vm or swf. Detected if left out.",
);

export const traceInputs = {
  trace: flag("--trace", "FILE", "Replay this trace in place of the scenario's workload."),
  format: formatOption,
};

/** Opens a trace, shows its notes on stderr, and closes it after `use`. */
export async function withTrace<T>(
  path: string,
  format: string | undefined,
  use: (trace: Trace) => Promise<T>,
): Promise<T> {
  const { openTrace } = await import("../sim/trace/open.ts");
  const trace = await openTrace(path, { format });
  try {
    for (const note of trace.notes) say(`note: ${note}`);
    return await use(trace);
  } finally {
    await trace.close();
  }
}
