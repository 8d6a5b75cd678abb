/** Whole objects under keys. Every method fails with a `StoreFault`, also when it is aborted. */
import { StoreFault } from "../types.ts";

export interface ObjectSource {
  /** The object's path or URL, for messages. */
  placeOf(key: string): string;
  /** Exactly these bytes. An object that ends before them is damaged. */
  read(key: string, startByte: number, bytes: number, signal?: AbortSignal): Promise<Buffer>;
  /** As `read`, but gives fewer bytes at the object's end, and none past it. For a few MiB. */
  readPiece(key: string, startByte: number, bytes: number, signal?: AbortSignal): Promise<Buffer>;
  stream(key: string): AsyncIterable<Buffer>;
  has(key: string): Promise<boolean>;
}

export type WriteAt = (bytes: Buffer, startByte: number) => Promise<void>;

export interface ObjectStore extends ObjectSource {
  /**
   * Publishes all that `fill` wrote, or nothing. The key comes last, as it depends on the content.
   * An earlier object is replaced, so that adding it again mends it.
   */
  put<A>(fill: (write: WriteAt) => Promise<A>, keyOf: (filled: A) => string): Promise<A>;
  remove(key: string): Promise<void>;
  /** Makes sure that it can be written. Throws an `InputError` where waiting would not help. */
  check(signal?: AbortSignal): Promise<void>;
}

/** The first part of every key. */
export const layoutVersion = "v1";

export function hexOf(digest: string): string | undefined {
  return /^sha256:([0-9a-f]{64})$/.exec(digest)?.[1];
}

export function unreachable(place: string, cause: unknown): StoreFault {
  if (cause instanceof StoreFault) return cause;
  // A refused connection to a name with several addresses has a code, but no message.
  const { message, code } = Object(cause) as { message?: string; code?: string };
  const why = message || (code ?? String(cause));
  return new StoreFault("unreachable", `the layer store failed at ${place}: ${why}`, { cause });
}

export function missing(place: string): StoreFault {
  return new StoreFault("missing", `${place} is missing from the layer store`);
}

export function damaged(place: string, why: string): StoreFault {
  return new StoreFault("damaged", `${place} is damaged: ${why}; run dsec image check`);
}
