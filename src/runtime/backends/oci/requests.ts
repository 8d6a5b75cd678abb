/** Asks things of the launcher, in either mode. guest/launcher/launcher.h has the format. */
import { endianness } from "node:os";
import type { Readable, Writable } from "node:stream";

/** A list gives its key once for each value. */
export type Fields = Readonly<Record<string, string | number | readonly string[]>>;

const maxRequestBytes = 64 * 1024;

export function entriesOf(fields: Fields): string[] {
  return Object.entries(fields).flatMap(([key, values]) =>
    typeof values === "object" ? values.map((it) => `${key}=${it}`) : `${key}=${values}`,
  );
}

function encode(fields: Fields): Buffer {
  const entries = entriesOf(fields);
  if (entries.some((it) => it.includes("\0"))) throw new Error("a launcher's request holds a NUL");
  const frame = Buffer.from(`\0\0\0\0${entries.join("\0")}\0`);
  const length = frame.length - 4;
  if (length > maxRequestBytes) throw new Error("a launcher's request is too long");
  if (endianness() === "LE") frame.writeUInt32LE(length);
  else frame.writeUInt32BE(length);
  return frame;
}

interface Waiter {
  resolve(text: string): void;
  reject(error: Error): void;
}

export class Requester {
  isClosed = false;
  readonly #requests: Writable;
  readonly #waiters = new Map<string, Waiter>();
  readonly #closedError: () => Error;
  #lastTag = 0;
  #partialLine = "";

  constructor(requests: Writable, replies: Readable, closedError: () => Error) {
    this.#requests = requests;
    this.#closedError = closedError;
    // The replies close after any error, and that is what fails the waiters.
    requests.on("error", () => {});
    replies.on("error", () => {});
    replies.setEncoding("utf8").on("data", (text: string) => this.#receive(text));
    replies.on("close", () => {
      this.isClosed = true;
      for (const waiter of this.#waiters.values()) waiter.reject(closedError());
      this.#waiters.clear();
    });
  }

  ask(action: string, fields: Fields = {}): Promise<string> {
    return new Promise((resolve, reject) => {
      if (this.isClosed) throw this.#closedError();
      const tag = String(++this.#lastTag);
      this.#requests.write(encode({ tag, action, ...fields }));
      this.#waiters.set(tag, { resolve, reject });
    });
  }

  #receive(text: string): void {
    const lines = (this.#partialLine + text).split("\n");
    this.#partialLine = lines.pop() ?? "";
    for (const line of lines) {
      const [, tag = "", status, message = ""] = /^(\d+) (ok|error) (.*)$/s.exec(line) ?? [];
      const waiter = this.#waiters.get(tag);
      this.#waiters.delete(tag);
      if (status === "ok") waiter?.resolve(message.trim());
      else waiter?.reject(new Error(message.trim()));
    }
  }
}
