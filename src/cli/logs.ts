import type { CommandSummary } from "../sdk/api/commands.ts";
import { Dsec } from "../sdk/client.ts";
import { define, flag, jsonFlag, optionalOperand, refuse } from "./definition.ts";
import { formatTime, printJson, printList } from "./print.ts";
import { exitAs, relayOutput } from "./relay.ts";
import { sandboxId, wholeNumber } from "./sandbox-input.ts";

const inputs = {
  id: sandboxId,
  command: optionalOperand("COMMAND", "Follow this command to its end, and exit as it does."),
  stdout: wholeNumber(flag("--stdout-offset", "N", "Start at this byte of stdout.")),
  stderr: wholeNumber(flag("--stderr-offset", "N", "Start at this byte of stderr.")),
  json: jsonFlag,
};

export const logs = define(inputs, async ({ id, command: commandId, json, ...offsets }) => {
  const hasOffset = (offsets.stdout ?? offsets.stderr) !== undefined;
  if (hasOffset && (json || commandId === undefined))
    refuse("an offset needs COMMAND, and no --json");
  const sandbox = new Dsec().sandbox(id);
  if (commandId === undefined) {
    return printList<CommandSummary>(await sandbox.commands(), json, {
      ID: (it) => it.id,
      STARTED: (it) => formatTime(it.startedAtMs),
      STATE: ({ end }) => (end === null ? "running" : `${end.outcome} ${end.exitCode ?? ""}`),
      COMMAND: (it) => it.summary,
    });
  }
  const command = sandbox.command(commandId);
  if (!json) await relayOutput(command, offsets);
  const result = await command.wait();
  if (json) printJson(result);
  exitAs(result);
});
