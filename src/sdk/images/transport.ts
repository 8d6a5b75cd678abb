/** HTTP as a registry needs it: timeouts, retries, and redirects that carry no secret. */
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, messageOf, refuse } from "../../archive/errors.ts";
import { InputError } from "../../core/errors.ts";

export interface Patience {
  /** The longest wait for an answer, or for more of one. */
  readonly silenceMs: number;
  /** The wait before each retry. */
  readonly retryMs: readonly number[];
}

export const defaultPatience: Patience = { silenceMs: 60_000, retryMs: [250, 1000, 4000, 10_000] };

export interface Question {
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  /** Sent to the origin of `url` alone. */
  readonly authorization?: string | undefined;
  /** Makes it a POST, which follows no redirect. */
  readonly form?: URLSearchParams;
}

export interface Answer {
  /** After redirects. */
  readonly url: URL;
  readonly status: number;
  readonly headers: Headers;
  body(): AsyncIterable<Buffer>;
  discard(): void;
}

/** A broken or silent connection. Unlike other failures, it may pass. */
export class ConnectionError extends InputError {
  code: string | undefined;
}

const maxRedirects = 10;
const maxRetryAfterMs = 30_000;
const redirects = new Set([301, 302, 303, 307, 308]);

export const isLoopback = (url: URL): boolean =>
  /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);

function failureOf(error: unknown, url: URL): InputError {
  const cause = error instanceof Error && error.cause ? error.cause : error;
  const code = codeOf(cause);
  const message = `cannot read from ${url.host}: ${messageOf(cause).trim() || code}`;
  if (/CERT|SIGNATURE/.test(code ?? "")) {
    return new InputError({ message: `${message}; NODE_EXTRA_CA_CERTS can name a CA to trust` });
  }
  const noTls = `${url.host} does not speak TLS; if it is meant not to, ask for plain HTTP`;
  const failure = new ConnectionError({ message: isNotTls(code) ? noTls : message });
  failure.code = code;
  return failure;
}

/** What OpenSSL makes of an answer in plain HTTP. */
const isNotTls = (code: string | undefined): boolean =>
  code === "ERR_SSL_WRONG_VERSION_NUMBER" || code === "ERR_SSL_PACKET_LENGTH_TOO_LONG";

function retryAfterMs(answer: Answer): number {
  const text = answer.headers.get("retry-after") ?? "";
  const waitMs = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Math.min(waitMs || 0, maxRetryAfterMs);
}

export class Transport {
  readonly patience: Patience;
  private readonly signal: AbortSignal;
  private readonly allowsPlain: (url: URL) => boolean;

  constructor(signal: AbortSignal, patience: Patience, allowsPlain: (url: URL) => boolean) {
    this.signal = signal;
    this.patience = patience;
    this.allowsPlain = allowsPlain;
  }

  async speaksTls(host: string): Promise<boolean> {
    try {
      (await this.sendOnce({ url: new URL(`https://${host}/v2/`), headers: {} })).discard();
      return true;
    } catch (error) {
      if (error instanceof ConnectionError) return false;
      throw error;
    }
  }

  async send(question: Question): Promise<Answer> {
    for (const backoffMs of this.patience.retryMs) {
      let waitMs = backoffMs;
      try {
        const answer = await this.follow(question);
        if (answer.status !== 429 && answer.status < 500) return answer;
        answer.discard();
        waitMs = Math.max(waitMs, retryAfterMs(answer));
      } catch (error) {
        if (!(error instanceof ConnectionError)) throw error;
        // These are far more often a wrong address than a passing fault.
        if (["ENOTFOUND", "ECONNREFUSED"].includes(error.code ?? "")) throw error;
        if (isNotTls(error.code)) throw error;
      }
      await sleep(waitMs, undefined, { signal: this.signal });
    }
    return this.follow(question);
  }

  private async follow(question: Question): Promise<Answer> {
    let { url } = question;
    for (let hops = 0; hops <= maxRedirects; hops++) {
      const authorization = url.origin === question.url.origin ? question.authorization : undefined;
      const answer = await this.sendOnce({ ...question, url, authorization });
      const location = answer.headers.get("location");
      if (!redirects.has(answer.status) || location === null || question.form) return answer;
      answer.discard();
      if (!URL.canParse(location, url.href)) refuse(`${url.host} redirects to an invalid URL`);
      url = new URL(location, url);
    }
    return refuse(`${question.url.host} redirects more than ${maxRedirects} times`);
  }

  private async sendOnce({ url, headers, authorization, form }: Question): Promise<Answer> {
    if (url.protocol !== "https:" && !(url.protocol === "http:" && this.allowsPlain(url))) {
      refuse(`the registry points to ${url.protocol}//${url.host}, which is not HTTPS`);
    }
    const request = new AbortController();
    const signal = AbortSignal.any([this.signal, request.signal]);
    const { silenceMs } = this.patience;
    // Timed step by step, so that neither a large blob nor a slow reader counts as silence.
    const timed = async <A>(step: Promise<A>): Promise<A> => {
      const giveUp = (): void => request.abort(new Error(`silent for ${silenceMs / 1000} s`));
      const timer = setTimeout(giveUp, silenceMs);
      try {
        return await step;
      } catch (error) {
        this.signal.throwIfAborted();
        throw failureOf(signal.aborted ? signal.reason : error, url);
      } finally {
        clearTimeout(timer);
      }
    };
    const common = { "user-agent": "dsec", "accept-encoding": "identity" };
    const response = await timed(
      fetch(url, {
        headers: { ...common, ...headers, ...(authorization && { authorization }) },
        redirect: "manual",
        signal,
        ...(form && { method: "POST", body: form }),
      }),
    );
    async function* body(): AsyncGenerator<Buffer> {
      const reader = (response.body as ReadableStream<Uint8Array> | null)?.getReader();
      try {
        while (reader) {
          const { value } = await timed(reader.read());
          if (value === undefined) return;
          yield Buffer.from(value.buffer, value.byteOffset, value.length);
        }
      } finally {
        request.abort();
      }
    }
    const discard = (): void => request.abort();
    return { url, status: response.status, headers: response.headers, body, discard };
  }
}
