/** Reads the changes that one watcher in a sandbox tells of. */
import { Fields } from "../agent/entries.ts";
import type { FileEvent } from "../link/file-calls.ts";
import { problem } from "../problem.ts";
import { Turns } from "../promises.ts";
import type { Transfers } from "./transfers.ts";

const maxBytesPerRead = 8 * 2 ** 20;
const question = Uint8Array.of(0);
const endedWords = "the watch has ended: it was killed, or too many changes went unread";

export class Watch {
  private readonly transfers: Transfers;
  private readonly number: number;
  private readonly reads = new Turns();
  private isOver = false;
  private offset = 0;
  private questions = 0;
  private answers = 0;
  private unparsed: Buffer = Buffer.alloc(0);

  constructor(transfers: Transfers, number: number) {
    this.transfers = transfers;
    this.number = number;
  }

  read(waits: boolean): Promise<FileEvent[]> {
    return this.reads.take(async () => {
      if (this.isOver) throw problem("conflict", endedWords);
      if (!waits) await this.transfers.write(this.number, this.questions++, question, false);
      const events: FileEvent[] = [];
      const untilOffset = this.offset + maxBytesPerRead;
      do await this.readPage(events);
      while (!waits && !this.isOver && this.answers < this.questions && this.offset < untilOffset);
      if (this.isOver && events.length === 0) throw problem("conflict", endedWords);
      return events;
    });
  }

  private async readPage(events: FileEvent[]): Promise<void> {
    const { bytes, isOver } = await this.transfers.read(this.number, this.offset);
    this.isOver = isOver || this.unparsed.length > maxBytesPerRead;
    this.offset += bytes.length;
    const fields = new Fields(Buffer.concat([this.unparsed, bytes]));
    for (let event = fields.event(); event !== null; event = fields.event()) {
      if (event === "caught-up") this.answers++;
      else events.push(event);
    }
    this.unparsed = fields.rest;
  }
}
