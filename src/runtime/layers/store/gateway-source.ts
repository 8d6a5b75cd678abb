/** The store, read through whichever gateway answers. The layer service loads this. */
import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import { Agent as TlsAgent } from "node:https";
import type { Readable } from "node:stream";
import { trustIn } from "../../link/trust.ts";
import { nowMs } from "../../time.ts";
import { type GatewaysAddress, StoreFault } from "../types.ts";
import { doorHeaders, doorPath } from "./door.ts";
import { missing, unreachable } from "./objects.ts";
import { RangedSource } from "./ranged-source.ts";

const connectLimitMs = 3000;
// Two frozen gateways fit in the default patience.
const readSilenceMs = 8000;
const shunMs = 120_000;
// Less than a gateway keeps an idle connection for.
const agentOptions = { keepAlive: true, timeout: 30_000, noDelay: true };
const mostProblemBytes = 16_384;

export interface Asking {
  readonly method: "GET" | "PUT";
  readonly headers: OutgoingHttpHeaders;
  /** Called for each gateway that is tried. */
  readonly body?: () => Readable;
  readonly answerBytes: number;
  readonly silenceMs: number;
  readonly signal?: AbortSignal | undefined;
}

async function collect(response: IncomingMessage, maxBytes: number): Promise<Buffer> {
  const parts: Buffer[] = [];
  let bytes = 0;
  for await (const part of response as AsyncIterable<Buffer>) {
    if ((bytes += part.length) > maxBytes) throw new Error("it sent more than was asked");
    parts.push(part);
  }
  return Buffer.concat(parts, bytes);
}

export class GatewaySource extends RangedSource {
  private readonly address: GatewaysAddress;
  private readonly agents: Readonly<Record<string, Agent>>;
  /** By URL. */
  private readonly failedAtMs = new Map<string, number>();
  private gateways: readonly string[];
  private turn = Math.floor(Math.random() * 1000);

  constructor(address: GatewaysAddress) {
    super();
    this.address = address;
    this.gateways = address.gateways;
    this.agents = {
      "http:": new Agent(agentOptions),
      "https:": new TlsAgent({ ...agentOptions, ...trustIn(address.trusted) }),
    };
  }

  placeOf(key: string): string {
    return `${key} (through the gateways)`;
  }

  readPiece(key: string, startByte: number, bytes: number, signal?: AbortSignal): Promise<Buffer> {
    const headers = { range: `bytes=${startByte}-${startByte + bytes - 1}` };
    const asking = { headers, answerBytes: bytes, silenceMs: readSilenceMs, signal };
    return this.askAny(key, { method: "GET", ...asking });
  }

  /** Tries each gateway once. */
  protected async askAny(key: string, asking: Asking): Promise<Buffer> {
    const causes: string[] = [];
    for (const url of this.inOrder()) {
      try {
        const answer = await this.ask(url, key, asking);
        this.failedAtMs.delete(url);
        if (answer === null) throw missing(this.placeOf(key));
        return answer;
      } catch (error) {
        if (error instanceof StoreFault) throw error;
        this.failedAtMs.set(url, nowMs());
        const { message, code } = error as NodeJS.ErrnoException;
        causes.push(`${url}: ${message || code}`);
        if (asking.signal?.aborted) break;
      }
    }
    throw unreachable(this.placeOf(key), new Error(causes.join("; ")));
  }

  /** The gateways in turn, then the seeds, and last those that have failed of late. */
  private inOrder(): string[] {
    const { gateways, failedAtMs } = this;
    for (const [url, atMs] of failedAtMs) if (nowMs() - atMs > shunMs) failedAtMs.delete(url);
    const sound = gateways.filter((url) => !failedAtMs.has(url));
    const first = this.turn++ % Math.max(sound.length, 1);
    const all = new Set([...sound.slice(first), ...gateways, ...this.address.seeds]);
    return [...all].sort((a, b) => (failedAtMs.get(a) ?? 0) - (failedAtMs.get(b) ?? 0));
  }

  /** Null if there is no such object. */
  private async ask(url: string, key: string, asking: Asking): Promise<Buffer | null> {
    const response = await this.send(new URL(url + doorPath + key), asking);
    const { statusCode = 0, headers } = response;
    const told = headers[doorHeaders.gateways];
    if (typeof told === "string") {
      this.gateways = JSON.parse(told) as string[];
      if (statusCode < 300) return collect(response, asking.answerBytes);
    }
    const body = await collect(response, mostProblemBytes);
    if (headers["x-dsec-problem"] === undefined) {
      throw new Error(`it answers ${statusCode}, and may be no gateway`);
    }
    if (statusCode === 404 && told !== undefined) return null;
    throw new Error((JSON.parse(body.toString()) as { message: string }).message);
  }

  private send(url: URL, asking: Asking): Promise<IncomingMessage> {
    const { method, silenceMs, signal } = asking;
    const headers = {
      ...asking.headers,
      authorization: `Bearer ${this.address.token}`,
      [doorHeaders.deployment]: this.address.deployment,
    };
    const agent = this.agents[url.protocol];
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const sent = request(url, { method, headers, agent, signal, timeout: connectLimitMs });
      const body = asking.body?.();
      let isAnswered = false;
      // This one takes over once it is connected.
      sent.setTimeout(silenceMs, () => sent.destroy(new Error("it is silent")));
      sent.on("response", (response) => {
        isAnswered = true;
        // A refusal may come before all is sent.
        response.on("close", () => sent.writableEnded || sent.destroy());
        resolve(response);
      });
      sent.on("error", (error: NodeJS.ErrnoException) => {
        // The connection was idle, and its gateway may have started again since.
        const isStale = sent.reusedSocket && /^(ECONNRESET|EPIPE)$/.test(error.code ?? "");
        if (isStale && !isAnswered) resolve(this.send(url, asking));
        else reject(error);
      });
      sent.on("close", () => body?.destroy());
      if (body === undefined) sent.end();
      else body.on("error", (error) => sent.destroy(error)).pipe(sent);
    });
  }
}
