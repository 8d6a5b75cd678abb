/** Frames over real WebSockets. Each end keeps a table of keys, which users' labels can overflow. */
import * as fc from "fast-check";
import { once } from "node:events";
import { inspect } from "node:util";
import { expect, it } from "vitest";
import { WebSocketServer } from "ws";
import { dial } from "../../src/runtime/link/dial.ts";
import { SocketTransport } from "../../src/runtime/link/socket.ts";

const key = fc.constantFrom("a", "b", "c", "constructor", "a b", "1", "}", "é", "toJSON");
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.integer(), fc.string(), fc.constantFrom(null, undefined, Infinity)),
    fc.uint8Array().map((it) => Buffer.from(it)),
    fc.array(tie("value"), { maxLength: 4 }),
    fc.dictionary(key, tie("value"), { noNullPrototype: true }),
  ),
}));

it("carries frames of many shapes whole and in order, on many links at once", async () => {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  server.on("connection", (socket, request) => {
    const far = new SocketTransport(socket, request.socket);
    far.listen((frame) => far.send(frame));
  });
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;

  const echo = async (seed, numRuns) => {
    const near = await dial(url, { role: "edge", secret: "", trust: {} });
    const sent = fc
      .sample(value, { seed, numRuns })
      .map((reply, id) => ({ version: 1, body: { kind: "reply", id, reply } }));
    const back = [];
    near.listen((frame) => back.push(frame));
    for (const [at, frame] of sent.entries()) {
      near.send(frame);
      if (at % 7 === 0) await new Promise(setImmediate);
    }
    await expect.poll(() => back.length, { timeout: 30_000 }).toBe(sent.length);
    near.close("the test is over");
    const textOf = (it) => inspect(it, { depth: null, maxArrayLength: null });
    expect(back.map(textOf)).toEqual(sent.map(textOf));
  };
  await Promise.all(Array.from({ length: 20 }, (_, seed) => echo(seed, seed === 0 ? 2000 : 30)));
  server.close();
});
