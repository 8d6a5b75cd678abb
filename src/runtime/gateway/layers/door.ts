/** Serves the layer store to edges that cannot reach it by themselves. See layers/store/door.ts. */
import { createHash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { limits } from "../../../sdk/api/limits.ts";
import { doorHeaders, doorPath, readableKeys, writableKeys } from "../../layers/store/door.ts";
import type { ObjectStore, WriteAt } from "../../layers/store/objects.ts";
import { pieceBytes } from "../../layers/store/ranged-source.ts";
import { StoreFault } from "../../layers/types.ts";
import { problem, quoted } from "../../problem.ts";
import { deferred, Slots } from "../../promises.ts";
import { within } from "../../time.ts";
import { bodyOf } from "../http/input.ts";

/** Each holds a piece until its edge has taken it, but a slow edge does not hold up the rest. */
const readsAtOnce = 32;
const takeLimitMs = 2000;
const takeSilenceMs = 10_000;
// Longer than an edge waits, and a draft is kept meanwhile.
const uploadSilenceMs = 60_000;

export interface StoreDoorParts {
  readonly objects: ObjectStore;
  readonly deployment: string;
  readonly isJoinToken: (secret: string) => Promise<boolean>;
  readonly gatewayUrls: () => readonly string[];
}

function rangeOf({ headers }: IncomingMessage): { startByte: number; bytes: number } {
  const [, first, last] = /^bytes=(\d{1,15})-(\d{1,15})$/.exec(headers.range ?? "") ?? [];
  const bytes = Number(last) - Number(first) + 1;
  if (bytes >= 1 && bytes <= pieceBytes) return { startByte: Number(first), bytes };
  throw problem("invalid", `give a Range like bytes=FIRST-LAST, of up to ${pieceBytes} bytes`);
}

async function receive(request: IncomingMessage, write: WriteAt, sha256?: string): Promise<void> {
  const hash = createHash("sha256");
  let bytes = 0;
  for await (const part of bodyOf(request) as AsyncIterable<Buffer>) {
    hash.update(part);
    await write(part, bytes);
    bytes += part.length;
  }
  if (sha256 !== undefined && hash.digest("hex") !== sha256) {
    throw problem("invalid", "the content does not match its key");
  }
}

export class StoreDoor {
  private readonly parts: StoreDoorParts;
  private readonly reads = new Slots(readsAtOnce);

  constructor(parts: StoreDoorParts) {
    this.parts = parts;
  }

  /** Throws what the edge is to be told. */
  async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { deployment, isJoinToken, gatewayUrls } = this.parts;
    const { headers, method } = request;
    const closed = deferred();
    response.once("close", () => closed.resolve());
    if (!(await isJoinToken(/^Bearer +(.+)$/i.exec(headers.authorization ?? "")?.[1] ?? ""))) {
      throw problem("unauthorized", "the join token is wrong, or was revoked");
    }
    if (headers[doorHeaders.deployment] !== deployment) {
      throw problem("forbidden", "this gateway belongs to another cluster");
    }
    response.setHeader(doorHeaders.gateways, JSON.stringify(gatewayUrls()));
    const key = request.url!.slice(doorPath.length);
    try {
      if (method === "GET" && readableKeys.test(key))
        await this.read(key, response, closed.promise);
      else if (method === "PUT" && writableKeys.test(key)) await this.write(key, response);
      else throw problem("forbidden", `an edge may not ${method} ${quoted(key)}`);
    } catch (error) {
      if (!(error instanceof StoreFault)) throw error;
      // With no warning: in an outage every edge asks again and again, and each tells its operator.
      throw problem(error.kind === "missing" ? "not-found" : "unavailable", error.message);
    }
  }

  private async read(key: string, response: ServerResponse, closed: Promise<void>): Promise<void> {
    const { startByte, bytes } = rangeOf(response.req);
    const left = new AbortController();
    void closed.then(() => response.writableFinished || left.abort());
    await this.reads.take();
    try {
      if (left.signal.aborted) return;
      const piece = await this.parts.objects.readPiece(key, startByte, bytes, left.signal);
      const [type, cache] = ["application/octet-stream", "no-store"];
      const headers = { "content-type": type, "content-length": piece.length };
      response.setTimeout(takeSilenceMs, () => response.destroy());
      response.writeHead(200, { ...headers, "cache-control": cache }).end(piece);
      await within(takeLimitMs, closed);
    } finally {
      this.reads.give();
    }
  }

  private async write(key: string, response: ServerResponse): Promise<void> {
    const request = response.req;
    if (!(Number(request.headers["content-length"]) <= limits.layerBytes)) {
      throw problem("too-large", `give a Content-Length, of up to ${limits.layerBytes} bytes`);
    }
    let lastBytes = -1;
    const watch = setInterval(() => {
      if (!request.complete && request.socket.bytesRead === lastBytes) request.destroy();
      lastBytes = request.socket.bytesRead;
    }, uploadSilenceMs);
    const fill = (write: WriteAt): Promise<void> =>
      receive(request, write, writableKeys.exec(key)![1]);
    await this.parts.objects.put(fill, () => key).finally(() => clearInterval(watch));
    response.writeHead(204).end();
  }
}
