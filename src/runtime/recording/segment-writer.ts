import { closeSync, mkdirSync, openSync, rmSync, statSync, writeFileSync } from "node:fs";
import { listSegments, segmentPath } from "./format.ts";

const segmentsPerFolder = 8;

/** One new segment. It deletes the oldest ones as it grows, and throws what the disk throws. */
export class SegmentWriter {
  private readonly path: string;
  private readonly descriptor: number;
  private readonly maxFolderBytes: number;
  private readonly older: { readonly path: string; readonly bytes: number }[];
  private folderBytes: number;
  private roomBytes: number;

  constructor(folder: string, maxFolderBytes: number, headerLine: string) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const segments = listSegments(folder);
    this.older = segments.map(({ path }) => ({ path, bytes: statSync(path).size }));
    this.folderBytes = this.older.reduce((sum, { bytes }) => sum + bytes, 0);
    this.maxFolderBytes = maxFolderBytes;
    this.path = segmentPath(folder, (segments.at(-1)?.number ?? 0) + 1);
    this.descriptor = openSync(this.path, "wx", 0o600);
    const header = Buffer.from(headerLine);
    // Events get as much room as the header, so checkpoints are at most half of what is written.
    this.roomBytes = Math.max(maxFolderBytes / segmentsPerFolder, header.length);
    try {
      this.write(header);
    } catch (error) {
      this.close();
      rmSync(this.path, { force: true });
      throw error;
    }
  }

  /** How much more it takes before it is time for the next segment. */
  get bytesLeft(): number {
    return this.roomBytes;
  }

  append(lines: string): void {
    const bytes = Buffer.from(lines);
    this.write(bytes);
    this.roomBytes -= bytes.length;
  }

  close(): void {
    try {
      closeSync(this.descriptor);
    } catch {
      // The descriptor is freed even so, and a torn end is allowed.
    }
  }

  /** Deletes only after the write, so that a failing disk does not cost the history too. */
  private write(bytes: Buffer): void {
    writeFileSync(this.descriptor, bytes);
    this.folderBytes += bytes.length;
    while (this.folderBytes > this.maxFolderBytes) {
      const oldest = this.older.shift();
      if (oldest === undefined) return;
      rmSync(oldest.path, { force: true });
      this.folderBytes -= oldest.bytes;
    }
  }
}
