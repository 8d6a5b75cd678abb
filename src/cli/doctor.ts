import { diagnose, formatDiagnosis } from "../runtime/doctor.ts";
import { define, jsonFlag } from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { printJson, printLines } from "./print.ts";

export const doctor = define({ json: jsonFlag }, async ({ json }) => {
  const found = await diagnose();
  if (json) printJson(found);
  else printLines(formatDiagnosis(found).split("\n"));
  if (!found.ok) process.exitCode = exitCodes.failure;
});
