import { Dsec } from "../sdk/client.ts";
import type { Command } from "../sdk/command.ts";
import type { StartOptions } from "../sdk/launch.ts";
import { define, flag, jsonFlag, refuse, toggle } from "./definition.ts";
import { printJson, printLines } from "./print.ts";
import { attend, exitAs, readStdin, relayOutput, withStdin } from "./relay.ts";
import { processInputs, programInputs, sandboxId } from "./sandbox-input.ts";
import { interruption } from "./signals.ts";

const inputs = {
  id: sandboxId,
  ...programInputs,
  key: flag("--key", "K", "The command's id. A repeat joins the first run, or gives its result."),
  shell: flag("--shell", "NAME", "Run --command in a shell that keeps its folder and variables."),
  ...processInputs,
  detach: toggle("--detach", "Print the command's id, and leave it running. See dsec logs."),
  json: jsonFlag,
};

export const exec = define(inputs, async (values) => {
  const { id, argv, command: text, shell, stdin, detach, json, ...options } = values;
  if (argv.length > 0 === (text !== undefined)) refuse("give either -- ARGV... or --command TEXT");
  if (shell !== undefined && text === undefined) refuse("--shell needs --command TEXT");
  const sandbox = new Dsec().sandbox(id);
  const start = (more: StartOptions): Promise<Command> =>
    shell === undefined
      ? sandbox.start(text ?? argv, { ...options, ...more })
      : sandbox.shell(shell).start(text!, { ...options, ...more });

  if (detach) {
    const command = await start({ stdin: stdin ? await readStdin() : undefined });
    return json ? printJson({ id: command.id }) : printLines([command.id]);
  }
  // Who gives a key means to come back for the result, unless they press Ctrl-C.
  const signal = interruption(options.key === undefined ? undefined : ["SIGINT"]);
  const command = await start({ openStdin: stdin || undefined, lossless: !json, signal });
  const relayed = json ? Promise.resolve() : relayOutput(command, { signal });
  const ended = relayed.then(() => command.wait({ signal }));
  const result = await attend(command, stdin ? withStdin(command, ended) : ended);
  if (json) printJson(result);
  exitAs(result);
});
