/** What is said when a command fails, and the code that it exits with. */
import { inspect } from "node:util";
import { DsecError, type DsecErrorCode } from "../sdk/error.ts";
import { type Parameters, UsageError } from "./definition.ts";
import { say } from "./print.ts";
import { Interrupted } from "./signals.ts";

/** From 124 up, as `timeout`, `docker run` and the shells have them. */
export const exitCodes = {
  failure: 1,
  badInput: 2,
  timeout: 124,
  platformFault: 125,
  killed: 137,
  brokenPipe: 141,
} as const;

const sandboxFaults: readonly DsecErrorCode[] = ["ended", "sandbox-full", "port-closed"];

/** A parameter's key is the API's name for it, so the gateway's message can name the flag. */
function inOwnWords({ message, field = "" }: DsecError, parameters: Parameters): string {
  const key = /^\w+/.exec(field)?.[0] ?? "";
  if (!Object.hasOwn(parameters, key) || !message.startsWith(field)) return message;
  return parameters[key]!.name + message.slice(key.length);
}

export function reportFailure(error: unknown, parameters: Parameters, tell = say): number {
  const { _tag, code, message } = Object(error) as Record<string, unknown>;
  if (error instanceof Interrupted) return exitCodes.failure;
  if (code === "EPIPE") return exitCodes.brokenPipe;
  if (error instanceof DsecError) {
    tell(inOwnWords(error, parameters));
    if (error.platformFault) return exitCodes.platformFault;
    return sandboxFaults.includes(error.code) ? exitCodes.failure : exitCodes.badInput;
  }
  // By its tag, as the class would load Effect.
  if (error instanceof UsageError || _tag === "InputError") {
    tell(String(message));
    return exitCodes.badInput;
  }
  tell(`This is a bug in dsec:\n${inspect(error)}`);
  return exitCodes.failure;
}
