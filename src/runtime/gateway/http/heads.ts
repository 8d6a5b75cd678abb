/** The head of a message that is passed on. Headers are names and values in turn, as in Node. */
import type { IncomingMessage } from "node:http";

export function headersOf({ rawHeaders }: IncomingMessage, dropped: readonly string[]): string[] {
  return rawHeaders.flatMap((name, at) =>
    at % 2 === 1 || dropped.includes(name.toLowerCase()) ? [] : [name, rawHeaders[at + 1]!],
  );
}

export function headOf(
  { method }: IncomingMessage,
  path: string,
  headers: readonly string[],
): Buffer {
  const lines = headers.map((text, at) => (at % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  return Buffer.from(`${method} ${path} HTTP/1.1\r\n${lines.join("")}\r\n`, "latin1");
}
