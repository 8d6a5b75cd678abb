/** One gateway and one edge in one process. They share the layer store and a link. */
import * as Effect from "effect/Effect";
import { attemptInput } from "../core/errors.ts";
import { type Edge, startEdge } from "./edge/edge.ts";
import { openGatewayRelay } from "./edge/gateway-relay.ts";
import { openHome } from "./edge/home.ts";
import { settleOnDemand } from "./edge/layers.ts";
import { type Gateway, type GatewayOptions, startGateway } from "./gateway/gateway.ts";
import { hostOf } from "./link/dial.ts";
import { localTransports, type Transport } from "./link/link.ts";
import { type Opened, opened } from "./resources.ts";

export interface UpOptions extends GatewayOptions {
  /** The gateway's end and the edge's. */
  readonly transports?: readonly [Transport, Transport];
}

export interface Daemon extends Gateway {
  readonly edge: Edge;
}

/** Closing the scope leaves the sandboxes running, for the next start to adopt. */
export function startDaemon(options: UpOptions): Opened<Daemon> {
  const { config, transports = localTransports() } = options;
  return Effect.gen(function* () {
    const layers = yield* attemptInput(() => settleOnDemand(config));
    const around = { ...options, config: { ...config, layers }, hasOwnEdge: true };
    const gateway = yield* startGateway(around);
    const home = yield* openHome(around);
    gateway.attach(transports[0]);
    yield* attemptInput(() => home.uplinks.join(transports[1], null));
    const { url } = gateway;
    // Sandboxes speak plain HTTP to their gateway. It is this very process, so any certificate will do.
    const relay = url.startsWith("https:")
      ? yield* opened(
          () => openGatewayRelay(() => [url], { rejectUnauthorized: false }),
          (it) => it.close(),
        )
      : { address: { host: hostOf(url), port: Number(new URL(url).port || 80) } };
    const edge = yield* startEdge(around, home, gateway.stores, relay.address);
    gateway.services.monitor.metrics.push(edge.metrics);
    yield* gateway.serve;
    return { ...gateway, edge };
  });
}
