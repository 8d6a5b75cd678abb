/** The daemon's side of `Devices`. The work is done by the layer service, which outlives it. */
import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { messageOf, type Warn } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { within } from "../../time.ts";
import { type Devices, type StoreAddress, StoreFault } from "../types.ts";
import { awaitExit, Connection, reachService } from "./connection.ts";
import { Faults } from "./faults.ts";
import { protocolVersion, type Request } from "./protocol.ts";

export interface DeviceOptions {
  /** The service's own. Its path may be long, and hold any character. */
  readonly folder: string;
  readonly edgeName: string;
  readonly address: StoreAddress;
  readonly cacheMiB: number;
  readonly patienceMs: number;
  readonly warn: Warn;
}

interface Session {
  readonly connection: Connection;
  readonly pid: number;
}

const leaveTimeoutMs = 10_000;

function helloOf({ address, cacheMiB, patienceMs }: DeviceOptions): Request & { action: "hello" } {
  const variables = Object.entries(process.env).filter(([name]) => name.startsWith("AWS_"));
  const settings = { address, cacheMiB, patienceMs, awsEnv: Object.fromEntries(variables) };
  return { action: "hello", version: protocolVersion, settings };
}

async function openSession(options: DeviceOptions, faults: Faults): Promise<Session> {
  const { folder, edgeName, warn } = options;
  for (let triesLeft = 3; ; triesLeft--) {
    let isGreeted = false;
    const socket = await reachService(folder, edgeName, () => faults.recordLossOfAll());
    const connection = new Connection(socket, warn, () => {
      if (!isGreeted) return;
      warn("The layer service was killed, and the sandboxes that read layers through it are lost.");
      faults.recordLossOfAll();
    });
    try {
      const { pid } = await connection.ask(helloOf(options)).result;
      isGreeted = true;
      return { connection, pid };
    } catch (error) {
      // One that hangs up was just leaving, for lack of work.
      const isFinal = !connection.isClosed || triesLeft === 0;
      connection.close();
      if (isFinal) throw error;
    }
  }
}

export async function openDevices(given: DeviceOptions): Promise<Devices> {
  const options = { ...given, folder: resolve(given.folder) };
  mkdirSync(options.folder, { recursive: true, mode: 0o700 });
  const faults = new Faults(options.folder, options.warn);
  let latest: Promise<Session> | null = null;
  let closing: Promise<void> | null = null;

  async function session(): Promise<Session> {
    if (closing !== null) throw new StoreFault("unreachable", "the node is shutting down");
    const mine = (latest ??= openSession(options, faults));
    try {
      const opened = await mine;
      if (!opened.connection.isClosed) return opened;
    } catch (error) {
      if (latest === mine) latest = null;
      throw new StoreFault("unreachable", `cannot use the layer service: ${messageOf(error)}`);
    }
    if (latest === mine) latest = null;
    return session();
  }

  async function close(): Promise<void> {
    let last = await latest?.catch(ignore);
    // A new service clears away what a killed one left.
    if (last?.connection.isClosed) last = await openSession(options, faults).catch(ignore);
    if (last === undefined) return;
    const { result } = last.connection.ask({ action: "leave" });
    const answer = await within(leaveTimeoutMs, result.catch(ignore));
    last.connection.close();
    if (answer?.willExit) await awaitExit(last.pid);
  }

  await session();
  return {
    async use(wanted, task, { keepMounted = false } = {}) {
      const volumes = wanted.map(({ digest, bytes }) => ({ digest, bytes }));
      const { connection } = await session();
      const { id, result } = connection.ask({ action: "take", volumes, keepMounted });
      try {
        return await task(await result);
      } finally {
        connection.ask({ action: "return", lease: id }).result.catch(ignore);
      }
    },
    faultSince: faults.faultSince.bind(faults),
    list: async () => (await session()).connection.ask({ action: "list" }).result,
    readFrom(address) {
      if (isDeepStrictEqual(address, options.address)) return;
      options.address = address;
      // Where this fails, the next session's greeting brings it.
      latest?.then(({ connection }) => connection.ask(helloOf(options)).result).catch(ignore);
    },
    close: () => (closing ??= close()),
  };
}
