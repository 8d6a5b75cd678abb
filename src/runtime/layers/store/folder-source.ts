import { createReadStream } from "node:fs";
import { type FileHandle, open, stat } from "node:fs/promises";
import { join } from "node:path";
import type { StoreFault } from "../types.ts";
import { damaged, layoutVersion, missing, type ObjectSource, unreachable } from "./objects.ts";

/** Gives fewer bytes only at the end of the file. */
export async function readAt(file: FileHandle, startByte: number, bytes: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(bytes);
  let filled = 0;
  while (filled < bytes) {
    const { bytesRead } = await file.read(buffer, filled, bytes - filled, startByte + filled);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return buffer.subarray(0, filled);
}

/** A call on a file system that hangs cannot be ended, but its caller need not wait. */
function unlessAborted<A>(task: () => Promise<A>, signal: AbortSignal | undefined): Promise<A> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => reject(signal?.reason as Error);
    signal?.addEventListener("abort", abort);
    void task()
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

export class FolderSource implements ObjectSource {
  protected readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  placeOf(key: string): string {
    return join(this.folder, key);
  }

  async read(key: string, startByte: number, bytes: number, signal?: AbortSignal): Promise<Buffer> {
    const range = await this.readPiece(key, startByte, bytes, signal);
    if (range.length < bytes) throw damaged(this.placeOf(key), "it is cut short");
    return range;
  }

  readPiece(key: string, startByte: number, bytes: number, signal?: AbortSignal): Promise<Buffer> {
    const readRange = async (): Promise<Buffer> => {
      // Opened each time, as a file that is held open would hide one that mends it.
      const file = await open(this.placeOf(key), "r");
      return readAt(file, startByte, bytes).finally(() => file.close());
    };
    return unlessAborted(readRange, signal).catch(async (error: unknown) => {
      throw await this.faultOf(key, error);
    });
  }

  async *stream(key: string): AsyncGenerator<Buffer> {
    try {
      const options = { highWaterMark: 256 * 1024 };
      const pieces: AsyncIterable<Buffer> = createReadStream(this.placeOf(key), options);
      for await (const piece of pieces) yield piece;
    } catch (error) {
      throw await this.faultOf(key, error);
    }
  }

  async has(key: string): Promise<boolean> {
    return this.unlessMissing(key, stat(this.placeOf(key)));
  }

  /** False if the call found no such object. */
  protected async unlessMissing(key: string, call: Promise<unknown>): Promise<boolean> {
    try {
      await call;
      return true;
    } catch (error) {
      const fault = await this.faultOf(key, error);
      if (fault.kind === "missing") return false;
      throw fault;
    }
  }

  private async faultOf(key: string, error: unknown): Promise<StoreFault> {
    const place = this.placeOf(key);
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") return unreachable(place, error);
    // A shared file system that is not mounted looks like an empty folder.
    return stat(this.placeOf(layoutVersion)).then(
      () => missing(place),
      (cause: unknown) => unreachable(this.folder, cause),
    );
  }
}
