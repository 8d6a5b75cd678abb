#!/usr/bin/env node
import * as CliConfig from "@effect/cli/CliConfig";
import * as Command from "@effect/cli/Command";
import * as ValidationError from "@effect/cli/ValidationError";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import * as NodePath from "@effect/platform-node/NodePath";
import * as NodeTerminal from "@effect/platform-node/NodeTerminal";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import { createRequire } from "node:module";
import { attemptInput } from "../core/errors.ts";
import { readCommandLine } from "./command-line.ts";
import { manualOf } from "./help.ts";
import { sim } from "./sim.ts";
import { traceConvert } from "./trace-convert.ts";
import { traceGenerate } from "./trace-generate.ts";
import { traceStats } from "./trace-stats.ts";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };
const badInputExitCode = 2;

const trace = Command.make("trace").pipe(
  Command.withSubcommands([traceGenerate, traceConvert, traceStats]),
);

const dsec = Command.make("dsec").pipe(Command.withSubcommands([sim, trace]));

const manuals = [
  manualOf(sim),
  manualOf(traceGenerate, ["trace"]),
  manualOf(traceConvert, ["trace"]),
  manualOf(traceStats, ["trace"]),
];

const services = Layer.mergeAll(
  NodeFileSystem.layer,
  NodePath.layer,
  NodeTerminal.layer,
  CliConfig.layer({ showBuiltIns: false, showTypes: false }),
);

// A reader such as `head` may leave early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

const main = Effect.gen(function* () {
  const line = yield* attemptInput(() =>
    Promise.resolve(readCommandLine(manuals, version, process.argv.slice(2))),
  );
  if ("print" in line) process.stdout.write(`${line.print}\n`);
  else yield* Command.run(dsec, { name: "dsec", version })(["node", "dsec", ...line.run]);
});

const exit = await main.pipe(
  Effect.catchAll((error) =>
    Effect.sync(() => {
      // The parser has printed its own.
      if (!ValidationError.isValidationError(error)) process.stderr.write(`${error.message}\n`);
      process.exitCode = badInputExitCode;
    }),
  ),
  Effect.provide(services),
  Effect.runPromiseExit,
);
if (Exit.isFailure(exit)) {
  process.stderr.write(`This is a bug in dsec:\n${Cause.pretty(exit.cause)}\n`);
  process.exitCode = 1;
}
