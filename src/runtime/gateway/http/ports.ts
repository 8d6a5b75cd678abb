/** Passes HTTP, upgrades included, to a port inside a sandbox that has no network. */
import { type IncomingMessage, request as httpRequest } from "node:http";
import { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { fieldProblem, messageOf, problem, ProblemError } from "../../problem.ts";
import type { Edges } from "../edges.ts";
import { Transfer } from "../transfers.ts";
import { demand, type Exchange } from "./exchange.ts";
import { headersOf, headOf } from "./heads.ts";

export const portPattern = /^\/v1\/sandboxes\/([^/?]+)\/ports\/([^/?]+)\/?(.*)$/s;

// These describe one connection, and there are two.
const hopHeaders = [
  "connection",
  "keep-alive",
  "proxy-connection",
  "proxy-authorization",
  "te",
  "trailer",
  "expect",
];

// With the gateway's own, still within the 16 KiB that clients take.
const maxHeaderSize = 12 * 1024;

const ownHeaders = ["x-dsec-key", "x-dsec-heartbeat", "x-dsec-problem"];

function connectionOver(transfer: Transfer): Duplex {
  const pages = transfer.pages();
  return new Duplex({
    read() {
      pages.next().then(
        ({ done, value }) => this.push(done === true ? null : value),
        (error: Error) => this.destroy(error),
      );
    },
    write: (bytes: Buffer, _, done) => void transfer.write(bytes, false).then(() => done(), done),
    final: (done) => void transfer.write(new Uint8Array(), true).then(() => done(), done),
    destroy: (error, done) => void transfer.close().then(() => done(error)),
  });
}

interface Dialled {
  readonly connection: Duplex;
  readonly path: string;
  readonly headers: string[];
}

async function dial(
  edges: Edges,
  exchange: Exchange,
  dropped: readonly string[],
): Promise<Dialled> {
  const { request, caller } = exchange;
  demand(exchange, "run");
  const [, id = "", digits = "", rest = ""] = portPattern.exec(request.url!)!;
  const port = /^\d{1,5}$/.test(digits) ? Number(digits) : 0;
  if (port < 1 || port > 65_535) throw fieldProblem("port", "expected a number from 1 to 65535");
  const transfer = await Transfer.open(edges.route(caller, id), { kind: "connect", port });
  // Our key must never reach the sandbox.
  const ours = "x-dsec-key" in request.headers ? ["host"] : ["host", "authorization"];
  const headers = [
    "Host",
    `localhost:${port}`,
    ...headersOf(request, [...dropped, ...ownHeaders, ...ours]),
  ];
  return { connection: connectionOver(transfer), path: `/${rest}`, headers };
}

export async function forward(edges: Edges, exchange: Exchange): Promise<void> {
  const { request, response } = exchange;
  const { connection, path, headers } = await dial(edges, exchange, hopHeaders);
  response.once("close", () => connection.destroy());
  try {
    if (response.destroyed) return;
    const inner = httpRequest({
      method: request.method,
      path,
      headers,
      maxHeaderSize,
      createConnection: () => connection,
    });
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      inner.on("close", () => reject(new Error("it closed the connection")));
      request.pipe(inner.on("response", resolve).on("error", reject));
    });
    const kept = headersOf(answer, [...hopHeaders, ...ownHeaders, "transfer-encoding"]);
    response.writeHead(answer.statusCode!, kept).flushHeaders();
    await pipeline(answer, response);
  } catch (error) {
    if (error instanceof ProblemError) throw error;
    throw problem(
      "port-closed",
      `the service in the sandbox gave no proper answer: ${messageOf(error)}`,
    );
  } finally {
    connection.destroy();
    request.unpipe().resume();
  }
}

/** After the request's head, bytes pass both ways unread, as for a WebSocket. */
export async function tunnel(
  edges: Edges,
  exchange: Exchange,
  socket: Duplex,
  early: Buffer,
): Promise<void> {
  const { connection, path, headers } = await dial(edges, exchange, []);
  connection.write(headOf(exchange.request, path, headers));
  socket.unshift(early);
  await pipeline(socket, connection, socket).catch(() => socket.destroy());
}
