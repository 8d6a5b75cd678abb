/**
 * A host and an internet, each a network namespace with no way to the machine's own. Every address
 * here exists only in them.
 */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import dns from "dns-packet";

export const at = {
  host: "192.0.2.1",
  resolver: "192.0.2.2",
  pypi: "203.0.113.10",
  npm: "203.0.113.11",
  web: "203.0.113.20",
  other: "203.0.113.21",
  private: "10.9.0.5",
  linkLocal: "169.254.7.7",
};

/** On each, TCP says "hello from ADDRESS:PORT" and then echoes, and UDP says the same. */
export const ports = [80, 443, 8080];

/** For the daemon's `set`. */
export const worldSettings = [
  `network.resolvers=[${at.resolver}]`,
  "network.enableForwarding=true",
  'network.services.pypi=["pypi.example.org:443"]',
  'network.services.npm=["npm.example.org:443"]',
  'network.services.mirror=["mirror.example.org:8080"]',
];

const zone = () => ({
  "pypi.example.org": [at.pypi],
  "npm.example.org": [at.npm],
  "web.example.org": [at.web],
  "other.example.org": [at.other],
  "xn--bcher-kva.example.org": [at.web],
  "alias.example.org": "web.example.org",
  "mirror.example.org": [at.private],
  "private.example.org": [at.private],
  "host.example.org": [at.host],
  "link-local.example.org": [at.linkLocal],
});

export class Place {
  static async create() {
    const program = fileURLToPath(new URL("resident.js", import.meta.url));
    const child = spawn("unshare", ["--net", process.execPath, program], {
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    await once(child, "message");
    const place = Object.assign(new Place(), { child, path: `/proc/${child.pid}/ns/net` });
    // A new namespace copies this setting from the machine's.
    await place.sh("ip link set lo up; echo 0 > /proc/sys/net/ipv4/ip_forward");
    return place;
  }

  /** What to put before a command. */
  get within() {
    return ["nsenter", `--net=${this.path}`];
  }

  async sh(script) {
    const args = [`--net=${this.path}`, "sh", "-ec", script];
    return (await promisify(execFile)("nsenter", args)).stdout;
  }

  /** One at a time. */
  async ask(request) {
    this.child.send(request);
    return (await once(this.child, "message"))[1];
  }

  /** Of probe.js. One at a time. */
  async call(name, ...args) {
    this.child.send({ kind: "call", name, args });
    return (await once(this.child, "message"))[0].result;
  }

  async stop() {
    this.child.disconnect();
    await once(this.child, "exit");
  }
}

export class World {
  zone = zone();
  /** Every name that the upstream resolver was asked. */
  asked = [];
  /** The servers' ends of all connections, oldest first. */
  connections = [];
  #closers = [];

  async start() {
    [this.host, this.internet] = await Promise.all([Place.create(), Place.create()]);
    await this.host.sh(`
      ip link add wan type veth peer name wan netns ${this.internet.child.pid}
      ip address add ${at.host}/24 dev wan; ip link set wan up
      ip route add default via ${at.resolver}`);
    const far = Object.values(at).filter((it) => !it.startsWith("192.0.2."));
    await this.internet.sh(`
      ip address add ${at.resolver}/24 dev wan; ip link set wan up
      for address in ${far.join(" ")}; do ip address add $address dev lo; done`);
    for (const address of far) await this.serve(this.internet, address);
    await this.serve(this.host, at.host);
    const resolver = await this.#listen(this.internet, "udp", at.resolver, 53);
    resolver.on("message", (query, from) => {
      resolver.send(this.#resolve(dns.decode(query)), from.port, from.address);
    });
    return this;
  }

  async serve(place, address) {
    for (const port of ports) {
      const greeting = `hello from ${address}:${port}\n`;
      (await this.#listen(place, "tcp", address, port)).on("connection", (socket) => {
        this.connections.push(socket.on("error", () => {}));
        socket.write(greeting);
        socket.pipe(socket);
      });
      const udp = await this.#listen(place, "udp", address, port);
      udp.on("message", (_, from) => udp.send(greeting, from.port, from.address));
    }
  }

  /** A port of the machine's loopback that leads to the same port of the host's. */
  async openDoor() {
    const folder = mkdtempSync(join(tmpdir(), "dsec-door-"));
    const path = join(folder, "socket");
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (outer) => {
      const inner = connect({ path, allowHalfOpen: true });
      outer.pipe(inner).pipe(outer);
      outer.on("error", () => inner.destroy());
      inner.on("error", () => outer.destroy());
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const { port } = server.address();
    await this.host.ask({ kind: "door", port, path });
    this.#closers.push(
      () => server.close(),
      () => rmSync(folder, { recursive: true }),
    );
    return port;
  }

  async stop() {
    for (const socket of this.connections) socket.destroy();
    for (const close of this.#closers) close();
    await Promise.all([this.host?.stop(), this.internet?.stop()]);
  }

  async #listen(place, kind, address, port) {
    const socket = await place.ask({ kind, address, port });
    this.#closers.push(() => socket.close());
    return socket;
  }

  #resolve({ id, questions }) {
    let [{ name }] = questions;
    this.asked.push(name);
    const answers = [];
    for (; typeof this.zone[name] === "string"; name = this.zone[name]) {
      answers.push({ type: "CNAME", name, data: this.zone[name] });
    }
    answers.push(...(this.zone[name] ?? []).map((data) => ({ type: "A", name, data })));
    const flags = dns.RECURSION_AVAILABLE | (name in this.zone ? 0 : 3);
    return dns.encode({ id, type: "response", flags, questions, answers });
  }
}
