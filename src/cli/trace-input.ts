/** What the commands that read a trace have in common. */
import * as Options from "@effect/cli/Options";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import { InputError } from "../core/errors.ts";
import type { Trace } from "../sim/trace/open.ts";

export const formatOption = Options.text("format").pipe(
  Options.withDescription(
    "csv, jsonl, agentcgroup, openb, azure-functions, azure-vm or swf. Detected if left out.",
  ),
  Options.optional,
  Options.map(Option.getOrUndefined),
);

/** Bad input is a failure; anything else that is thrown is a bug. */
export function runTraceTask(task: () => Promise<void>): Effect.Effect<void, InputError> {
  return Effect.promise(task).pipe(
    Effect.catchAllDefect((error) =>
      error instanceof InputError ? Effect.fail(error) : Effect.die(error),
    ),
  );
}

/** Opens a trace, shows its notes on stderr, and closes it after `use`. */
export async function withTrace<T>(
  path: string,
  format: string | undefined,
  use: (trace: Trace) => Promise<T>,
): Promise<T> {
  const { openTrace } = await import("../sim/trace/open.ts");
  const trace = await openTrace(path, { format });
  try {
    for (const note of trace.notes) process.stderr.write(`note: ${note}\n`);
    return await use(trace);
  } finally {
    await trace.close();
  }
}
