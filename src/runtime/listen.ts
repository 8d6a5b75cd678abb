import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { InputError } from "../core/errors.ts";
import { messageOf } from "./problem.ts";

export interface Address {
  readonly host: string;
  readonly port: number;
}

// Thousands of rollouts may connect in the same instant.
const backlog = 8192;

/** Returns the port, which the system picks if it is given as 0. */
export async function listen(server: Server, { host, port }: Address): Promise<number> {
  try {
    await once(server.listen({ host, port, backlog }), "listening");
  } catch (error) {
    const isTaken = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
    const cause = isTaken ? "the port is in use; choose another with --port" : messageOf(error);
    throw new InputError({ message: `cannot listen on ${host}:${port}: ${cause}` });
  }
  return (server.address() as AddressInfo).port;
}
