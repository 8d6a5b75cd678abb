/** An edge's own port. It takes no request about sandboxes: those come over its links. */
import { createServer, type Server, type ServerResponse } from "node:http";
import { type Address, listen } from "../listen.ts";
import { type MetricSource, sendMetrics } from "../metrics.ts";
import { type Opened, opened } from "../resources.ts";

export interface HealthPort {
  readonly server: Server;
  readonly port: number;
  /** Until then, `/healthz` is answered with 503. */
  isReady: boolean;
  /** These name no tenant, so they need no key. */
  readonly metrics: MetricSource[];
}

function sendJson(response: ServerResponse, status: number, value: object): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
}

function answer({ isReady, metrics }: HealthPort, url: string, response: ServerResponse): void {
  const [path] = url.split("?", 1);
  if (path === "/healthz") return sendJson(response, isReady ? 200 : 503, { ready: isReady });
  if (path === "/metrics")
    return void sendMetrics(response, metrics).catch(() => response.destroy());
  const message = "this is an edge; point clients to a gateway";
  sendJson(response, 404, { code: "not-found", message });
}

export function openHealthPort(address: Address): Opened<HealthPort> {
  const open = async (): Promise<HealthPort> => {
    const server = createServer(({ url }, response) => answer(health, url!, response));
    const health = { server, port: await listen(server, address), isReady: false, metrics: [] };
    return health;
  };
  return opened(open, ({ server }) => server.close().closeAllConnections());
}
