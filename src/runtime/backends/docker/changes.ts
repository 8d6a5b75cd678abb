/** A container's changes. An Engine gives them only as the top layer of an image that it commits. */
import { isUtf8 } from "node:buffer";
import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { decompress } from "../../../archive/decompress.ts";
import { refuse } from "../../../archive/errors.ts";
import { bytesOf, rawName } from "../../../archive/names.ts";
import { readTar, type TarEntry } from "../../../archive/read.ts";
import { type NewEntry, writeTar } from "../../../archive/write.ts";
import { quoted } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { markedNew } from "../../snapshots/new-folders.ts";
import { hasContainerdStore, writtenBytes } from "./disk.ts";
import { dial, type Engine, EngineSilent, nullIfAbsent } from "./engine.ts";
import { inspectImage, loadPatience, repository } from "./images.ts";
import { agentFile } from "./settings.ts";

const addedKind = 1;
const tooLarge = "with their holes filled, the files outgrow the disk";

/** Resolves to the digest of what it wrote, or to null if that would pass `maxBytes`. */
async function save(
  content: AsyncIterable<Buffer>,
  maxBytes: number,
  file: string,
): Promise<string | null> {
  const hash = createHash("sha256");
  let bytes = 0;
  async function* hashed(): AsyncGenerator<Buffer> {
    for await (const chunk of decompress(content)) {
      if ((bytes += chunk.length) <= maxBytes) yield (hash.update(chunk), chunk);
    }
  }
  await pipeline(hashed, createWriteStream(file, { mode: 0o600 }));
  return bytes > maxBytes ? null : `sha256:${hash.digest("hex")}`;
}

/** Leaves out the agent, unless the task has given it another name. */
async function* tidied(layer: string, added: ReadonlySet<string>): AsyncGenerator<NewEntry> {
  let agent: NewEntry | undefined;
  for await (const entry of readTar(createReadStream(layer))) {
    const { type, parts, linkName, offsetBytes: start, bytes } = entry;
    const path = parts.join("/");
    if (path === agentFile && type === "file" && bytes > 0) {
      agent = {
        ...entry,
        content: () => createReadStream(layer, { start, end: start + bytes - 1 }),
      };
      continue;
    }
    if (agent && type === "link" && linkName === agentFile) {
      yield agent;
      agent = undefined;
    }
    yield type === "directory" && added.has(`/${path}`) ? markedNew(entry) : entry;
  }
}

export class Commits {
  readonly #engine: Engine;
  readonly #namePrefix: string;
  readonly #onStray: () => void;
  readonly #inUse = new Set<string>();

  /** `onStray` hears that an image may be left, or may yet appear. */
  constructor(engine: Engine, edgeName: string, onStray: () => void) {
    this.#engine = engine;
    this.#namePrefix = `${repository}:changes-${edgeName}-`;
    this.#onStray = onStray;
  }

