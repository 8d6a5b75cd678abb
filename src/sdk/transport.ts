/** HTTP to one cluster. It uses `node:http`, as `fetch` would double a command's round trip. */
import { type ClientRequest, type IncomingMessage, request } from "node:http";
import { qualifyIds, withBareId } from "./clusters/ids.ts";
import { DsecError, hasCode, invalid } from "./error.ts";
import { type Gateway, Gateways, tlsHintFor, whenConnected } from "./gateways.ts";
import { errorIn, parseJson, readBody, silenceError, silenceMs } from "./response.ts";
import { Retry } from "./retry.ts";
import type { Settings } from "./settings.ts";

type Chunks = AsyncIterable<Uint8Array | string>;

export interface Call {
  readonly method: string;
  /** After `/v1`, with its query. */
  readonly path: string;
  readonly json?: object | undefined;
  /** A function is called once for each try that gets a connection. */
  readonly body?: Uint8Array | (() => Chunks | Promise<Chunks>) | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** Not to be sent again once any of it may have arrived. */
  readonly isOnce?: boolean | undefined;
  /** For a service in a sandbox, whose own Authorization and errors pass through. */
  readonly isProxied?: boolean | undefined;
  /** The job whose work it ends. It is not sent once another trainer has taken that job. */
  readonly endsWorkOf?: string | undefined;
  /** A gateway that is silent for this long has failed it. */
  readonly patienceMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

// These two are for a client that has another gateway or cluster to turn to.
const connectMs = 3000;
const shortSilenceMs = silenceMs / 2;
// Not each time, or all that wait out an outage would make a TLS handshake a second.
const outagesPerConnection = 5;

function encodeJson(json: object): string {
  // JSON has no functions, so a misspelt callback would vanish before the gateway could name it.
  for (const [name, value] of Object.entries(json)) {
    if (typeof value === "function") throw invalid(name, "is not an option here");
  }
  return JSON.stringify(json);
}

function speaksNoHttp({ code }: NodeJS.ErrnoException): boolean {
  return code?.startsWith("HPE_") === true;
}

async function writeChunks(out: ClientRequest, chunks: Chunks, onSent: () => void): Promise<void> {
  let wake = (): void => undefined;
  out.on("drain", () => wake()).on("close", () => wake());
  for await (const chunk of chunks) {
    if (out.destroyed) return;
    if (!out.write(chunk)) await new Promise<void>((resolve) => (wake = resolve));
    onSent();
  }
  out.end();
}

export class Transport {
  /** Aborted creates, which have yet to remove what they make. None of them rejects. */
  readonly cleanUps = new Set<Promise<unknown>>();
  /** By job, the signal of this client's latest lease. */
  readonly leases = new Map<string, AbortSignal>();
  readonly settings: Settings;
  readonly #gateways: Gateways;
  #isClosed = false;

  constructor(settings: Settings) {
    this.settings = settings;
    this.#gateways = new Gateways(settings);
  }

  close(): void {
    this.#isClosed = true;
    this.#gateways.close();
  }

  /** Gives the ids in an answer their cluster's name, if there are several. */
  qualify<T>(answer: T): T {
    const { cluster } = this.settings;
    return cluster === undefined ? answer : qualifyIds(answer, cluster);
  }

  /** The lease's error, if another trainer has taken the job from this client. */
  takeoverOf(job: string | undefined): DsecError | undefined {
    const reason: unknown = job && this.leases.get(job)?.reason;
    return hasCode(reason, "conflict") && reason.field === "holder" ? reason : undefined;
  }

  newRetry(signal: AbortSignal | undefined): Retry {
    return new Retry(this.settings.retryMs, signal);
  }

  /** Sends the call and reads its answer, and does both again if either breaks. */
  async exchange<T>(
    call: Call,
    read: (response: IncomingMessage) => T | Promise<T>,
    retry = this.newRetry(call.signal),
  ): Promise<T> {
    for (;;) {
      try {
        return await read(await this.open(call, retry));
      } catch (error) {
        await retry.after(error);
      }
    }
  }

  json<T>(call: Call, retry?: Retry): Promise<T> {
    const read = async (response: IncomingMessage): Promise<T> =>
      this.qualify(parseJson((await readBody(response)).toString()) as T);
    return this.exchange(call, read, retry);
  }

  async send(call: Call): Promise<void> {
    await this.exchange(call, readBody);
  }

  async delete(path: string, endsWorkOf?: string): Promise<void> {
    const retry = this.newRetry(undefined);
    await this.exchange({ method: "DELETE", path, endsWorkOf }, readBody, retry).catch(
      (error: unknown) => {
        if (!(retry.mayHaveActed && hasCode(error, "not-found"))) throw error;
      },
    );
  }

