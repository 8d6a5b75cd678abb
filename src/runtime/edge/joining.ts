/** `dsec edge`: an edge in a process of its own, which takes its policy and store from its cluster. */
import * as Effect from "effect/Effect";
import { basename, join } from "node:path";
import { attemptInput } from "../../core/errors.ts";
import { addressOf } from "../layers/store/open.ts";
import { hostOf } from "../link/dial.ts";
import type { PolicyOrder } from "../link/membership.ts";
import { readTrusted } from "../link/tls.ts";
import { trustIn } from "../link/trust.ts";
import type { Address } from "../listen.ts";
import { blockOf, differencesBetween, hasPolicyBlock } from "../policy/block.ts";
import { type Opened, opened, type Surroundings } from "../resources.ts";
import { Dialler } from "./dialler.ts";
import { type Edge, startEdge } from "./edge.ts";
import { openGatewayRelay } from "./gateway-relay.ts";
import { openHealthPort } from "./health.ts";
import { openHome } from "./home.ts";
import { settleOnDemand } from "./layers.ts";
import { openEdgeStores } from "./store.ts";

export interface JoinOptions extends Surroundings, Address {
  readonly gatewayUrls: readonly string[];
  readonly joinToken: string;
}

export interface JoinedEdge extends Edge {
  readonly port: number;
  /** In the names of its cgroups and devices. */
  readonly identity: string;
  /** How it reaches the layers. */
  readonly store: string;
}

function warnOfOwnPolicy({ config, warn }: Surroundings, { version, policy }: PolicyOrder): void {
  if (!hasPolicyBlock(config)) return;
  const own = blockOf({
    ...config.policy,
    module: config.policy.module && basename(config.policy.module),
  });
  const keys = differencesBetween(policy, own).map(({ setting }) => setting.split(".")[0]);
  if (keys.length === 0) return;
  const some = [...new Set(keys)].join(", ");
  warn(
    `this edge's own policy block is not used: it runs the cluster's version ${version}, which ` +
      `differs in ${some}; dsec policy apply FILE --edges NAME tries a block on one edge`,
  );
}

/** Closing the scope leaves the sandboxes running, and tells the cluster that this is a restart. */
export function joinCluster(options: JoinOptions): Opened<JoinedEdge> {
  const { config: own, folder, warn, gatewayUrls: seeds, joinToken: secret } = options;
  return Effect.gen(function* () {
    const home = yield* openHome(options);
    const health = yield* openHealthPort(options);
    const layers = yield* attemptInput(() => settleOnDemand(own));
    const trusted = yield* attemptInput(() => readTrusted(own.tls, seeds.map(hostOf)));
    const trust = trustIn(trusted);
    const memory = { remembered: home.rememberedGateways, remember: home.rememberGateways };
    const dialler = yield* opened(
      () => new Dialler(home.uplinks, { seeds, secret, trust, warn, ...memory }),
      (it) => (it.stop(), home.uplinks.announceRestart()),
    );
    yield* attemptInput(() => dialler.untilJoined());

    const { shared, policy } = home.uplinks.standing!;
    const network = { ...own.network, services: { ...shared.services, ...own.network.services } };
    const config = { ...own, layers, network };
    warnOfOwnPolicy(options, policy);
    const ownStore = yield* attemptInput(() => addressOf(layers, folder));
    const stores = yield* openEdgeStores({
      direct: layers.store === undefined ? shared.store : ownStore,
      isOwn: layers.store !== undefined,
      gateways: () => ({
        ...{ gateways: dialler.known, seeds, token: secret },
        ...{ deployment: shared.deployment, trusted },
      }),
      drafts: join(home.folder, "drafts"),
      warn,
    });
    const relay = yield* opened(
      () => openGatewayRelay(() => dialler.urls, trust),
      (it) => it.close(),
    );
    const around = { config, folder, warn, inform: options.inform };
    const edge = yield* startEdge(around, home, stores, relay.address);
    health.metrics.push(edge.metrics);
    health.isReady = true;
    return {
      ...edge,
      port: health.port,
      identity: home.journal.edgeName,
      store: stores.describe(),
    };
  });
}
