/**
 * Timers for sandboxes: a wheel of one-second buckets, and a small heap for the current second. A
 * heap of them all would miss the processor's cache several times for each timer.
 */
import { TimerHeap } from "./timer-heap.ts";

const bucketMs = 1000;
const bucketCount = 1 << 14;
/** A block is the end of the next block, a gap, and (time, payload) pairs. */
const blockWidth = 32;
const none = 0;

export class Calendar {
  nextAtMs = Infinity;
  /** Hears of each payload shortly before its time, many in a row. */
  onSoon: (payloads: Int32Array, count: number) => void = () => undefined;
  private readonly near = new TimerHeap();
  /** Beyond one turn of the wheel. */
  private readonly far = new TimerHeap();
  /** Where each bucket's newest block is filled to, so that filing a timer reads no block. */
  private readonly buckets = new Int32Array(bucketCount);
  private blocks = new Float64Array(64 * blockWidth);
  private blocksEnd = blockWidth;
  private readonly freeBlocks: number[] = [];
  private inWheel = 0;
  /** The bucket that `near` holds, counted from time zero. */
  private current = 0;
  private soon = new Int32Array(1024);

  push(atMs: number, payload: number): void {
    const bucket = Math.floor(atMs / bucketMs);
    if (bucket <= this.current) this.near.push(atMs, payload);
    else if (bucket - this.current < bucketCount) this.file(bucket, atMs, payload);
    else this.far.push(atMs, payload);
    this.nextAtMs = Math.min(this.nextAtMs, bucket > this.current ? bucket * bucketMs : atMs);
  }

  /** The payload that is due at `nextAtMs`, or -1 if that was only the start of a bucket. */
  pop(): number {
    const { near } = this;
    const payload =
      near.size > 0 ? near.pop() | 0 : this.open(Math.round(this.nextAtMs / bucketMs));
    this.nextAtMs = near.size > 0 ? near.earliest() : this.nextBucket() * bucketMs;
    return payload;
  }

  private nextBucket(): number {
    const farBucket = Math.floor(this.far.earliest() / bucketMs);
    if (this.inWheel === 0) return farBucket;
    let bucket = this.current + 1;
    while (bucket < farBucket && this.buckets[bucket % bucketCount] === none) bucket++;
    return bucket;
  }

  private file(bucket: number, atMs: number, payload: number): void {
    let end = this.buckets[bucket % bucketCount]!;
    if (end % blockWidth === 0) {
      const block = this.freeBlocks.pop() ?? this.newBlock();
      this.blocks[block] = end;
      end = block + 2;
    }
    this.blocks[end] = atMs;
    this.blocks[end + 1] = payload;
    this.buckets[bucket % bucketCount] = end + 2;
    this.inWheel++;
  }

  private newBlock(): number {
    if (this.blocksEnd === this.blocks.length) {
      const larger = new Float64Array(2 * this.blocks.length);
      larger.set(this.blocks);
      this.blocks = larger;
    }
    return (this.blocksEnd += blockWidth) - blockWidth;
  }

  private open(bucket: number): -1 {
    const { blocks, near, far } = this;
    let end = this.buckets[bucket % bucketCount]!;
    let count = 0;
    this.current = bucket;
    this.buckets[bucket % bucketCount] = none;
    while (end !== none) {
      const block = end - 1 - ((end - 1) % blockWidth);
      for (let at = block + 2; at < end; at += 2) {
        near.push(blocks[at]!, blocks[at + 1]!);
        if (count < this.soon.length) this.soon[count++] = blocks[at + 1]!;
        this.inWheel--;
      }
      end = blocks[block]! | 0;
      this.freeBlocks.push(block);
    }
    while (Math.floor(far.earliest() / bucketMs) <= bucket) near.push(far.earliest(), far.pop());
    this.onSoon(this.soon, count);
    return -1;
  }
}
