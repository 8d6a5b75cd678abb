import type { IncomingMessage } from "node:http";
import { DsecError, hasCode } from "./error.ts";
import type { Call, Transport } from "./transport.ts";

const maxBreaks = 3;

/**
 * Once a file's bytes flow, the gateway can tell of a failure only by breaking off. If it keeps
 * answering and keeps breaking off, the cause is in the sandbox, and is not the platform's fault.
 */
export function breakCounter(): (error: unknown) => unknown {
  let breaks = 0;
  return (error) => {
    if (!hasCode(error, "unreachable") || ++breaks < maxBreaks) return error;
    const cause = "a file may be unreadable, or something in the sandbox kills the transfer";
    return new DsecError("conflict", `the transfer broke off ${breaks} times; ${cause}`);
  };
}

export function receive<T>(
  transport: Transport,
  call: Call,
  read: (response: IncomingMessage) => Promise<T>,
): Promise<T> {
  const count = breakCounter();
  return transport.exchange(call, (response) =>
    read(response).catch((error: unknown) => {
      response.destroy();
      throw count(error);
    }),
  );
}
