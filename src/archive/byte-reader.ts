/** Reads a stream of chunks by exact counts. */
export class ByteReader {
  private readonly chunks: AsyncIterator<Buffer>;
  private held: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Buffer>) {
    this.chunks = source[Symbol.asyncIterator]();
  }

  /** Gives fewer bytes only at the end of the stream. */
  async peek(bytes: number): Promise<Buffer> {
    const pieces = [this.held];
    for (let heldBytes = this.held.length; heldBytes < bytes;) {
      const next = await this.chunks.next();
      if (next.done) break;
      pieces.push(next.value);
      heldBytes += next.value.length;
    }
    if (pieces.length > 1) this.held = Buffer.concat(pieces);
    return this.held.subarray(0, bytes);
  }

  async take(bytes: number): Promise<Buffer> {
    const taken = await this.peek(bytes);
    this.held = this.held.subarray(taken.length);
    return taken;
  }

  async *rest(): AsyncGenerator<Buffer> {
    if (this.held.length > 0) yield await this.take(this.held.length);
    for (let next = await this.chunks.next(); !next.done; next = await this.chunks.next()) {
      yield next.value;
    }
  }

  /** Does not wait, since the source may be stalled in a read. */
  release(): void {
    this.chunks.return?.().catch(() => {});
  }
}
