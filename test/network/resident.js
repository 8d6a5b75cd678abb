// Lives in a namespace that a test made, and ends with the test. It hands over sockets that listen
// there, carries connections from a unix socket to a port of its loopback, and runs probes.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { calls } from "./probe.js";

function carryTo(port) {
  return createServer({ allowHalfOpen: true }, (outer) => {
    const inner = connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });
    outer.pipe(inner).pipe(outer);
    outer.on("error", () => inner.destroy());
    inner.on("error", () => outer.destroy());
  });
}

process.on("message", async ({ kind, address, port, path, name, args }) => {
  if (kind === "call") return process.send({ result: await calls[name](...args) });
  if (kind === "door") return carryTo(port).listen(path, () => process.send("open"));
  const socket =
    kind === "udp"
      ? createSocket("udp4").bind(port, address)
      : createServer().listen(port, address);
  await once(socket, "listening");
  process.send("listening", socket, () => socket.close());
});
process.on("disconnect", () => process.exit());
process.send("ready");
