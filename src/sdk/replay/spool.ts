/** Entries wait on disk between their check and their replay, as a stream can be read only once. */
import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Where one sandbox's records are: a start and an end for each unbroken run of them. */
export type Extents = [start: number, end: number][];

const lengthBytes = 4;

export class Spool<Item> {
  readonly #file: FileHandle;
  #end = 0;

  private constructor(file: FileHandle) {
    this.#file = file;
  }

  /** The file has no name, so even a killed process leaves nothing behind. */
  static async open<Item>(): Promise<Spool<Item>> {
    const path = join(tmpdir(), `dsec-replay-${randomUUID()}`);
    const file = await open(path, "ax+", 0o600);
    await unlink(path);
    return new Spool(file);
  }

  async add(extents: Extents, item: Item): Promise<void> {
    const record = Buffer.from(" ".repeat(lengthBytes) + JSON.stringify(item));
    record.writeUInt32LE(record.length - lengthBytes);
    await this.#file.appendFile(record);
    if (extents.at(-1)?.[1] !== this.#end) extents.push([this.#end, this.#end]);
    extents.at(-1)![1] = this.#end += record.length;
  }

  async *read(extents: Extents): AsyncGenerator<Item> {
    for (const [start, end] of extents) {
      for (let at = start; at < end;) {
        const length = (await this.#bytesAt(at, lengthBytes)).readUInt32LE();
        yield JSON.parse((await this.#bytesAt(at + lengthBytes, length)).toString()) as Item;
        at += lengthBytes + length;
      }
    }
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #bytesAt(position: number, length: number): Promise<Buffer> {
    return (await this.#file.read(Buffer.alloc(length), 0, length, position)).buffer;
  }
}
