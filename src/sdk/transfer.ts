/** Copies between local paths and a sandbox. What a sandbox sends is not trusted. */
import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, type Stats } from "node:fs";
import { chmod, lstat, mkdir, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { dirname, join, resolve } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { extract } from "tar-stream";
import { limits } from "./api/limits.ts";
import { invalid } from "./error.ts";
import { receive } from "./file-answer.ts";
import { readChunks } from "./response.ts";
import type { Call, Transport } from "./transport.ts";

type CallFor = (route: "file" | "archive", mode?: number) => Call;

const permissionBits = 0o777;
const readBytes = 256 * 1024;

export async function upload(
  transport: Transport,
  localPath: string,
  callFor: CallFor,
): Promise<void> {
  const stats = await stat(localPath);
  if (stats.isDirectory()) {
    const { packFolder } = await import("../archive/pack.ts");
    const headers = { "content-type": "application/x-tar" };
    const body = (): Readable => packFolder(localPath);
    return transport.send({ ...callFor("archive"), method: "PUT", headers, body });
  }
  const call = callFor("file", stats.isFile() ? stats.mode & permissionBits : undefined);
  const body = (): Readable => createReadStream(localPath, { highWaterMark: readBytes });
  return transport.send({ ...call, method: "PUT", body, isOnce: !stats.isFile() });
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}

/** From the first entry of its archive. The rest is dropped. */
export function describe(
  transport: Transport,
  callFor: CallFor,
): Promise<{ isFolder: boolean; mode: number }> {
  return receive(transport, callFor("archive"), async (response) => {
    const entries = extract();
    return new Promise((resolve, reject) => {
      entries.once("entry", ({ type, mode }, content) => {
        content.on("error", () => undefined);
        resolve({ isFolder: type === "directory", mode: type === "file" ? mode : 0o644 });
        entries.destroy();
        response.destroy();
      });
      const isEmpty = (): void => reject(invalid("path", "is neither a file nor a folder"));
      pipeline(readChunks(response), entries).then(isEmpty, reject);
    });
  });
}

/** Moves what is in `from` into `to`. It replaces a link that is there, and never follows one. */
async function merge(from: Buffer, to: Buffer): Promise<void> {
  await chmod(from, 0o700);
  // As bytes, since a name need not be UTF-8.
  for (const name of await readdir(from, { encoding: "buffer" })) {
    const below = (folder: Buffer): Buffer => Buffer.concat([folder, Buffer.from("/"), name]);
    const [source, target] = [below(from), below(to)];
    const isFolder = (await lstat(source)).isDirectory();
    const old = await lstat(target).catch(unlessMissing);
    if (old !== undefined && old.isDirectory() !== isFolder) {
      const kind = isFolder ? "is not a folder" : "is a folder";
      throw invalid("localPath", `${target.toString()} ${kind}, unlike what would replace it`);
    }
    await (old?.isDirectory() ? merge(source, target) : rename(source, target));
  }
}

/** Removes the temporary name however `use` ends. */
async function withTemporary(folder: string, use: (path: string) => Promise<void>): Promise<void> {
  await mkdir(folder, { recursive: true });
  const path = join(folder, `.dsec-${randomUUID()}`);
  try {
    await use(path);
  } finally {
    await rm(path, { recursive: true, force: true });
  }
}

async function saveFolder(response: IncomingMessage, target: string, old?: Stats): Promise<void> {
  const { extractTar } = await import("../archive/extract.ts");
  await withTemporary(old ? target : dirname(target), async (temporary) => {
    await mkdir(temporary);
    const tar = Readable.from(readChunks(response), { objectMode: false });
    // A broken connection must be seen as one, and not as a damaged archive, to be tried again.
    let broken: Error | undefined;
    tar.on("error", (error) => error.name === "DsecError" && (broken = error));
    await extractTar(tar, temporary, { asLayer: false, maxEntries: limits.archiveEntries }).catch(
      (error: unknown) => {
        throw broken ?? error;
      },
    );
    await (old ? merge(Buffer.from(temporary), Buffer.from(target)) : rename(temporary, target));
  });
}

function saveFile(response: IncomingMessage, target: string, mode: number): Promise<void> {
  return withTemporary(dirname(target), async (temporary) => {
    await pipeline(readChunks(response), createWriteStream(temporary, { flags: "wx", mode }));
    await rename(temporary, target);
  });
}

export async function download(
  transport: Transport,
  localPath: string,
  callFor: CallFor,
): Promise<void> {
  if (localPath === "") throw invalid("localPath", "expected a path");
  const old = await stat(localPath).catch(unlessMissing);
  const { isFolder, mode } = await describe(transport, callFor);
  if (old !== undefined && old.isDirectory() !== isFolder) {
    throw invalid("localPath", `${localPath} ${isFolder ? "is not a folder" : "is a folder"}`);
  }
  if (old !== undefined && !isFolder && !old.isFile()) {
    // A rename would replace the device or pipe itself.
    return receive(transport, { ...callFor("file"), isOnce: true }, (response) =>
      pipeline(readChunks(response), createWriteStream(localPath)),
    );
  }
  const target = old === undefined ? resolve(localPath) : await realpath(localPath);
  await receive(transport, callFor(isFolder ? "archive" : "file"), (response) =>
    (isFolder
      ? saveFolder(response, target, old)
      : saveFile(response, target, (old?.mode ?? mode) & permissionBits)
    ).finally(() => response.destroy()),
  );
}
