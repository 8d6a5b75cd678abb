/** A gateway: keys, images, the placer and the HTTP API, on a SQL store. */
import * as Effect from "effect/Effect";
import { setTimeout as sleep } from "node:timers/promises";
import { attemptInput } from "../../core/errors.ts";
import type { Stores } from "../layers/types.ts";
import type { Transport } from "../link/link.ts";
import { namesIn, readCredentials, trustOf } from "../link/tls.ts";
import type { Address } from "../listen.ts";
import { LiveCore } from "../live-core.ts";
import { every, type Opened, opened, type Surroundings } from "../resources.ts";
import { nowMs } from "../time.ts";
import { fromOtherMachines, fromThisMachine, urlOf } from "./address.ts";
import { doChores } from "./chores.ts";
import { Cluster } from "./cluster/cluster.ts";
import { settleSecret } from "./first-secrets.ts";
import { makeRouter } from "./http/router.ts";
import { FrontDoor } from "./http/server.ts";
import { openLayerStore } from "./layers/open.ts";
import { openStore } from "./open-store.ts";
import { makeServices, type Services } from "./services.ts";

// Edges dial again within a second, and hear of a new gateway within another.
const edgeWaitMs = 4000;
const edgePollMs = 20;
const credentialsPeriodMs = 60_000;

export interface GatewayOptions extends Surroundings, Address {
  readonly adminKey: string | undefined;
  readonly joinToken?: string | undefined;
  /** Of a PostgreSQL database. Without it the store is a file in the data folder. */
  readonly databaseUrl?: string | undefined;
  /** Where edges and other gateways dial this one. */
  readonly advertisedUrl?: string | undefined;
  /** An edge in this process will be attached. */
  readonly hasOwnEdge?: boolean;
}

export interface Gateway {
  /** From this machine. */
  readonly url: string;
  readonly advertisedUrl: string;
  /** The files that hold secrets which were made, and not given. */
  readonly keyFile: string | null;
  readonly joinFile: string | null;
  readonly stores: Stores;
  readonly services: Services;
  attach(ownEdge: Transport): void;
  /** Answers requests until the scope closes. */
  readonly serve: Opened<void>;
}

/** The placer would take a cluster that it has not heard from for a small one. */
async function awaitReports({ edges, placing }: Services): Promise<void> {
  const untilMs = nowMs() + edgeWaitMs;
  const isUnheard = (node: number): boolean => !placing.reports.has(node);
  while (edges.serving().some(isUnheard) && nowMs() < untilMs) await sleep(edgePollMs);
}

/** It listens at once, so that a taken port stops it before anything else has started. */
export function startGateway(options: GatewayOptions): Opened<Gateway> {
  const { config, folder, warn, databaseUrl } = options;
  return Effect.gen(function* () {
    // First, as its lock keeps a second daemon away from all the rest.
    const sql = yield* openStore(folder, databaseUrl);
    const stores = yield* openLayerStore(options, sql, databaseUrl);
    const tls = yield* attemptInput(() => readCredentials(config.tls));
    const trust = yield* attemptInput(() => trustOf(config.tls, tls ? namesIn(tls.cert) : []));
    const live = yield* opened(
      () => new LiveCore(options, { settings: config.policy, module: options.policyModule }),
      (it) => it.close(),
    );
    const shared = { ...stores.shared, services: config.network.services };
    const cluster = new Cluster(options, { sql, live, shared, trust, objects: stores.objects });
    yield* opened(
      () => cluster.policy.start(),
      () => cluster.policy.stop(),
    );
    const services = yield* opened(
      () => makeServices(options, { sql, stores, live, cluster }),
      (it) => it.placing.stop(),
    );
    yield* attemptInput(async () => {
      await Promise.all([cluster.joinTokens.load(), cluster.roster.refresh()]);
      await Promise.all([services.projects.load(), services.keys.load()]);
      await services.e2b.seals.load();
      const isWholeCluster = options.hasOwnEdge && !databaseUrl && cluster.roster.rows.size <= 1;
      if (isWholeCluster) await cluster.ledger.clear();
    });

    const router = yield* makeRouter(services);
    const door = yield* opened(
      () => new FrontDoor(services, router, tls),
      (it) => it.close(),
    );
    const address = { host: options.host, port: yield* attemptInput(() => door.listen(options)) };
    const url = urlOf(fromThisMachine(address), tls !== null);
    const { advertisedUrl = urlOf(fromOtherMachines(address), tls !== null) } = options;
    const keyFile = yield* attemptInput(() =>
      settleSecret(folder, {
        ...{ variable: "DSEC_API_KEY", given: options.adminKey, fileName: "client.env" },
        ...{ beside: [`DSEC_URL=${url}`], admit: (it) => services.keys.admitAdmin(it) },
      }),
    );
    const joinFile = yield* attemptInput(() =>
      settleSecret(folder, {
        ...{ variable: "DSEC_JOIN_TOKEN", given: options.joinToken, fileName: "join.env" },
        ...{ beside: [], admit: (it) => cluster.joinTokens.admit(it) },
      }),
    );

    const serve = Effect.gen(function* () {
      yield* cluster.keepUp(databaseUrl === undefined ? null : advertisedUrl);
      yield* Effect.promise(() => awaitReports(services));
      yield* doChores(options, services);
      if (tls !== null) {
        const renew = (): void => door.renewCredentials(readCredentials(config.tls)!);
        yield* every(credentialsPeriodMs, "read the certificate again", warn, renew);
      }
      yield* opened(
        () => (door.isReady = true),
        () => door.close(),
      );
    });
    const attach = (ownEdge: Transport): void => cluster.links.attach(ownEdge, null);
    return { url, advertisedUrl, keyFile, joinFile, stores, services, attach, serve };
  });
}
