/** Gateways, edges and a PostgreSQL on loopback, with the busybox image, for one suite. */
import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { afterAll, beforeAll } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";
import { describeLive } from "../live/machine.ts";
import { importBusybox } from "../live/rig.ts";
import { apiKey, Member } from "./member.ts";
import { postgresProgram, startPostgres } from "./postgres.ts";

export const small = { image: "busybox", memoryMiB: 32, diskMiB: 16 };

export class TestCluster {
  gateways = [];
  edges = [];
  #clients = [];

  constructor({ gateways = 2, edges = 2, set = [], edgeSet = [], hasDatabase = true } = {}) {
    this.options = { gateways, edges, set, edgeSet, hasDatabase };
  }

  async start() {
    const { gateways, edges, hasDatabase } = this.options;
    if (hasDatabase) this.postgres = await startPostgres({ settings: ["fsync=off"] });
    await Promise.all(Array.from({ length: gateways }, () => this.addGateway()));
    this.client = this.clientOf(this.gateways[0]);
    const joining = Array.from({ length: edges }, () => this.addEdge());
    await Promise.all([...joining, importBusybox(this.client)]);
  }

  addGateway({ flags = [], set = [], ...rest } = {}) {
    const gateway = new Member("gateway", {
      flags: [...(this.postgres ? ["--db", this.postgres.url] : []), ...flags],
      set: ["layers.onDemand=false", "policy.placement=round-robin", ...this.options.set, ...set],
      ...rest,
    });
    this.gateways.push(gateway);
    return gateway.start();
  }

  addEdge({ flags = ["--join", this.gateways[0].url], set = [], ...rest } = {}) {
    const usual = ["node.drivers=[oci]", "node.memory=4GiB", "layers.onDemand=false"];
    const name = `node.name=edge${this.edges.length}`;
    const edge = new Member("edge", {
      flags,
      set: [...usual, name, ...this.options.edgeSet, ...set],
      ...rest,
    });
    this.edges.push(edge);
    return edge.start();
  }

  clientOf({ url }, options = {}) {
    const client = new Dsec({ url, apiKey, ...options });
    this.#clients.push(client);
    return client;
  }

  /** Placement takes the nodes in turn. */
  async createOn(edge, options = {}, client = this.client) {
    for (let tries = 0; tries < 50; tries++) {
      const box = await client.create({ ...small, ...options });
      if (box.info.node === edge.node) return box;
      await box.remove();
    }
    throw new Error(`nothing is placed on node ${edge.node}:\n${edge.log}`);
  }

  /** Runs the CLI. */
  dsec(args, env = {}) {
    const all = { ...process.env, DSEC_URL: this.gateways[0]?.url, DSEC_API_KEY: apiKey, ...env };
    return new Promise((resolve) => {
      execFile(
        process.execPath,
        ["dist/cli/main.js", ...args],
        { env: all },
        (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }),
      );
    });
  }

  /** Removes the sandboxes of every project, and then all processes and folders. */
  async stop() {
    const members = [...this.edges, ...this.gateways];
    try {
      // An edge that comes back removes what it has been fenced from.
      for (const it of members.toReversed()) if (it.url !== "" && !it.isRunning) await it.start();
      await this.client.removeMany({ all: true });
      for (const project of new Set((await this.client.keys.list()).map((it) => it.project))) {
        const { secret } = await this.client.keys.create(project);
        await this.clientOf(this.gateways[0], { apiKey: secret }).removeMany({ all: true });
      }
    } finally {
      for (const client of this.#clients) client.close();
      await Promise.all(this.edges.map((it) => it.kill("SIGTERM")));
      await Promise.all(this.gateways.map((it) => it.kill()));
      await this.postgres?.stop();
    }
    for (const { folder } of members) rmSync(folder, { recursive: true, force: true });
  }
}

export function describeCluster(name, options, body) {
  describeLive(name, ["crun", postgresProgram], () => {
    const cluster = new TestCluster(options);
    beforeAll(() => cluster.start());
    afterAll(() => cluster.stop());
    body(cluster);
  });
}
