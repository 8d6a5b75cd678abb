/**
 * Names in a tar are bytes, and need not be UTF-8. They are held as latin1 strings, one character
 * a byte, so that they reach the file system unchanged.
 */
import { refuse } from "./errors.ts";

export const rawName = (text: string): string => Buffer.from(text).toString("latin1");
export const bytesOf = (raw: string): Buffer => Buffer.from(raw, "latin1");

/** For messages: short, and with no control character left for a terminal to obey. */
export function quoted(raw: string): string {
  const text = bytesOf(raw).toString();
  const shown = JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}...` : text);
  return shown.replace(/\p{Cc}/gu, "?");
}

/** The steps from the archive's root to a name. An absolute name starts at that root too. */
export function partsOf(raw: string): string[] {
  const parts: string[] = [];
  for (const part of raw.split("/")) {
    if (part === "" || part === ".") continue;
    if (part !== "..") parts.push(part);
    else if (parts.pop() === undefined) refuse(`${quoted(raw)} climbs out of the archive with ..`);
  }
  return parts;
}

const whiteoutPrefix = ".wh.";

export type Whiteout =
  | { readonly kind: "one"; readonly name: string }
  | { readonly kind: "opaque" }
  /** AUFS's own records, which old layers carry. */
  | { readonly kind: "ignored" };

/** What an entry of an OCI layer deletes from the layers below, if anything. */
export function whiteoutOf(parts: readonly string[]): Whiteout | undefined {
  const index = parts.findIndex((part) => part.startsWith(whiteoutPrefix));
  if (index === -1) return undefined;
  if (index < parts.length - 1) return { kind: "ignored" };
  const name = parts[index]!.slice(whiteoutPrefix.length);
  if (name === ".wh..opq") return { kind: "opaque" };
  if (name === "" || name === "." || name === "..") {
    refuse(`the whiteout ${quoted(parts.join("/"))} names no file`);
  }
  return { kind: "one", name };
}
