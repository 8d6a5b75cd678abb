/** Reads the changes that one watcher in a sandbox tells of. */
import { Fields } from "../agent/entries.ts";
import type { FileEvent } from "../link/file-calls.ts";
import { problem } from "../problem.ts";
import { Turns } from "../promises.ts";
import type { Transfers } from "./transfers.ts";

const maxBytesPerRead = 8 * 2 ** 20;
const question = Uint8Array.of(0);

export class Watch {
  private readonly transfers: Transfers;
  private readonly number: number;
  private readonly reads = new Turns();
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
      if (!waits) await this.transfers.write(this.number, this.questions++, question, false);
      const events: FileEvent[] = [];
      const untilOffset = this.offset + maxBytesPerRead;
      do await this.readPage(events);
      while (!waits && this.answers < this.questions && this.offset < untilOffset);
      return events;
    });
  }

  private async readPage(events: FileEvent[]): Promise<void> {
    const { bytes, isOver } = await this.transfers.read(this.number, this.offset);
    if (isOver || this.unparsed.length > maxBytesPerRead) {
      throw problem("conflict", "the watch was ended inside the sandbox");
    }
    this.offset += bytes.length;
    const fields = new Fields(Buffer.concat([this.unparsed, bytes]));
    for (let event = fields.event(); event !== null; event = fields.event()) {
      if (event === "caught-up") this.answers++;
      else events.push(event);
    }
    this.unparsed = fields.rest;
  }
}
