import type { IncomingMessage } from "node:http";
import { crc32 } from "node:zlib";
import type { ChangedEntry, EntryChange, EntryList, FileEntry } from "./api/entries.ts";
import { asInvalid, DsecError, hasCode, invalid } from "./error.ts";
import { breakCounter, receive } from "./file-answer.ts";
import { type Abortable, refuseUnknown, toBytes, withQuery } from "./options.ts";
import { readBody, readChunks } from "./response.ts";
import type { Call, Transport } from "./transport.ts";

export interface FileOptions extends Abortable {
  /** Whose rights apply, and who owns new files. The sandbox's user by default. */
  readonly user?: string | undefined;
}

export interface UploadOptions extends FileOptions {
  /** A repeat with the same key and content writes nothing, so it cannot undo later steps. */
  readonly key?: string | undefined;
}

export interface WriteOptions extends UploadOptions {
  /** By default an old file keeps its own, and a new one gets 0o644. */
  readonly mode?: number | undefined;
}

export interface ListOptions extends FileOptions {
  /** How many levels. 1 by default. */
  readonly depth?: number | undefined;
}

export type FileData = string | Uint8Array | AsyncIterable<Uint8Array | string>;

/** A sandbox's files. A relative path starts at its working folder. */
export interface Files {
  read(path: string, options?: FileOptions): Promise<Uint8Array>;
  readText(path: string, options?: FileOptions): Promise<string>;
  readStream(path: string, options?: FileOptions): AsyncIterable<Uint8Array>;
  /** Makes missing folders. A write that breaks off changes no file. */
  write(path: string, data: FileData, options?: WriteOptions): Promise<void>;
  /** Makes `path` a copy of a local file or folder. A folder merges into one that is there. */
  upload(localPath: string, path: string, options?: UploadOptions): Promise<void>;
  /** Makes `localPath` a copy of a file or folder, once all of it has arrived. */
  download(path: string, localPath: string, options?: FileOptions): Promise<void>;
  /** Of a symlink itself. Null if there is nothing at that path. */
  stat(path: string, options?: FileOptions): Promise<FileEntry | null>;
  /** Sorted by path. */
  list(path: string, options?: ListOptions): Promise<FileEntry[]>;
  /** With the folders on the way. It may be there already. */
  makeFolder(path: string, options?: FileOptions): Promise<void>;
  /** `to` is its new name, where it replaces a file. */
  move(path: string, to: string, options?: FileOptions): Promise<void>;
  /** With all that it holds. It may be gone already. */
  remove(path: string, options?: FileOptions): Promise<void>;
}

/** With what only `dsec cp` needs. */
export interface RemoteFiles extends Files {
  isFolder(path: string, options?: FileOptions): Promise<boolean>;
}

/** After a break it reads the file again, and goes on only if what it gave before is unchanged. */
async function* resumingRead(transport: Transport, call: Call): AsyncGenerator<Uint8Array> {
  const retry = transport.newRetry(call.signal);
  const changed = (): DsecError => new DsecError("conflict", "the file changed while it was read");
  let [givenBytes, givenSum] = [0, 0];
  let count = breakCounter();
  for (;;) {
    let response: IncomingMessage | undefined;
    try {
      response = await transport.open(call, retry);
      let [bytesToSkip, skippedSum] = [givenBytes, 0];
      for await (const chunk of readChunks(response)) {
        const [old, fresh] = [chunk.subarray(0, bytesToSkip), chunk.subarray(bytesToSkip)];
        if (old.length > 0) skippedSum = crc32(old, skippedSum);
        bytesToSkip -= old.length;
        if (old.length > 0 && bytesToSkip === 0 && skippedSum !== givenSum) throw changed();
        if (fresh.length === 0) continue;
        retry.noteDelivery();
        count = breakCounter();
        givenBytes += fresh.length;
        givenSum = crc32(fresh, givenSum);
        yield fresh;
      }
      if (bytesToSkip > 0) throw changed();
      return;
    } catch (error) {
      await retry.after(response ? count(error) : error);
    }
  }
}

function bodyOf(data: FileData): Pick<Call, "body" | "isOnce"> {
  if (typeof data === "string" || ArrayBuffer.isView(data)) return { body: toBytes("data", data) };
  if (Symbol.asyncIterator in Object(data)) return { body: () => data, isOnce: true };
  throw invalid("data", "expected text, bytes or a stream");
}

export function filesOf(transport: Transport, sandboxPath: string): RemoteFiles {
  const callFor = (
    route: string,
    path: string,
    options: FileOptions = {},
    mode?: number,
    key?: string,
  ): Call => {
    const { user, signal, ...rest } = options;
    refuseUnknown(rest);
    const query = { path, user, mode, key };
    return { method: "GET", path: withQuery(`${sandboxPath}/${route}`, query), signal };
  };
  const read = async (path: string, options?: FileOptions): Promise<Buffer> =>
    receive(transport, callFor("file", path, options), readBody);
  const copy = async (
    direction: "upload" | "download",
    localPath: string,
    path: string,
    options?: FileOptions,
    key?: string,
  ): Promise<void> => {
    const transfers = await import("./transfer.ts");
    await transfers[direction](transport, localPath, (route, mode) =>
      callFor(route, path, options, mode, key),
    ).catch((error: unknown) => {
      throw asInvalid("localPath", error);
    });
  };
  const list = async (
    path: string,
    { depth, ...options }: ListOptions = {},
  ): Promise<FileEntry[]> => {
    const call = callFor("entries", path, options);
    const query = depth === undefined ? "" : `&depth=${encodeURIComponent(depth)}`;
    return [...(await transport.json<EntryList>({ ...call, path: call.path + query })).entries];
  };
  const change = async (what: EntryChange, options: FileOptions = {}): Promise<void> => {
    const { user, signal, ...rest } = options;
    refuseUnknown(rest);
    const call = {
      method: "POST",
      path: `${sandboxPath}/entries`,
      json: { ...what, user },
      signal,
    };
    await transport.json<ChangedEntry>({ ...call, isOnce: what.action === "move" });
  };
  return {
    list,
    stat: (path, options) =>
      list(path, { ...options, depth: 0 }).then(
        ([entry]) => entry!,
        (error: unknown) => {
          if (hasCode(error, "not-found") && error.field === "path") return null;
          throw error;
        },
      ),
    makeFolder: (path, options) => change({ action: "make-folder", path }, options),
    move: (path, to, options) => change({ action: "move", path, to }, options),
    remove: (path, options) => change({ action: "remove", path }, options),
    read,
    readText: async (path, options) => (await read(path, options)).toString(),
    readStream: (path, options) => resumingRead(transport, callFor("file", path, options)),
    async write(path, data, { mode, key, ...options } = {}) {
      const call = callFor("file", path, options, mode, key);
      await transport.send({ ...call, method: "PUT", ...bodyOf(data) });
    },
    upload: (localPath, path, { key, ...options } = {}) =>
      copy("upload", localPath, path, options, key),
    download: (path, localPath, options) => copy("download", localPath, path, options),
    async isFolder(path, options) {
      const { describe } = await import("./transfer.ts");
      try {
        return (await describe(transport, (route) => callFor(route, path, options))).isFolder;
      } catch (error) {
        if (hasCode(error, "not-found", "forbidden", "invalid", "conflict")) return false;
        throw error;
      }
    },
  };
}
