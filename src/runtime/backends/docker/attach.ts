/** A container's stdin and stdout as one stream. */
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { dial, type Engine } from "./engine.ts";

/** The stream's number, three zeros, and the length of what follows. */
const headerBytes = 8;
const stdoutNumber = 1;

/** Passes on each part of a frame as it arrives, so it holds nothing but a split header. */
export function demultiplex(socket: Duplex, onStderr: (bytes: Buffer) => void): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    writev(chunks, done) {
      socket.write(Buffer.concat(chunks.map(({ chunk }) => chunk as Buffer)), () => done());
    },
    final: (done) => socket.end(() => done()),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  const header = Buffer.alloc(headerBytes);
  let headerFilled = 0;
  let frameBytesLeft = 0;
  socket.on("data", (bytes: Buffer) => {
    for (let at = 0; at < bytes.length;) {
      if (frameBytesLeft === 0) {
        const copied = bytes.copy(header, headerFilled, at);
        at += copied;
        headerFilled = (headerFilled + copied) % headerBytes;
        if (headerFilled === 0) frameBytesLeft = header.readUInt32BE(4);
        continue;
      }
      const part = bytes.subarray(at, at + frameBytesLeft);
      at += part.length;
      frameBytesLeft -= part.length;
      if (header[0] !== stdoutNumber) onStderr(part);
      else if (!stream.push(part)) socket.pause();
    }
  });
  // However it breaks, the reader sees an end, and `explainEnd` finds the cause.
  socket.on("error", () => {});
  socket.on("end", () => socket.destroy());
  socket.on("close", () => stream.push(null));
  return stream;
}

export async function attach(
  engine: Engine,
  containerId: string,
  onStderr: (bytes: Buffer) => void,
): Promise<Duplex> {
  const socket = await engine.call((abortSignal) =>
    dial<Duplex & Partial<Socket>>(engine.api, {
      method: "POST",
      path: `/containers/${containerId}/attach?`,
      options: { stream: true, stdin: true, stdout: true, stderr: true },
      // dockerode's own attach sends its options as a body too, which can end up in stdin.
      file: Buffer.alloc(0),
      hijack: true,
      isStream: true,
      abortSignal,
    }),
  );
  socket.setNoDelay?.(true);
  return demultiplex(socket, onStderr);
}
