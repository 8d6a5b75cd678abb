/** A link's frames over a WebSocket, as MessagePack, with a pulse that finds a silent far end. */
import type { Socket } from "node:net";
import type { WebSocket } from "ws";
import { messageOf } from "../problem.ts";
import { deferred } from "../promises.ts";
import { flushSoon } from "./flushing.ts";
import type { Frame, Transport } from "./link.ts";
import { FrameCodec } from "./packing.ts";

const pulseMs = 1000;
// Counted in pulses and not in time, so that a stall of this process is not blamed on the other.
const stalePulses = 3;
const deadPulses = 8;
const bytesPerMessage = 256 * 1024;

/** The largest frame is a command's result, or a call with its files. */
export const socketOptions = { maxPayload: 256 * 2 ** 20, perMessageDeflate: false };

export class SocketTransport implements Transport {
  /** Gives the cause. */
  readonly closed: Promise<string>;
  private readonly socket: WebSocket;
  private readonly ending = deferred<string>();
  private readonly codec = new FrameCodec();
  private readonly pulse: NodeJS.Timeout;
  private outbox: Buffer[] = [];
  private outboxBytes = 0;
  private silentPulses = 0;

  /** `stream` lies beneath `socket`. Part of a long message is a sign of life too. */
  constructor(socket: WebSocket, stream: Socket) {
    this.socket = socket;
    this.closed = this.ending.promise;
    let bytesRead = stream.bytesRead;
    this.pulse = setInterval(() => {
      this.silentPulses = stream.bytesRead === bytesRead ? this.silentPulses + 1 : 0;
      bytesRead = stream.bytesRead;
      if (this.silentPulses >= deadPulses) this.close("it fell silent");
      else socket.ping();
    }, pulseMs);
    socket.on("error", (error) => this.close(error.message));
    socket.on("close", () => this.close("the connection closed"));
  }

  get isLively(): boolean {
    return this.silentPulses < stalePulses && this.socket.readyState === this.socket.OPEN;
  }

  /** The frames of one turn of the event loop share a message. */
  send(frame: Frame): void {
    const packed = this.codec.pack(frame);
    if (this.outbox.push(packed) === 1) flushSoon(() => this.flush());
    if ((this.outboxBytes += packed.length) >= bytesPerMessage) this.flush();
  }

  listen(receive: (frame: Frame) => void): void {
    this.socket.on("message", (message: Buffer) => {
      try {
        for (const frame of this.codec.unpack(message)) receive(frame);
      } catch (error) {
        this.close(`it sent what cannot be used: ${messageOf(error)}`);
      }
    });
  }

  close(cause: string): void {
    this.flush();
    clearInterval(this.pulse);
    this.socket.terminate();
    this.ending.resolve(cause);
  }

  private flush(): void {
    const { outbox, socket } = this;
    this.outbox = [];
    this.outboxBytes = 0;
    if (outbox.length === 0 || socket.readyState !== socket.OPEN) return;
    socket.send(outbox.length === 1 ? outbox[0]! : Buffer.concat(outbox));
  }
}
