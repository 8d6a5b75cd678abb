/** The daemon's side of `Network`. The work is done by the network service, which outlives it. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { NetworkRules } from "../../sdk/api/network.ts";
import { awaitExit, reachService } from "../layers/devices/connection.ts";
import { fieldProblem, messageOf, problem } from "../problem.ts";
import { ignore } from "../promises.ts";
import { within } from "../time.ts";
import { parseBlock } from "./blocks.ts";
import { checkEssentials } from "./check.ts";
import { Connection } from "./connection.ts";
import {
  type Answer,
  type Denial,
  protocolVersion,
  type Request,
  runningMark,
  type ServiceSettings,
} from "./protocol.ts";
import { forbiddenBlocks, policyOf } from "./rules.ts";
import type { NetworkSettings } from "./settings.ts";
import type { Member, Network, NetworkContext } from "./types.ts";

/** The same from src and from dist. */
const program = fileURLToPath(
  new URL("../../../dist/runtime/network/service/main.js", import.meta.url),
);
const leaveTimeoutMs = 10_000;
/** A command's result waits for a flush. What comes later is still noted. */
const flushTimeoutMs = 10_000;
const revivalPauseMs = 1000;

function serviceSettings({ gateway }: NetworkContext, settings: NetworkSettings): ServiceSettings {
  const { resolvers, enableForwarding, maxConnections, connectionsPerSecond } = settings;
  return {
    ...{ gateway, resolvers, enableForwarding, maxConnections, connectionsPerSecond },
    forbidden: forbiddenBlocks(settings).map((it) => it.block),
    pool: parseBlock(settings.pool),
    uplinks: parseBlock(settings.uplinks),
  };
}

class ServedNetwork implements Network {
  readonly #context: NetworkContext;
  readonly #settings: NetworkSettings;
  /** Those that may be plugged in. For all others, nothing is asked of the service. */
  readonly #members = new Set<string>();
  /** The denials of those from an earlier run, until the edge has adopted and asked about them. */
  readonly #held = new Map<string, (() => void)[]>();
  #latest: Promise<Connection> | null = null;
  #closing: Promise<void> | null = null;

  constructor(context: NetworkContext, settings: NetworkSettings) {
    this.#context = { ...context, folder: resolve(context.folder) };
    this.#settings = settings;
  }

  async apply({ id, project, jack }: Member, rules: NetworkRules): Promise<void> {
    this.#release(id);
    const policy = policyOf(rules, this.#settings);
    await this.#connection();
    this.#members.add(id);
    await this.#ask({ action: "apply", member: { id, project, jack }, policy });
  }

  async unplug(id: string): Promise<void> {
    this.#release(id);
    if (!this.#members.has(id)) return;
    await this.#ask({ action: "unplug", sandbox: id });
    this.#members.delete(id);
  }

  async keepOnly(ids: readonly string[]): Promise<void> {
    if (!this.#hasLeftovers()) return;
    for (const id of ids) this.#held.set(id, []);
    try {
      const { kept = [] } = await this.#ask({ action: "keepOnly", sandboxes: ids });
      for (const id of kept) this.#members.add(id);
    } catch (error) {
      // Sandboxes that need no network can still be served.
      this.#context.warn(`cannot take over the network of an earlier run: ${messageOf(error)}`);
    }
  }

  async flush(id: string): Promise<void> {
    this.#release(id);
    if (this.#members.has(id)) await within(flushTimeoutMs, this.#ask({ action: "flush" }));
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#leave());
  }

  #hear({ sandbox, event }: Denial, markHeard: () => void): void {
    const deliver = (): void => {
      try {
        this.#context.onDenial(sandbox, event);
      } catch (error) {
        this.#context.warn(`cannot note a denial of ${sandbox}: ${messageOf(error)}`);
      }
      markHeard();
    };
    const held = this.#held.get(sandbox);
    if (held === undefined) deliver();
    else held.push(deliver);
  }

  #release(id: string): void {
    for (const deliver of this.#held.get(id) ?? []) deliver();
    this.#held.delete(id);
  }

  #hasLeftovers(): boolean {
    return existsSync(join(this.#context.folder, runningMark));
  }

  async #leave(): Promise<void> {
    if (this.#latest === null) return;
    let last = await this.#latest.catch(ignore);
    // A new service clears away what a killed one left.
    if (last?.isClosed) last = await this.#connect().catch(ignore);
    if (last === undefined) return;
    const answer = await within(leaveTimeoutMs, last.ask({ action: "leave" }).catch(ignore));
    last.close();
    if (answer?.endingPid !== undefined) await awaitExit(answer.endingPid);
  }

  /** Every request may be repeated, so one that a dying service took is sent to the next. */
  async #ask(request: Request): Promise<Answer> {
    const connection = await this.#connection();
    return connection.ask(request).catch(async (error: unknown) => {
      if (!connection.isClosed) throw error;
      return (await this.#connection()).ask(request);
    });
  }

  async #connection(): Promise<Connection> {
    if (this.#closing !== null) throw problem("unavailable", "the node is shutting down");
    const mine = (this.#latest ??= this.#connect());
    let connection: Connection | undefined;
    try {
      connection = await mine;
    } finally {
      if (connection?.isClosed !== false && this.#latest === mine) this.#latest = null;
    }
    return connection.isClosed ? this.#connection() : connection;
  }

  async #connect(): Promise<Connection> {
    const lack = (await checkEssentials()).find((it) => !it.ok);
    if (lack !== undefined) {
      const cause = `this node cannot give a sandbox a network: ${lack.detail}. ${lack.remedy}`;
      throw fieldProblem("network", cause, "unsupported");
    }
    const { folder, edgeName, warn } = this.#context;
    const settings = serviceSettings(this.#context, this.#settings);
    for (let triesLeft = 3; ; triesLeft--) {
      let isGreeted = false;
      const socket = await reachService(folder, edgeName, ignore, program).catch((error) => {
        throw problem("unavailable", `cannot start the network service: ${messageOf(error)}`);
      });
      const connection = new Connection(socket, {
        warn,
        onDenial: (denial, markHeard) => this.#hear(denial, markHeard),
        onEnd: () => void (isGreeted && this.#revive()),
      });
      try {
        await connection.ask({ action: "hello", version: protocolVersion, settings });
        isGreeted = true;
        return connection;
      } catch (error) {
        // One that hangs up was just leaving, for lack of work.
        const isFinal = !connection.isClosed || triesLeft === 0;
        connection.close();
        if (isFinal) throw error;
      }
    }
  }

  async #revive(): Promise<void> {
    const { warn } = this.#context;
    warn(
      "The network service was killed. Sandboxes lose their connections, and are plugged in anew.",
    );
    for (let pauseMs = revivalPauseMs; this.#closing === null; pauseMs *= 2) {
      try {
        return void (await this.#connection());
      } catch (error) {
        warn(messageOf(error));
        await sleep(Math.min(pauseMs, 60_000), undefined, { ref: false });
      }
    }
  }
}

/** Starts nothing: the service is first sought by `apply`, or by `keepOnly` if one was left. */
export function openNetwork(context: NetworkContext, settings: NetworkSettings): Promise<Network> {
  return Promise.resolve(new ServedNetwork(context, settings));
}
