import fc from "fast-check";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { demultiplex } from "../../src/runtime/backends/docker/attach.ts";

function frame(streamNumber, bytes) {
  const header = Buffer.from([streamNumber, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(bytes.length, 4);
  return Buffer.concat([header, bytes]);
}

test("stdout and stderr come apart wherever the bytes are cut", async () => {
  const frames = fc.array(fc.tuple(fc.constantFrom(1, 2), fc.uint8Array({ maxLength: 30 })));
  await fc.assert(
    fc.asyncProperty(frames, fc.integer({ min: 1, max: 40 }), async (frames, step) => {
      const socket = new PassThrough();
      const stderr = [];
      const stdout = buffer(demultiplex(socket, (bytes) => stderr.push(bytes)));
      const wire = Buffer.concat(frames.map(([number, bytes]) => frame(number, bytes)));
      for (let at = 0; at < wire.length; at += step) socket.write(wire.subarray(at, at + step));
      socket.end();
      const sent = (wanted) => Buffer.concat(frames.filter(([n]) => n === wanted).map((f) => f[1]));
      expect([await stdout, Buffer.concat(stderr)]).toEqual([sent(1), sent(2)]);
    }),
  );
});

test("a reader that falls behind holds the Engine back", async () => {
  const socket = new PassThrough();
  const stream = demultiplex(socket, () => {});
  for (let i = 0; i < 100; i++) socket.write(frame(1, Buffer.alloc(2 ** 16)));
  socket.end();
  await setImmediate();
  expect(stream.readableLength).toBeLessThan(2 ** 18);
  expect((await buffer(stream)).length).toBe(100 * 2 ** 16);
});