  /** One try. Resolves with a success whose body is still to be read. */
  async open(call: Call, retry: Retry): Promise<IncomingMessage> {
    call.signal?.throwIfAborted();
    if (this.#isClosed) throw new DsecError("invalid", "this client has been closed");
    const takeover = this.takeoverOf(call.endsWorkOf);
    if (takeover !== undefined) throw takeover;
    const gateway = this.#gateways.pick(retry);
    const response = await this.#request(gateway, call, retry);
    const isProblem = call.isProxied
      ? response.headers["x-dsec-problem"] !== undefined
      : (response.statusCode ?? 0) >= 300;
    if (!isProblem) {
      // Its body may yet break off.
      retry.mayHaveActed = true;
      this.#gateways.noteSuccess(gateway, retry);
      return response;
    }
    const error = await errorIn(response);
    if (error.code === "unavailable") {
      retry.mayHaveActed = true;
      this.#gateways.noteRefusal(gateway, retry);
    }
    if (error.code !== "unauthorized" || this.settings.apiKey !== undefined) throw error;
    throw new DsecError("unauthorized", "no API key: set DSEC_API_KEY to the one from `dsec up`");
  }

  #headersOf(call: Call): Record<string, string> {
    const { apiKey } = this.settings;
    const headers: Record<string, string> = { "x-dsec-heartbeat": "1" };
    if (call.json !== undefined) headers["content-type"] = "application/json";
    else if (call.body && !call.isProxied) headers["content-type"] = "application/octet-stream";
    Object.assign(headers, call.headers);
    if (apiKey !== undefined && call.isProxied) headers["x-dsec-key"] = apiKey;
    else if (apiKey !== undefined) headers.authorization = `Bearer ${apiKey}`;
    return headers;
  }

  #request(gateway: Gateway, call: Call, retry: Retry): Promise<IncomingMessage> {
    const body = call.json === undefined ? call.body : encodeJson(call.json);
    const headers = this.#headersOf(call);
    // Node frames a body by itself only for some methods.
    if (typeof body === "function") headers["transfer-encoding"] = "chunked";
    else if (body !== undefined) headers["content-length"] = String(Buffer.byteLength(body));
    const { cluster } = this.settings;
    const hasChoice = this.#gateways.all.length > 1 || cluster !== undefined;
    const { method, signal, patienceMs = hasChoice ? shortSilenceMs : silenceMs } = call;
    const path = gateway.prefix + (cluster === undefined ? call.path : withBareId(call.path));
    return new Promise((resolve, reject) => {
      // Node 20 gives an object that starts with a spread a new hidden class each time, which is slow.
      const out = request({ method, path, headers, signal, ...gateway.target });
      const timer = setTimeout(() => out.destroy(silenceError(patienceMs)), patienceMs);
      let isConnected = false;
      let isWaiting = true;
      const noteLife = (): void => void (isWaiting && timer.refresh());
      const stopWaiting = (): void => {
        isWaiting = false;
        clearTimeout(timer);
      };
      whenConnected(out, gateway, hasChoice ? connectMs : null, () => {
        this.#gateways.hasConnected = isConnected = true;
        retry.isFinal ||= call.isOnce === true;
        if (typeof body !== "function") return;
        out.flushHeaders();
        (async () => writeChunks(out, await body(), noteLife))().catch((error: Error) => {
          reject(error);
          out.destroy();
        });
      });
      out.on("information", () => {
        noteLife();
        retry.noteProgress();
      });
      out.on("response", (response) => {
        stopWaiting();
        this.#gateways.hasAnswered = true;
        // Behind a load balancer or an edge's relay, only a new connection leads to another gateway.
        const isStuck = response.statusCode === 503 && ++retry.outages % outagesPerConnection === 0;
        if (isStuck) out.shouldKeepAlive = false;
        // A refusal may come before the end of an upload, which then has no reader.
        if (!out.writableEnded) response.on("close", () => out.writableEnded || out.destroy());
        resolve(response);
      });
      out.on("error", (error) => {
        const isFirst = isWaiting;
        stopWaiting();
        if (!isFirst || signal?.aborted) return reject(error);
        // The gateway passes on what a service says, so the service can cause this at will.
        const isGarbled = call.isProxied && speaksNoHttp(error);
        const garbled = (): DsecError =>
          new DsecError("port-closed", `the service's answer is no proper HTTP: ${error.message}`);
        reject(isGarbled ? garbled() : this.#unreachable(gateway, error, retry, isConnected));
      });
      out.on("close", () => isWaiting && out.emit("error", new Error("the connection closed")));
      if (typeof body !== "function") out.end(body);
    });
  }

  #unreachable(
    gateway: Gateway,
    cause: NodeJS.ErrnoException,
    retry: Retry,
    wasConnected: boolean,
  ): DsecError {
    const what = `the gateway at ${gateway.url.origin} (${cause.message || cause.code})`;
    this.#gateways.noteFailure(gateway, retry);
    const tlsHint = tlsHintFor(gateway.url, cause, "in DSEC_CA_FILE");
    if (this.#gateways.hasConnected && !speaksNoHttp(cause)) {
      retry.mayHaveActed ||= wasConnected;
      const hint = tlsHint === undefined || this.#gateways.hasAnswered ? "" : `; ${tlsHint}`;
      return new DsecError("unreachable", `lost ${what}${hint}`, { cause });
    }
    retry.isFinal ||= !retry.hasOtherGateway;
    const hint = tlsHint ?? "start one with `dsec up`, or set DSEC_URL";
    return new DsecError("unreachable", `cannot reach ${what}; ${hint}`, { cause });
  }
}
