/** Puts a stream's head and tail together from the pages that the agent sends of them. */
import type { KeptOutput } from "./session.ts";
import { demand, MAX_PAGE_BYTES, type StreamPage } from "./wire.ts";

const join = (pieces: Uint8Array[]): Uint8Array =>
  pieces.length === 1 && pieces[0] !== undefined ? pieces[0] : Buffer.concat(pieces);

export class OutputGatherer {
  /** Where the next page should start. */
  offset = 0;
  private readonly head: Uint8Array[] = [];
  private tail: Uint8Array[] = [];
  private readonly headBytes: number;
  /** The total when gathering began: a command that still runs is not chased. */
  private readonly goal: number;
  /** What an honest agent can need, which bounds both time and memory. */
  private bytesLeft: number;
  private pagesLeft: number;

  constructor(headBytes: number, first: StreamPage) {
    this.headBytes = headBytes;
    this.goal = first.totalBytes;
    this.bytesLeft = 2 * headBytes + 1 + MAX_PAGE_BYTES;
    this.pagesLeft = Math.ceil(this.bytesLeft / MAX_PAGE_BYTES) + 2;
    this.add(first);
  }

  get isComplete(): boolean {
    return this.offset >= this.goal;
  }

  add({ offset, bytes }: StreamPage): void {
    if (this.isComplete) return;
    this.bytesLeft -= bytes.length;
    demand(this.bytesLeft >= 0 && this.pagesLeft-- > 0, "it sends more output than it may keep");
    if (offset > this.offset) {
      demand(this.offset >= this.headBytes, "a gap in the head of the output");
      this.tail = [];
    }
    const inHead = Math.max(this.headBytes - offset, 0);
    if (inHead > 0) this.head.push(bytes.subarray(0, inHead));
    if (inHead < bytes.length) this.tail.push(bytes.subarray(inHead));
    this.offset = offset + bytes.length;
  }

  finish(): KeptOutput {
    return { head: join(this.head), tail: join(this.tail), totalBytes: this.offset };
  }
}
