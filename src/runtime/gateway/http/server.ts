/** The gateway's front door: health, keys and heartbeats, and then a route or a sandbox's port. */
import {
  createServer,
  type IncomingMessage,
  type RequestListener,
  type Server,
  ServerResponse,
} from "node:http";
import { createServer as createTlsServer, type Server as TlsServer } from "node:https";
import type { Socket } from "node:net";
import { heartbeatMs } from "../../../sdk/api/limits.ts";
import { doorPath } from "../../layers/store/door.ts";
import type { Credentials } from "../../link/tls.ts";
import { type Address, listen } from "../../listen.ts";
import { sendMetrics } from "../../metrics.ts";
import { problem } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { isDashboard, sendDashboard } from "../dashboard/page.ts";
import { answerE2b, isE2b } from "../e2b/door.ts";
import { nameRoute } from "../monitor/meter.ts";
import type { Services } from "../services.ts";
import { sendError, sendJson } from "./answers.ts";
import { authenticate, demand } from "./exchange.ts";
import { auditStranger } from "./guard.ts";
import { headersOf, headOf } from "./heads.ts";
import { openApiDocument } from "./openapi.ts";
import { forward, portPattern, tunnel } from "./ports.ts";
import { makeShortcuts, type Shortcut } from "./shortcuts.ts";

const keepAliveTimeout = 75_000;
// Node warns past 10, and a pipeline alone adds most of those.
const listenersPerResponse = 16;
const ownPaths = ["/healthz", "/openapi.json", "/metrics"];

/** Lets a client tell a long wait from a dead gateway. Not every client can take these, so it asks. */
function beatUntilAnswered(response: ServerResponse): void {
  const timer = setInterval(() => response.headersSent || response.writeProcessing(), heartbeatMs);
  response.once("close", () => clearInterval(timer));
}

const isLink = ({ url }: IncomingMessage): boolean => url!.startsWith("/link/");

/** Some clients offer HTTP/2 on every request. */
function shouldUpgradeCallback(request: IncomingMessage): boolean {
  return (isLink(request) || portPattern.test(request.url!)) && request.headers.upgrade !== "h2c";
}

export class FrontDoor {
  /** Until then, everything is answered with 503. */
  isReady = false;
  private readonly services: Services;
  private readonly router: RequestListener;
  private readonly shortcut: Shortcut;
  private readonly server: Server;
  private readonly isSecure: boolean;
  private readonly tunnels = new Set<Socket>();
  private document: object | undefined;

  constructor(services: Services, router: RequestListener, tls: Credentials | null) {
    this.services = services;
    this.router = router;
    this.shortcut = makeShortcuts(services);
    // An upload or a command may take any time.
    const options = { requestTimeout: 0, keepAliveTimeout, keepAlive: true, shouldUpgradeCallback };
    const listener: RequestListener = (request, response) => {
      response.setMaxListeners(listenersPerResponse);
      this.answer(request, response).catch((error) => sendError(response, error, services.warn));
    };
    this.isSecure = tls !== null;
    this.server = tls
      ? createTlsServer({ ...options, ...tls }, listener)
      : createServer(options, listener);
    this.server.on("upgrade", (request, socket, early) =>
      this.upgrade(request, socket as Socket, early),
    );
  }

  async listen(address: Address): Promise<number> {
    const port = await listen(this.server, address);
    this.server.on("error", (error) =>
      this.services.warn(`cannot take a connection: ${error.message}`),
    );
    return port;
  }

  /** For new connections. */
  renewCredentials(tls: Credentials): void {
    (this.server as TlsServer).setSecureContext(tls);
  }

  /** Clients send again what was cut off. */
  close(): void {
    this.server.close();
    this.server.closeAllConnections();
    for (const socket of this.tunnels) socket.destroy();
  }

  private checkReady(): void {
    if (!this.isReady) throw problem("unavailable", "the gateway is starting");
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { meter, metrics } = this.services.monitor;
    const url = request.url!;
    const [path = ""] = url.split("?", 1);
    const isPort = portPattern.test(url);
    meter.watchRequest(request, response);
    if (isPort || ownPaths.includes(path)) nameRoute(request, isPort ? "ports" : path.slice(1));
    // Running sandboxes wait for these, so they are served while the gateway starts.
    if (url.startsWith(doorPath)) {
      nameRoute(request, "store");
      if (request.headers["x-dsec-heartbeat"] === "1") beatUntilAnswered(response);
      return this.services.storeDoor.answer(request, response);
    }
    const isForE2b = !ownPaths.includes(path) && isE2b(request, path);
    if (isForE2b && this.isReady) return answerE2b(this.services, request, response, path);
    this.checkReady();
    if (isDashboard(path)) return sendDashboard(request, response, path);
    if (path === "/healthz") return sendJson(response, 200, { ready: true });
    if (path === "/openapi.json")
      return sendJson(response, 200, (this.document ??= openApiDocument()));
    const exchange = await authenticate(this.services.keys, request, response).catch((error) =>
      auditStranger(this.services, request, error),
    );
    if (path === "/metrics") {
      demand(exchange, "monitor");
      return sendMetrics(response, metrics);
    }
    if (request.headers["x-dsec-heartbeat"] === "1") beatUntilAnswered(response);
    if (isPort) return forward(this.services.edges, exchange);
    return this.shortcut(exchange) ?? this.router(request, response);
  }

  private upgrade(request: IncomingMessage, socket: Socket, early: Buffer): void {
    const { keys, edges, links, warn } = this.services;
    // An older Node, such as 20, does not ask. It has let go of the socket, so that starts over.
    if (!shouldUpgradeCallback(request)) {
      const head = headOf(request, request.url!, headersOf(request, ["upgrade"]));
      socket.unshift(Buffer.concat([head, early]));
      return void this.server.emit(this.isSecure ? "secureConnection" : "connection", socket);
    }
    this.tunnels.add(socket.on("error", ignore).once("close", () => this.tunnels.delete(socket)));
    // It gets the socket only if there is a failure to tell of.
    const response = new ServerResponse(request);
    const open = async (): Promise<void> => {
      // A gateway is ready only once it has heard from the edges.
      if (isLink(request)) return links.accept(request, socket, early);
      this.checkReady();
      const exchange = await authenticate(keys, request, response);
      await tunnel(edges, exchange, socket, early);
    };
    open().catch((error) => {
      response.shouldKeepAlive = false;
      response.assignSocket(socket);
      sendError(
        response.once("finish", () => socket.end()),
        error,
        warn,
      );
    });
  }
}
