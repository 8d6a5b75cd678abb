import * as Args from "@effect/cli/Args";
import * as Command from "@effect/cli/Command";
import * as Options from "@effect/cli/Options";
import * as Option from "effect/Option";
import { attemptInput } from "../core/errors.ts";

const mismatchExitCode = 1;

const dataFolder = Args.text({ name: "DATA_DIR" }).pipe(
  Args.withDescription("A daemon's data folder. The daemon may be running."),
);

const config = Options.text("config").pipe(
  Options.withPseudoName("FILE"),
  Options.withDescription("Use the policy block of this configuration or scenario."),
  Options.optional,
  Options.map(Option.getOrUndefined),
);

const set = Options.text("set").pipe(
  Options.withPseudoName("PATH=VALUE"),
  Options.withDescription("Change the policy, such as policy.overcommit=none. May be repeated."),
  Options.repeated,
);

const json = Options.boolean("json").pipe(Options.withDescription("Print one JSON value."));

function warn(message: string): void {
  process.stderr.write(`warning: ${message}\n`);
}

export const replay = Command.make(
  "replay",
  { dataFolder, config, set, json },
  ({ json, ...options }) =>
    attemptInput(async () => {
      const { replayRecordings } = await import("../runtime/recording/replay.ts");
      const { formatReplay } = await import("../runtime/recording/replay-text.ts");
      const result = await replayRecordings({ ...options, warn });
      process.stdout.write(`${json ? JSON.stringify(result, null, 2) : formatReplay(result)}\n`);
      if (result.mismatches > 0) process.exitCode = mismatchExitCode;
    }),
).pipe(Command.withDescription("Run a daemon's recorded events again, and compare the decisions."));
