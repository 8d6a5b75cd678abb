/** The gateway's front door: health, keys and heartbeats, and then a route or a sandbox's port. */
import { once } from "node:events";
import {
  createServer,
  type IncomingMessage,
  type RequestListener,
  type Server,
  ServerResponse,
} from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { InputError } from "../../../core/errors.ts";
import { heartbeatMs } from "../../../sdk/api/limits.ts";
import { messageOf, problem } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import type { Services } from "../services.ts";
import { sendError, sendJson } from "./answers.ts";
import { authenticate } from "./exchange.ts";
import { headersOf, headOf } from "./heads.ts";
import { openApiDocument } from "./openapi.ts";
import { forward, portPattern, tunnel } from "./ports.ts";

export interface Address {
  readonly host: string;
  readonly port: number;
}

// Thousands of rollouts may connect in the same instant.
const backlog = 8192;
const keepAliveTimeout = 75_000;

/** Lets a client tell a long wait from a dead gateway. Not every client can take these, so it asks. */
function beatUntilAnswered(response: ServerResponse): void {
  const timer = setInterval(() => response.headersSent || response.writeProcessing(), heartbeatMs);
  response.once("close", () => clearInterval(timer));
}

export class FrontDoor {
  /** Until then, everything is answered with 503. */
  isReady = false;
  private readonly services: Services;
  private readonly router: RequestListener;
  private readonly server: Server;
  private readonly tunnels = new Set<Socket>();
  private document: object | undefined;

  constructor(services: Services, router: RequestListener) {
    this.services = services;
    this.router = router;
    // An upload or a command may take any time.
    this.server = createServer(
      { requestTimeout: 0, keepAliveTimeout, keepAlive: true },
      (request, response) => {
        this.answer(request, response).catch((error) => sendError(response, error, services.warn));
      },
    );
    this.server.on("upgrade", (request, socket, early) =>
      this.upgrade(request, socket as Socket, early),
    );
  }

  /** Returns the port, which the system picks if it is given as 0. */
  async listen({ host, port }: Address): Promise<number> {
    try {
      await once(this.server.listen({ host, port, backlog }), "listening");
    } catch (error) {
      const isTaken = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
      const cause = isTaken ? "the port is in use; choose another with --port" : messageOf(error);
      throw new InputError({ message: `cannot listen on ${host}:${port}: ${cause}` });
    }
    this.server.on("error", (error) =>
      this.services.warn(`cannot take a connection: ${error.message}`),
    );
    return (this.server.address() as AddressInfo).port;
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
    this.checkReady();
    const url = request.url!;
    const [path] = url.split("?", 1);
    if (path === "/healthz") return sendJson(response, 200, { ready: true });
    if (path === "/openapi.json")
      return sendJson(response, 200, (this.document ??= openApiDocument()));
    const exchange = await authenticate(this.services.keys, request, response);
    if (request.headers["x-dsec-heartbeat"] === "1") beatUntilAnswered(response);
    if (portPattern.test(url)) await forward(this.services.edges, exchange);
    else this.router(request, response);
  }

  private upgrade(request: IncomingMessage, socket: Socket, early: Buffer): void {
    const { keys, edges, warn } = this.services;
    // Some clients offer HTTP/2 on every request. Node has let go of the socket, so it starts over.
    if (!portPattern.test(request.url!) || request.headers.upgrade === "h2c") {
      const head = headOf(request, request.url!, headersOf(request, ["upgrade"]));
      socket.unshift(Buffer.concat([head, early]));
      return void this.server.emit("connection", socket);
    }
    this.tunnels.add(socket.on("error", ignore).once("close", () => this.tunnels.delete(socket)));
    // It gets the socket only if there is a failure to tell of.
    const response = new ServerResponse(request);
    const open = async (): Promise<void> => {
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
