/** What a daemon and the network service say to each other: lines of JSON on a unix socket. */
import type { Socket } from "node:net";
import type { GuardEvent } from "../../sdk/api/events.ts";
import type { Problem } from "../../sdk/api/problems.ts";
import type { Block } from "./blocks.ts";
import type { Policy } from "./policy.ts";
import type { Member, NetworkContext } from "./types.ts";

/** A service may be older than its daemon. Fields can be added without a new version. */
export const protocolVersion = 1;

/** In the service's folder: one file for each sandbox that is plugged in. */
export const membersFolder = "members-1";
/** In the service's folder, for as long as it may have left anything behind. */
export const runningMark = "running";

export interface ServiceSettings {
  readonly gateway: NetworkContext["gateway"];
  readonly resolvers: readonly string[];
  readonly forbidden: readonly Block[];
  readonly pool: Block;
  readonly uplinks: Block;
  readonly enableForwarding: boolean;
  readonly maxConnections: number;
  readonly connectionsPerSecond: number;
}

export type Request =
  | { readonly action: "hello"; readonly version: number; readonly settings: ServiceSettings }
  | { readonly action: "apply"; readonly member: Member; readonly policy: Policy }
  | { readonly action: "unplug"; readonly sandbox: string }
  | { readonly action: "keepOnly"; readonly sandboxes: readonly string[] }
  | { readonly action: "flush" }
  /** This denial need not be told to another daemon. */
  | { readonly action: "heard"; readonly serial: number }
  | { readonly action: "leave" };

export interface Answer {
  /** To `keepOnly`: the sandboxes that are still plugged in. */
  readonly kept?: readonly string[];
  /** To `leave`: the service's process, if it is about to end. */
  readonly endingPid?: number;
}

export interface Denial {
  readonly serial: number;
  readonly sandbox: string;
  readonly event: GuardEvent;
}

export type Reply =
  | { readonly id: number; readonly answer: Answer }
  | { readonly id: number; readonly problem: Problem }
  | { readonly denial: Denial }
  | { readonly warning: string };

export function send(socket: Socket, message: Reply | (Request & { id: number })): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}
