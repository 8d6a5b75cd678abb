/** An edge's own port. It takes no request about sandboxes: those come over its links. */
import { createServer, type Server } from "node:http";
import { type Address, listen } from "../listen.ts";
import { type Opened, opened } from "../resources.ts";

export interface HealthPort {
  readonly server: Server;
  readonly port: number;
  /** Until then, `/healthz` is answered with 503. */
  isReady: boolean;
}

export function openHealthPort(address: Address): Opened<HealthPort> {
  const open = async (): Promise<HealthPort> => {
    const server = createServer(({ url }, response) => {
      const isKnown = url?.split("?", 1)[0] === "/healthz";
      const status = isKnown ? (health.isReady ? 200 : 503) : 404;
      const message = "this is an edge; point clients to a gateway";
      response.writeHead(status, { "content-type": "application/json" });
      response.end(
        JSON.stringify(isKnown ? { ready: health.isReady } : { code: "not-found", message }),
      );
    });
    const health = { server, port: await listen(server, address), isReady: false };
    return health;
  };
  return opened(open, ({ server }) => server.close().closeAllConnections());
}
