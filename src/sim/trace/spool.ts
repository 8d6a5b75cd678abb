import { type FileHandle, mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { explainSystemError } from "./problems.ts";

const lengthBytes = 4;

/** An append-only list of blocks: in memory while it is small, then in a temporary file. */
export class Spool {
  /** Where the next block will start. */
  endOffset = 0;
  private readonly memoryBytes: number;
  private readonly unwritten = new Map<number, Buffer>();
  private writtenBytes = 0;
  private folder: string | undefined;
  private file: FileHandle | undefined;
  private isClosed = false;

  constructor(memoryBytes: number) {
    this.memoryBytes = memoryBytes;
  }

  async append(block: Buffer): Promise<void> {
    this.unwritten.set(this.endOffset, block);
    this.endOffset += lengthBytes + block.length;
    if (this.endOffset - this.writtenBytes <= this.memoryBytes) return;
    try {
      await this.flush();
    } catch (error) {
      throw explainSystemError(error, `temporary folder ${tmpdir()} (set TMPDIR to use another)`);
    }
  }

  async *blocks(startOffset: number, endOffset: number): AsyncGenerator<Buffer, void> {
    for (let offset = startOffset; offset < endOffset;) {
      if (this.isClosed) throw new Error("The trace was read after it was closed.");
      const block =
        this.unwritten.get(offset) ??
        (await this.read(
          offset + lengthBytes,
          (await this.read(offset, lengthBytes)).readUInt32LE(),
        ));
      offset += lengthBytes + block.length;
      yield block;
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.unwritten.clear();
    await this.file?.close();
    await this.removeFolder();
  }

  private async flush(): Promise<void> {
    if (this.file === undefined) {
      this.folder = await mkdtemp(join(tmpdir(), "dsec-trace-"));
      this.file = await open(join(this.folder, "rows"), "ax+");
      // An open file outlives its name, so not even a killed process leaves anything behind.
      // Where the system refuses this, `close` tries again.
      await this.removeFolder().catch(() => undefined);
    }
    const parts = [...this.unwritten.values()].flatMap((block) => {
      const length = Buffer.alloc(lengthBytes);
      length.writeUInt32LE(block.length);
      return [length, block];
    });
    await this.file.appendFile(Buffer.concat(parts));
    this.unwritten.clear();
    this.writtenBytes = this.endOffset;
  }

  private async read(offset: number, length: number): Promise<Buffer> {
    const buffer = Buffer.allocUnsafeSlow(length);
    const { bytesRead } = await this.file!.read(buffer, 0, length, offset);
    if (bytesRead !== length) throw new Error("The trace's temporary file was cut short.");
    return buffer;
  }

  private async removeFolder(): Promise<void> {
    if (this.folder !== undefined) await rm(this.folder, { recursive: true, force: true });
    this.folder = undefined;
  }
}
