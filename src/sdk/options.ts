/** Checks of what never reaches the gateway as it was given. The gateway checks the rest. */
import { invalid } from "./error.ts";

export interface Abortable {
  readonly signal?: AbortSignal | undefined;
}

export function refuseUnknown(rest: object): void {
  for (const [name, value] of Object.entries(rest)) {
    if (value !== undefined) throw invalid(name, "is not an option here");
  }
}

export function toBytes(field: string, data: string | Uint8Array): Buffer {
  if (typeof data === "string") return Buffer.from(data);
  if (!ArrayBuffer.isView(data)) throw invalid(field, "expected text or bytes");
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

/** One part of a URL's path. An empty one, or dots, would name another route. */
export function segment(field: string, text: string): string {
  if (typeof text !== "string" || /^\.{0,2}$/.test(text)) {
    throw invalid(field, `expected a name, got ${JSON.stringify(text)}`);
  }
  return encodeURIComponent(text);
}

export type Query = Readonly<
  Record<string, string | number | boolean | readonly string[] | undefined>
>;

export function withQuery(path: string, query: Query): string {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value === undefined) continue;
    for (const item of typeof value === "object" && value ? value : [value]) {
      params.append(name, String(item));
    }
  }
  return params.size === 0 ? path : `${path}?${params.toString()}`;
}
