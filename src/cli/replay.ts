import { formatReplay } from "../runtime/recording/replay-text.ts";
import { replayRecordings } from "../runtime/recording/replay.ts";
import { define, flag, jsonFlag, operand, repeated } from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { printJson, printLines, say } from "./print.ts";

const inputs = {
  dataFolder: operand("DATA_DIR", "A daemon's data folder. The daemon may be running."),
  config: flag("--config", "FILE", "Use the policy block of this configuration or scenario."),
  set: repeated(
    flag(
      "--set",
      "PATH=VALUE",
      "Change the policy, such as policy.overcommit=none. May be repeated.",
    ),
  ),
  json: jsonFlag,
};

export const replay = define(inputs, async ({ json, ...options }) => {
  const result = await replayRecordings({ ...options, warn: (it) => say(`warning: ${it}`) });
  if (json) printJson(result);
  else printLines(formatReplay(result).split("\n"));
  if (result.mismatches > 0) process.exitCode = exitCodes.failure;
});
