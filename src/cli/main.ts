#!/usr/bin/env node
import { createRequire } from "node:module";
import { readCommandLine } from "./command-line.ts";
import { commands } from "./commands.ts";
import type { Parameters } from "./definition.ts";
import { reportFailure } from "./failure.ts";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };

// A reader such as `head` may leave early.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE" && error.code !== "EIO") throw error;
  });
}

let parameters: Parameters = {};
try {
  const line = await readCommandLine(commands, version, process.argv.slice(2));
  if ("print" in line) process.stdout.write(`${line.print}\n`);
  else {
    parameters = line.definition.parameters;
    await line.definition.run(line.values);
  }
} catch (error) {
  process.exitCode = reportFailure(error, parameters);
}
