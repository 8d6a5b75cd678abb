/** A PostgreSQL, two gateways and three edges, each on a host of its own, with real containers. */
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Dsec } from "../../dist/sdk/index.js";
import { apiKey, Member } from "../cluster/member.ts";
import { Postgres } from "../cluster/postgres.ts";
import { makeBusyboxRoot } from "../live/busybox.ts";
import { Host, makeSwitch } from "./hosts.ts";

export const quota = 9;
const diskMiB = 400;

export class World {
  folder = mkdtempSync(join(tmpdir(), "dsec-soak-"));
  gateways = [];
  edges = [];
  /** Lost for good. They come back only to be cleared away. */
  formerEdges = [];
  #hosts = [];
  #clients = [];

  constructor(lostAfterMs) {
    this.lostAfterMs = lostAfterMs;
  }

  async start() {
    makeSwitch();
    const host = await this.#addHost("database");
    const settings = [`listen_addresses=${host.address}`, "min_wal_size=32MB", "max_wal_size=64MB"];
    this.database = Object.assign(new Postgres({ settings, within: host.within }), { host });
    host.mountDisk(this.database.folder, diskMiB);
    await this.database.create("192.0.2.0/24");
    await this.database.start();
    this.gateways = await Promise.all(["g0", "g1"].map((name) => this.#addGateway(name)));
    this.admin = this.clientOf(this.gateways);
    this.secret = (await this.admin.keys.create("soak")).secret;
    this.tenant = this.clientOf(this.gateways, { apiKey: this.secret });
    const root = makeBusyboxRoot(join(this.folder, "root"), { bash: false });
    const importing = [this.admin, this.tenant].map((it) => it.images.import("busybox", root));
    await Promise.all([...importing, this.addEdge(), this.addEdge(), this.addEdge()]);
  }

  clientOf(gateways, options = {}) {
    const url = gateways.map((it) => it.url);
    // Longer than any fault, so that a request which fails is a finding.
    const client = new Dsec({ url, apiKey, retryMs: 180_000, ...options });
    this.#clients.push(client);
    return client;
  }

  async addEdge() {
    const host = await this.#addHost(`e${this.#hosts.length}`);
    const edge = new Member("edge", {
      flags: ["--join", this.gateways.map(({ url }) => url).join()],
      set: [
        "node.drivers=[oci]",
        "node.memory=2GiB",
        "layers.onDemand=false",
        `node.name=${host.name}`,
      ],
      ...{ within: host.within, folder: host.mountDisk(join(this.folder, host.name), diskMiB) },
    });
    this.edges.push(Object.assign(edge, { host }));
    await edge.start();
  }

  /** By its own disk, and not by what any daemon says. */
  boxesOn(edge) {
    return readdirSync(join(edge.folder, "edge/oci/boxes")).filter((it) => it.startsWith("sb-"));
  }

  logs() {
    return [...this.gateways, ...this.edges, ...this.formerEdges].map(({ host, log }) => [
      host.name,
      log,
    ]);
  }

  async stop() {
    const edges = [...this.edges, ...this.formerEdges];
    try {
      for (const host of this.#hosts) host.heal();
      await this.database.kill();
      await this.database.start();
      for (const it of [...this.gateways, ...edges]) if (!it.isRunning) await it.start();
      for (const it of [this.admin, this.tenant]) await it?.removeMany({ all: true });
    } finally {
      for (const client of this.#clients) client.close();
      await Promise.all(edges.map((it) => it.kill("SIGTERM")));
      await Promise.all([...this.gateways.map((it) => it.kill()), this.database.kill()]);
      for (const host of this.#hosts) host.remove();
      for (const it of [this.folder, this.database.folder]) rmSync(it, { recursive: true });
    }
  }

  async #addHost(name) {
    const at = this.#hosts.push(null) - 1;
    return (this.#hosts[at] = await Host.create(name));
  }

  async #addGateway(name) {
    const host = await this.#addHost(name);
    const database = `postgres://dsec@${this.database.host.address}/postgres`;
    const gateway = new Member("gateway", {
      flags: ["--host", host.address, "--db", database],
      set: [
        ...[
          `layers.store=${join(this.folder, "store")}`,
          "layers.onDemand=false",
          "recording=8MiB",
        ],
        ...[`cluster.lostAfter=${this.lostAfterMs}ms`, `policy.projects.soak.sandboxes=${quota}`],
        // A dead gateway holds its share of the quota for a term, and little else would happen.
        ...["policy.placement=round-robin", "policy.protocol.leaseTerm=10s"],
      ],
      ...{ within: host.within, folder: host.mountDisk(join(this.folder, name), 64) },
    });
    return Object.assign(await gateway.start(), { host });
  }
}
