/** Frames requests and matches replies to them, over a stream that may hold anything. */
import { randomInt } from "node:crypto";
import type { Duplex } from "node:stream";
import { InputError } from "../../core/errors.ts";
import { ByteQueue } from "./byte-queue.ts";
import { type AgentChannel, AgentGone, AgentRefusal, type RefusalCode } from "./session.ts";
import { checked, demand, MAX_REPLY_BYTES, words } from "./wire.ts";

const NONCE_BYTES = 8;
const MAX_PAYLOAD_BYTES = 64 * 1024;
const FRAME_OVERHEAD_BYTES = 4 + NONCE_BYTES;
const MAX_REQUEST_BYTES = 18 * 2 ** 20;
const REPLY_HEADER_BYTES = 12;
/** Far more than the agent's queue and every buffer on the way can hold of an earlier session. */
const MAX_STALE_BYTES = 64 * 2 ** 20;
const GREETING_ID = 0;
const frameKinds = { part: 1, last: 2, hello: 3 };

const refusals: readonly RefusalCode[] = [
  "no-such-user",
  "bad-cwd",
  "cannot-open",
  "cannot-fork",
  "too-many-commands",
  "already-ran",
  "no-such-command",
  "bad-write",
  "no-terminal",
];

interface Pending {
  /** Throws if the body is not what was asked for. */
  readonly accept: (body: Buffer) => void;
  readonly reject: (error: Error) => void;
}

export class Connection {
  readonly closed: Promise<void>;
  private readonly stream: Duplex;
  private readonly isReused: boolean;
  private readonly nonce = Buffer.from(
    Array.from({ length: NONCE_BYTES }, () => randomInt(1, 256)),
  );
  private readonly pending = new Map<number, Pending>();
  private readonly received = new ByteQueue();
  private header: Buffer | null = null;
  /** Until the nonce comes back: the last bytes seen, which may be the start of it. */
  private stale: Buffer | null = Buffer.alloc(0);
  private staleBytes = 0;
  private lastId = GREETING_ID;
  private failure: AgentGone | null = null;
  private markClosed: () => void = () => {};

  constructor({ stream, isReused }: AgentChannel) {
    this.stream = stream;
    this.isReused = isReused;
    this.closed = new Promise((resolve) => (this.markClosed = resolve));
    const lose = (): void =>
      this.end(this.failure ?? new AgentGone("the channel to the agent closed"));
    stream.on("error", (cause) => {
      this.end(new AgentGone(`the channel to the agent failed: ${cause.message}`, { cause }));
    });
    stream.on("end", lose).on("close", lose);
    stream.on("data", (chunk: Buffer) => this.receive(chunk)).resume();
    if (stream.destroyed || stream.readableEnded) lose();
  }

  greet<A>(decode: (body: Buffer) => A): Promise<A> {
    const padding = Buffer.alloc(this.isReused ? MAX_PAYLOAD_BYTES + FRAME_OVERHEAD_BYTES : 0);
    const header = words(frameKinds.hello | (NONCE_BYTES << 8));
    return this.send(GREETING_ID, Buffer.concat([padding, header, this.nonce, this.nonce]), decode);
  }

  ask<A>(
    type: number,
    number: number,
    body: readonly Uint8Array[],
    decode: (body: Buffer) => A,
  ): Promise<A> {
    do this.lastId = (this.lastId % (2 ** 32 - 1)) + 1;
    while (this.pending.has(this.lastId));
    const header = words(this.lastId, type, checked("a command's number", number));
    return this.send(this.lastId, this.frame([header, ...body]), decode);
  }

  end(failure: AgentGone): void {
    if (this.failure !== null) return;
    this.failure = failure;
    this.stream.destroy();
    for (const { reject } of this.pending.values()) reject(failure);
    this.pending.clear();
    this.markClosed();
  }

  private send<A>(id: number, bytes: Buffer, decode: (body: Buffer) => A): Promise<A> {
    if (this.failure !== null) return Promise.reject(this.failure);
    return new Promise((resolve, reject) => {
      this.pending.set(id, { accept: (body) => resolve(decode(body)), reject });
      // Each write wakes the agent, so what is asked together goes in one.
      if (this.stream.writableCorked === 0) {
        this.stream.cork();
        process.nextTick(() => this.stream.uncork());
      }
      this.stream.write(bytes);
    });
  }

  private frame(parts: readonly Uint8Array[]): Buffer {
    const request = new ByteQueue();
    for (const part of parts) request.push(part);
    if (request.length > MAX_REQUEST_BYTES) {
      const message = `a request of ${request.length} bytes is over ${MAX_REQUEST_BYTES}`;
      throw new InputError({ message });
    }
    const frameCount = Math.ceil(request.length / MAX_PAYLOAD_BYTES);
    const frames = Buffer.allocUnsafe(request.length + frameCount * FRAME_OVERHEAD_BYTES);
    for (let at = 0; request.length > 0;) {
      const length = Math.min(request.length, MAX_PAYLOAD_BYTES);
      const kind = length === request.length ? frameKinds.last : frameKinds.part;
      at = frames.writeUInt32LE(kind | (length << 8), at);
      for (const end = at + length; at < end;) at += request.takeSome(end - at).copy(frames, at);
      at += this.nonce.copy(frames, at);
    }
    return frames;
  }

  private receive(chunk: Buffer): void {
    if (this.failure !== null) return;
    try {
      this.received.push(this.stale === null ? chunk : this.skipStale(this.stale, chunk));
      while (this.takeReply());
    } catch (cause) {
      this.end(cause instanceof AgentGone ? cause : new AgentGone(String(cause), { cause }));
    }
  }

  /** Returns what follows the nonce. */
  private skipStale(before: Buffer, chunk: Buffer): Buffer {
    const bytes = Buffer.concat([before, chunk]);
    const at = bytes.indexOf(this.nonce);
    this.stale = at < 0 ? bytes.subarray(-NONCE_BYTES) : null;
    this.staleBytes += chunk.length;
    demand(at >= 0 || this.staleBytes <= MAX_STALE_BYTES, "it sends all but a greeting");
    return bytes.subarray(at < 0 ? bytes.length : at + NONCE_BYTES);
  }

  private takeReply(): boolean {
    if (this.header === null && this.received.length < REPLY_HEADER_BYTES) return false;
    const header = (this.header ??= this.received.take(REPLY_HEADER_BYTES));
    const length = header.readUInt32LE(0);
    const id = header.readUInt32LE(4);
    const status = header.readUInt16LE(8);
    const pending = this.pending.get(id);
    demand(pending !== undefined, "a reply to no request");
    demand(length <= MAX_REPLY_BYTES, "a reply is too long");
    if (this.received.length < length) return false;
    this.header = null;
    if (status === 0) {
      pending.accept(this.received.take(length));
    } else {
      const code = refusals[status - 1];
      demand(code !== undefined && length === 0 && id !== GREETING_ID, "an unknown refusal");
      pending.reject(new AgentRefusal(code, header.readUInt16LE(10)));
    }
    this.pending.delete(id);
    return true;
  }
}
