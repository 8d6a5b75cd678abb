/** What the edge asks of the network. A sandbox without rules has only its loopback. */
import type { GuardEvent } from "../../sdk/api/events.ts";
import type { NetworkRules } from "../../sdk/api/network.ts";
import type { Jack } from "../backends/driver.ts";

export interface Member {
  /** The sandbox's id. */
  readonly id: string;
  /** A rule that names a sandbox of another project opens nothing. */
  readonly project: string;
  readonly jack: Jack;
}

export interface Network {
  /**
   * Plugs the sandbox in if it is not, or if its jack is a new one, and replaces its rules in one
   * step. Connections that the new rules forbid are cut. If it rejects, the old rules hold.
   */
  apply(member: Member, rules: NetworkRules): Promise<void>;
  /** Resolves when nothing of its network is left. May be repeated, and asked for any id. */
  unplug(id: string): Promise<void>;
  /**
   * Called once, before any `apply`: unplugs all others that an earlier run left. What was denied
   * to one of these meanwhile is told at the next call that names it.
   */
  keepOnly(ids: readonly string[]): Promise<void>;
  /** Resolves once `onDenial` has heard of all that was denied to the sandbox so far. */
  flush(id: string): Promise<void>;
  /** Lets go. Sandboxes keep their network, and their rules stay in force. */
  close(): Promise<void>;
}

export interface NetworkContext {
  readonly edgeName: string;
  /** Its own folder, which exists. */
  readonly folder: string;
  /** Where the service `gateway` leads, as the daemon reaches it. */
  readonly gateway: { readonly host: string; readonly port: number };
  readonly onDenial: (id: string, event: GuardEvent) => void;
  readonly warn: (message: string) => void;
}
