/** What the commands that write a trace have in common. */
import { formatCount } from "../sim/trace/notes.ts";
import { type RowBatches, writeTrace } from "../sim/trace/write.ts";
import { flag } from "./definition.ts";
import { say } from "./print.ts";
import { cleanUpOnSignals } from "./signals.ts";

export const outFlag = flag(
  "--out",
  "FILE",
  "A .csv, .csv.gz, .jsonl or .jsonl.gz file. Otherwise CSV on stdout.",
);

export async function saveTrace(out: string, batches: RowBatches): Promise<void> {
  if (out === "-") return void (await writeTrace(out, batches));
  cleanUpOnSignals();
  say(`Wrote ${formatCount(await writeTrace(out, batches))} rows to ${out}`);
}
