import { hash } from "node:crypto";

function withSortedKeys(_: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Tells a repeated request from another one under the same key. The order of fields is no matter. */
export function fingerprintOf(request: unknown): string {
  return hash("sha256", JSON.stringify(request, withSortedKeys), "base64url");
}
