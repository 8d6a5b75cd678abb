import type { SignalName } from "../sdk/api/commands.ts";
import { Dsec } from "../sdk/client.ts";
import { define, flag, operand } from "./definition.ts";
import { sandboxId } from "./sandbox-input.ts";

const inputs = {
  id: sandboxId,
  command: operand("COMMAND", "Its id, from dsec exec --detach or dsec logs."),
  signal: flag("--signal", "NAME", "Such as TERM. KILL, the default, waits until all is gone."),
};

export const kill = define(inputs, ({ id, command, signal = "KILL" }) => {
  const name = signal.toUpperCase().replace(/^(SIG)?/, "SIG") as SignalName;
  return new Dsec().sandbox(id).command(command).kill(name);
});