  /** The Engine pauses the container while it commits, and unpauses it whatever becomes of us. */
  async pack(
    containerId: string,
    diskBytes: number,
    file: string,
    isPaused: boolean,
  ): Promise<void> {
    const survey = (): Promise<Set<string>> => this.#survey(containerId, diskBytes);
    // The Engine's walk fails if a folder goes meanwhile. Our own pause is the last resort, since
    // it would last for as long as a killed daemon is down.
    const added = await survey().catch((error: unknown) => {
      if (isPaused || error instanceof EngineSilent) throw error;
      return this.#whilePaused(containerId, survey);
    });
    const layer = `${file}.layer`;
    const name = `${this.#namePrefix}${randomUUID()}`;
    this.#inUse.add(name);
    try {
      const [repo, tag] = name.split(":");
      const container = this.#engine.api.getContainer(containerId);
      await this.#patiently((abortSignal) =>
        container.commit({ _query: { container: containerId, repo, tag }, _body: {}, abortSignal }),
      );
      await this.#saveTopLayer(name, 2 * diskBytes, layer);
      await pipeline(writeTar(tidied(layer, added)), createWriteStream(file, { mode: 0o600 }));
    } catch (error) {
      this.#onStray();
      throw error;
    } finally {
      this.#inUse.delete(name);
      await this.#remove(name).catch(this.#onStray);
      await rm(layer, { force: true });
    }
  }

  async #unpause(containerId: string): Promise<void> {
    const container = this.#engine.api.getContainer(containerId);
    // It fails if the pause is over, or the container gone.
    await this.#engine.call((abortSignal) => container.unpause({ abortSignal })).catch(ignore);
  }

  async removeStrays(mayRemove: () => boolean): Promise<void> {
    const filters = { reference: [`${this.#namePrefix}*`] };
    const images = await this.#engine.call((abortSignal) =>
      this.#engine.api.listImages({ filters, abortSignal }),
    );
    for (const name of images.flatMap(({ RepoTags }) => RepoTags ?? [])) {
      const isStray = name.startsWith(this.#namePrefix) && !this.#inUse.has(name);
      if (isStray && mayRemove()) await this.#remove(name);
    }
  }

  async #whilePaused<A>(containerId: string, task: () => Promise<A>): Promise<A> {
    const container = this.#engine.api.getContainer(containerId);
    try {
      await this.#engine.call((abortSignal) => container.pause({ abortSignal }));
      return await task();
    } finally {
      await this.#unpause(containerId);
    }
  }

  /**
   * The raw paths that the image lacks. Refuses what a commit would get wrong: it fills every hole,
   * and takes a file named `.wh.x` for the deletion of `x`.
   */
  async #survey(containerId: string, diskBytes: number): Promise<Set<string>> {
    const bytes = await writtenBytes(this.#engine, containerId, []);
    if (bytes === null) refuse("the Docker Engine cannot walk them, as when a path is too long");
    if (bytes > diskBytes) refuse(tooLarge);
    const answer = await this.#patiently((abortSignal) =>
      dial<{ Path: string; Kind: number }[] | null>(this.#engine.api, {
        path: `/containers/${containerId}/changes`,
        abortSignal,
      }),
    );
    const changes = Array.isArray(answer) ? answer : [];
    const odd = changes.find(({ Path }) => Path.includes("/.wh."));
    if (odd) refuse(`${quoted(odd.Path)}: in a layer, a name starting with .wh. is a deletion`);
    if (hasContainerdStore(this.#engine.info)) {
      const changed = new Set(changes.map(({ Path }) => rawName(Path)));
      await this.#checkLengths(containerId, changed, diskBytes);
    }
    return new Set(changes.flatMap(({ Path, Kind }) => (Kind === addedKind ? rawName(Path) : [])));
  }

  /** Where sizes leave out holes, only an export gives the files' lengths before a commit does. */
  async #checkLengths(id: string, changed: ReadonlySet<string>, diskBytes: number): Promise<void> {
    let totalBytes = 0;
    const isOver = await this.#search(`/containers/${id}/export`, ({ parts, bytes }) => {
      const path = `/${parts.join("/")}`;
      // The list of changes is JSON, which spoils any other name.
      if (changed.has(path) || !isUtf8(bytesOf(path))) totalBytes += bytes;
      return totalBytes > diskBytes;
    });
    if (isOver) refuse(tooLarge);
  }

  /** The archive holds every layer, and names them in its last file, so ours is found by digest. */
  async #saveTopLayer(name: string, maxBytes: number, file: string): Promise<void> {
    const digests = (await inspectImage(this.#engine, name))?.RootFS.Layers ?? [];
    const wanted = digests.at(-1);
    if (wanted === undefined) throw new Error("the Docker Engine has lost the image that it made");
    const lower = digests.filter((it) => it !== wanted);
    const isSaved = await this.#search(`/images/${name}/get`, async (entry) => {
      const isLower = lower.includes(`sha256:${entry.parts.at(-1)}`);
      if (entry.type !== "file" || entry.bytes > maxBytes || isLower) return false;
      return (await save(entry.content(), maxBytes, file)) === wanted;
    });
    if (!isSaved) refuse("the files' names take more room than the disk has");
  }

  /** Reads one of the Engine's tars up to the first entry that `isFound`. False if there is none. */
  #search(
    path: string,
    isFound: (entry: TarEntry) => boolean | Promise<boolean>,
  ): Promise<boolean> {
    return this.#patiently(async (abortSignal, progress) => {
      const archive = await dial<Readable>(this.#engine.api, { path, isStream: true, abortSignal });
      async function* received(): AsyncGenerator<Buffer> {
        for await (const chunk of archive) yield (progress(), chunk as Buffer);
      }
      try {
        for await (const entry of readTar(received())) if (await isFound(entry)) return true;
        return false;
      } finally {
        archive.destroy();
      }
    });
  }

  async #remove(name: string): Promise<void> {
    const image = this.#engine.api.getImage(name);
    await this.#engine
      .call((abortSignal) => image.remove({ noprune: true, abortSignal }))
      .catch(nullIfAbsent);
  }

  #patiently<A>(task: (signal: AbortSignal, progress: () => void) => Promise<A>): Promise<A> {
    return this.#engine.call(task, loadPatience * this.#engine.timeoutMs);
  }
}
