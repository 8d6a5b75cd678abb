/** The gateways of one cluster. A client stays with one of them until that fails it. */
import { Agent, type ClientRequest } from "node:http";
import type * as Https from "node:https";
import { createRequire } from "node:module";
import type { Socket } from "node:net";
import { urlToHttpOptions } from "node:url";
import type { Retry } from "./retry.ts";
import type { Settings } from "./settings.ts";

export interface Gateway {
  readonly url: URL;
  /** For `http.request`. */
  readonly target: { readonly agent: Agent };
  /** Before each path. */
  readonly prefix: string;
}

function makeAgent(url: URL, ca: string | undefined): Agent {
  // Only with a timeout of its own does the agent heed the server's Keep-Alive hint.
  const options = { keepAlive: true, maxFreeSockets: 1024, timeout: 60_000, noDelay: true };
  if (url.protocol === "http:") return new Agent(options);
  const https = createRequire(import.meta.url)("node:https") as typeof Https;
  return new https.Agent({ ...options, ca });
}

export function isUntrusted({ code = "" }: NodeJS.ErrnoException): boolean {
  return /CERT|SELF_SIGNED|UNABLE_TO_VERIFY/.test(code);
}

/** What to mend if TLS is, or may be, why a gateway that has never answered fails. */
export function tlsHintFor(
  url: URL,
  error: NodeJS.ErrnoException,
  trustWith: string,
): string | undefined {
  if (error.code === "ERR_TLS_CERT_ALTNAME_INVALID") return "use a name that its certificate has";
  if (error.code === "CERT_HAS_EXPIRED") return "renew it";
  if (isUntrusted(error)) return `name its authority ${trustWith}`;
  if (error.code === "EPROTO") return "if it has no TLS, use http://";
  const hangsUp = url.protocol === "http:" && error.code === "ECONNRESET";
  return hangsUp ? "if it has TLS, use https://" : undefined;
}

/** Fails the request if that takes longer than `limitMs`. */
export function whenConnected(
  out: ClientRequest,
  { url }: Gateway,
  limitMs: number | null,
  act: () => void,
): void {
  if (out.reusedSocket) return act();
  out.once("socket", (socket: Socket) => {
    if (!socket.connecting) return act();
    const event = url.protocol === "https:" ? "secureConnect" : "connect";
    socket.once(event, act);
    if (limitMs === null) return;
    const late = (): unknown => out.destroy(new Error(`no connection in ${limitMs / 1000} s`));
    const timer = setTimeout(late, limitMs);
    for (const end of [event, "close"]) socket.once(end, () => clearTimeout(timer));
  });
}

export class Gateways {
  /** Until then a failure is taken for a wrong address, and not for an outage. */
  hasConnected = false;
  hasAnswered = false;
  readonly all: readonly Gateway[];
  #current: number;

  constructor({ urls, ca }: Settings) {
    this.all = urls.map((url) => {
      const { protocol, hostname, port } = urlToHttpOptions(url);
      const target = { protocol, hostname, port, agent: makeAgent(url, ca) };
      return { url, target, prefix: `${url.pathname.replace(/\/+$/, "")}/v1` };
    });
    // Clients that were all given the same list spread out.
    this.#current = Math.floor(Math.random() * urls.length);
  }

  /** A request that has failed takes them in turn. */
  pick({ lastFailedAt }: Retry): Gateway {
    const { all } = this;
    if (lastFailedAt === undefined) return all[this.#current]!;
    return all[(lastFailedAt + 1) % all.length]!;
  }

  /** A 503 may be about one edge, so other requests stay: the next gateway may be dead. */
  noteRefusal(gateway: Gateway, retry: Retry): void {
    retry.lastFailedAt = this.all.indexOf(gateway);
    retry.hasOtherGateway = retry.failedAt.add(retry.lastFailedAt).size < this.all.length;
  }

  noteFailure(gateway: Gateway, retry: Retry): void {
    if (this.all[this.#current] === gateway) this.#current = (this.#current + 1) % this.all.length;
    this.noteRefusal(gateway, retry);
  }

  noteSuccess(gateway: Gateway, retry: Retry): void {
    if (retry.failedAt.has(this.#current)) this.#current = this.all.indexOf(gateway);
  }

  close(): void {
    for (const { target } of this.all) target.agent.destroy();
  }
}
