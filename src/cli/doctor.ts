import * as Command from "@effect/cli/Command";
import * as Options from "@effect/cli/Options";
import { attemptInput } from "../core/errors.ts";

const json = Options.boolean("json").pipe(Options.withDescription("Print one JSON value."));

export const doctor = Command.make("doctor", { json }, ({ json }) =>
  attemptInput(async () => {
    const { diagnose, formatDiagnosis } = await import("../runtime/doctor.ts");
    const found = await diagnose();
    process.stdout.write(`${json ? JSON.stringify(found, null, 2) : formatDiagnosis(found)}\n`);
    if (!found.ok) process.exitCode = 1;
  }),
).pipe(Command.withDescription("Say which backends work here, and how to install the rest."));
