/** One gateway and one edge in one process, on SQLite. They share the layer store and a link. */
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { chmodSync, mkdirSync } from "node:fs";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { coreLayer } from "../core/core.ts";
import { attemptInput, InputError } from "../core/errors.ts";
import { settleAdminKey } from "./admin-key.ts";
import { type Edge, startEdge } from "./edge/edge.ts";
import { settleOnDemand } from "./edge/layers.ts";
import { startGateway } from "./gateway/gateway.ts";
import type { Address } from "./gateway/http/server.ts";
import { migrations, type Store, type Tables } from "./gateway/tables.ts";
import { addressOf, openStores } from "./layers/store/open.ts";
import { Link, localTransports, type Transport } from "./link/link.ts";
import { warnOfFaults } from "./policy-warnings.ts";
import { messageOf } from "./problem.ts";
import { opened, type Surroundings } from "./resources.ts";
import { migrate } from "./store/migrate.ts";
import { openSqlite } from "./store/sqlite.ts";
import { nowMs } from "./time.ts";

export interface UpOptions extends Surroundings, Address {
  readonly adminKey: string | undefined;
  /** The gateway's end and the edge's. */
  readonly transports?: readonly [Transport, Transport];
}

export interface Daemon {
  readonly url: string;
  readonly keyFile: string | null;
  readonly edge: Edge;
}

/** Each part is private, since the data folder itself may be one that the user shares. */
function makePrivateFolder(folder: string, name: string): string {
  const path = join(folder, name);
  try {
    mkdirSync(path, { recursive: true });
    chmodSync(path, 0o700);
    return path;
  } catch (error) {
    throw new InputError({ message: `cannot use the data folder ${folder}: ${messageOf(error)}` });
  }
}

async function openStore(folder: string): Promise<Store> {
  const file = join(makePrivateFolder(folder, "gateway"), "store.db");
  const sql = openSqlite<Tables>(file);
  await migrate(sql, file, migrations);
  return sql;
}

function reachable(host: string, port: number): Address {
  return { host: host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host, port };
}

function urlOf({ host, port }: Address): string {
  return `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** Closing the scope leaves the sandboxes running, for the next start to adopt. */
export function startDaemon(options: UpOptions): Effect.Effect<Daemon, InputError, Scope.Scope> {
  const { folder, config, warn, transports = localTransports() } = options;
  const core = coreLayer(config.policy, options.policyModule?.policies, warnOfFaults(warn, nowMs));
  return Effect.gen(function* () {
    // First, as its lock keeps a second daemon away from all the rest.
    const sql = yield* opened(
      () => openStore(folder),
      (it) => it.destroy(),
    );
    const stores = yield* attemptInput(async () =>
      openStores(addressOf(config.layers, folder), makePrivateFolder(folder, "drafts"), warn),
    );
    const layers = yield* attemptInput(() => settleOnDemand(config));
    const around = { ...options, config: { ...config, layers } };
    const gateway = yield* startGateway(around, sql, stores, options);
    gateway.attach(new Link(transports[0], warn));
    const address = reachable(options.host, gateway.port);
    const url = urlOf(address);
    const keyFile = yield* attemptInput(() =>
      settleAdminKey(gateway.keys, options.adminKey, { folder, url }),
    );
    const edge = yield* startEdge(around, new Link(transports[1], warn), stores, address);
    yield* gateway.serve;
    return { url, keyFile, edge };
  }).pipe(Effect.provide(core));
}
