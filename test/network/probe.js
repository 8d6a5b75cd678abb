// Stands in for a sandbox's programs, in a namespace that a test made. Its parent calls these.
import { createSocket } from "node:dgram";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { connect, createServer } from "node:net";

const held = [];
const patienceMs = 5000;

/** What arrives next, or the code of the error. */
function next(socket, event, waitMs = patienceMs) {
  return once(socket, event, { signal: AbortSignal.timeout(waitMs) }).then(
    ([data]) => data.toString("latin1"),
    (error) => (error.code === "ABORT_ERR" ? "silence" : error.code),
  );
}

export const calls = {
  async tcp(host, port, { localAddress, send, hold = false, waitMs } = {}) {
    const socket = connect({ host, port, localAddress }).on("error", () => {});
    if (send !== undefined) socket.write(send, "latin1");
    const answer = await next(socket, "data", waitMs);
    if (hold) held.push(socket);
    else socket.destroy();
    return answer;
  },
  /** On a connection that is held. */
  say(index, text, waitMs) {
    const socket = held.at(index);
    if (socket.destroyed) return socket.errored?.code ?? "closed";
    if (text !== "") socket.write(text);
    return next(socket, "data", waitMs);
  },
  release: () => held.splice(0).forEach((it) => it.destroy()),
  async udp(host, port, { localAddress, send = "?", waitMs } = {}) {
    const socket = createSocket("udp4").bind(0, localAddress);
    await once(socket, "listening");
    socket.connect(port, host, () => socket.send(Buffer.from(send, "latin1")));
    return next(socket, "message", waitMs).finally(() => socket.close());
  },
  resolve(name, { type = "A", server = "198.18.0.1" } = {}) {
    const resolver = new Resolver({ timeout: patienceMs, tries: 1 });
    resolver.setServers([server]);
    return resolver.resolve(name, type).catch((error) => error.code);
  },
  async listen(port) {
    const server = createServer((it) => it.on("error", () => {}).end("hello from a sandbox\n"));
    await once(server.listen(port, "0.0.0.0"), "listening");
  },
  /** The same call, once for each list of arguments, all at once. */
  many: (name, lists) => Promise.all(lists.map((args) => calls[name](...args))),
};
