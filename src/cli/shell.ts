import { spawnSync } from "node:child_process";
import type { TerminalSize } from "../sdk/api/commands.ts";
import { Dsec } from "../sdk/client.ts";
import { define, optionalOperand, refuse, repeated } from "./definition.ts";
import { attend, exitAs, relayOutput, withStdin } from "./relay.ts";
import { processInputs, sandboxId } from "./sandbox-input.ts";
import { interruption } from "./signals.ts";

const inputs = {
  id: sandboxId,
  argv: repeated(optionalOperand("ARGV", "A program to run in place of bash or sh.")),
  ...processInputs,
};

/** Shell text runs in bash if the image has it, and bash then sets BASH to its own path. */
const interactiveShell = 'exec "${BASH:-sh}"';

function terminalSize(): TerminalSize {
  // A terminal that nobody has given a size reports zeros.
  return { cols: process.stdout.columns || 80, rows: process.stdout.rows || 24 };
}

async function inRawMode<T>(work: () => Promise<T>): Promise<T> {
  process.stdin.setRawMode(true);
  // Node's raw mode still turns a line feed into a new line, which garbles full-screen programs.
  spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  return work().finally(() => process.stdin.setRawMode(false));
}

export const shell = define(inputs, async ({ id, argv, ...options }) => {
  if (!process.stdin.isTTY) refuse("dsec shell needs a terminal; in a script, use dsec exec -i");
  const signal = interruption();
  const command = await new Dsec().sandbox(id).start(argv.length > 0 ? argv : interactiveShell, {
    ...options,
    pty: terminalSize(),
    lossless: true,
    signal,
  });
  // In order, so that the last size stands. One that fails is mended by the next.
  let resized = Promise.resolve();
  process.stdout.on("resize", () => {
    resized = resized.then(() => command.resize(terminalSize())).catch(() => undefined);
  });
  const relayed = inRawMode(() => relayOutput(command, { signal }));
  await attend(command, withStdin(command, relayed));
  exitAs(await command.wait({ signal }));
});
