/** Chunks of a stream, taken in other sizes than they came in, with as few copies as can be. */
export class ByteQueue {
  private chunks: Buffer[] = [];
  length = 0;

  push(chunk: Uint8Array): void {
    if (chunk.length === 0) return;
    this.chunks.push(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length));
    this.length += chunk.length;
    // A peer that sends single bytes must not cost an object for each.
    if (this.chunks.length > 1024) this.chunks = [Buffer.concat(this.chunks)];
  }

  /** At most `count` bytes, without a copy. */
  takeSome(count: number): Buffer {
    const first = this.chunks[0] ?? Buffer.alloc(0);
    if (count >= first.length) this.chunks.shift();
    else this.chunks[0] = first.subarray(count);
    this.length -= Math.min(count, first.length);
    return first.subarray(0, count);
  }

  /** Exactly `count` bytes, which the queue must hold. */
  take(count: number): Buffer {
    if (count > this.length) throw new RangeError(`${count} bytes wanted of ${this.length}`);
    if (count <= (this.chunks[0]?.length ?? 0)) return this.takeSome(count);
    const bytes = Buffer.allocUnsafe(count);
    for (let filled = 0; filled < count;) {
      filled += this.takeSome(count - filled).copy(bytes, filled);
    }
    return bytes;
  }
}
