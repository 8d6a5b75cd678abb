/**
 * Each fault notes what it excuses, and tries a witness while it lasts: a sandbox that is kept on
 * each edge for this. The checker draws the conclusions.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { clients } from "./hosts.ts";
import { create, remove, runStep } from "./workload.ts";

const hostsOf = (members) => members.map(({ host }) => host);
const nodeOf = (id) => Number(id.split("-")[1]);

async function until(isSo, limitMs) {
  for (const untilMs = Date.now() + limitMs; Date.now() < untilMs; await sleep(200)) {
    if (await isSo()) return true;
  }
  return false;
}

export class Faults {
  static kinds = [
    ...["killGateway", "isolateGateway", "cutGatewayFromDatabase", "cutEdgeFromOneGateway"],
    ...["killEdge", "restartEdge", "loseEdge", "partitionEdge", "partitionMostEdges"],
    ...["stopDatabase", "partitionEdgeWithoutDatabase"],
    ...["fillEdgeDisk", "fillGatewayDisk", "fillDatabaseDisk"],
  ];
  /** By node. */
  #witnesses = new Map();
  #made = 0;

  constructor({ world, history, workload, random }) {
    Object.assign(this, { world, history, workload, random });
  }

  async inject(kind) {
    const { world, history } = this;
    await this.#placeWitnesses();
    const [edge, gateway] = [world.edges, world.gateways].map(
      (all) => all[Math.floor(this.random() * all.length)],
    );
    const fault = { kind, node: edge.node, gateway: gateway.host.name };
    await history.record("fault", fault, () => this[kind](edge, gateway).then(() => ({})));
    await sleep(this.random() * 2000);
  }

  async killGateway(edge, gateway) {
    this.workload.isHurried = true;
    await sleep(500 + this.random() * 1000);
    await gateway.kill();
    await this.#mustWork(edge);
    this.workload.isHurried = false;
    await gateway.start();
  }

  async isolateGateway(edge, gateway) {
    const { world } = this;
    gateway.host.cutFrom([
      clients,
      ...hostsOf([world.database, ...world.gateways, ...world.edges]),
    ]);
    await Promise.all([this.#mustWork(edge), this.#outlastLoss()]);
    gateway.host.heal();
  }

  /** It is the only one that reaches the edge, so the other must take its word for that. */
  async cutGatewayFromDatabase(edge, gateway) {
    gateway.host.cutFrom([this.world.database.host]);
    edge.host.cutFrom(hostsOf(this.world.gateways.filter((it) => it !== gateway)));
    await this.#outlastLoss();
    await this.#mustWork(edge, [gateway]);
    for (const { host } of [gateway, edge]) host.heal();
  }

  async cutEdgeFromOneGateway(edge, gateway) {
    edge.host.cutFrom([gateway.host]);
    await this.#outlastLoss();
    await this.#mustWork(edge, [gateway]);
    edge.host.heal();
  }

  async killEdge(edge) {
    await this.#whileAway(edge, async () => {
      await edge.kill();
      await sleep(this.random() * 1000);
      await edge.start();
    });
  }

  async restartEdge(edge) {
    await edge.kill("SIGTERM");
    await this.#outlastLoss();
    await edge.start();
    await this.#mustWork(edge);
  }

  async loseEdge(edge) {
    const { world } = this;
    await this.#whileAway(edge, () => edge.kill().then(() => this.#awaitLoss(edge)));
    world.formerEdges.push(...world.edges.splice(world.edges.indexOf(edge), 1));
    await world.addEdge();
  }

  async partitionEdge(edge) {
    const { world, history } = this;
    await this.#whileAway(edge, async () => {
      edge.host.cutFrom(hostsOf(world.gateways));
      await this.#awaitLoss(edge);
    });
    const held = world.boxesOn(edge);
    edge.host.heal();
    const left = () => world.boxesOn(edge).filter((it) => held.includes(it));
    await until(() => left().length === 0, 60_000);
    history.note("fenced", { node: edge.node, held, left: left() });
  }

  async partitionMostEdges(spared) {
    const cut = this.world.edges.filter((it) => it !== spared);
    for (const { host } of cut) host.cutFrom(hostsOf(this.world.gateways));
    await this.#outlastLoss();
    for (const { host } of cut) host.heal();
    await Promise.all(cut.map((it) => this.#mustWork(it)));
  }

  async stopDatabase(edge) {
    await this.world.database.kill();
    await sleep(1000 + this.random() * 5000);
    await this.#mustWork(edge);
    await this.world.database.start();
  }

  async partitionEdgeWithoutDatabase(edge) {
    await this.world.database.kill();
    edge.host.cutFrom(hostsOf(this.world.gateways));
    await this.#outlastLoss();
    edge.host.heal();
    await this.#mustWork(edge);
    await this.world.database.start();
  }

  /** Long enough for a sample, on which the node evicts. */
  async fillEdgeDisk(edge) {
    await this.history.record("full", { node: edge.node }, async () => {
      const free = edge.host.fillDisk();
      await sleep(6000).finally(free);
      return { isRunning: edge.isRunning };
    });
  }

  async fillGatewayDisk(edge, gateway) {
    const free = gateway.host.fillDisk();
    await sleep(3000)
      .then(() => this.#mustWork(edge, [gateway]))
      .finally(free);
  }

  /** It may stop by itself, and its operator starts it again either way. */
  async fillDatabaseDisk(edge) {
    const { database } = this.world;
    const free = database.host.fillDisk();
    await sleep(6000)
      .then(() => this.#mustWork(edge))
      .finally(free);
    await database.kill();
    await database.start();
  }

  #outlastLoss() {
    return sleep(this.world.lostAfterMs + 6000);
  }

  #whileAway({ node }, act) {
    return this.history.record("away", { node }, () => act().then(() => ({})));
  }

  async #awaitLoss({ node }) {
    const { id } = this.#witnesses.get(node);
    this.#witnesses.delete(node);
    const box = this.world.clientOf(this.world.gateways, { retryMs: 0 }).sandbox(id);
    const isLost = () =>
      box.inspect().then(
        ({ outcome }) => outcome === "lost",
        () => false,
      );
    await this.history.record("loss", { id }, async () => ({
      isReported: await until(isLost, 90_000),
    }));
  }

  async #mustWork({ node }, gateways = this.world.gateways) {
    const witness = this.#witnesses.get(node);
    const client = this.world.clientOf(gateways, { retryMs: 45_000 });
    const { exitCode } = await runStep(this.history, client, witness.id, ++witness.steps);
    this.history.note("witness", { id: witness.id, hasWorked: exitCode === 0 });
    client.close();
  }

  /** It also shows that every edge takes work again. */
  async #placeWitnesses() {
    const { world, history } = this;
    for (const [node, { id }] of this.#witnesses) {
      if ((await world.admin.sandbox(id).inspect()).outcome !== null) this.#witnesses.delete(node);
    }
    const place = async () => {
      if (world.edges.every(({ node }) => this.#witnesses.has(node))) return true;
      const [id] = (await create(history, world.admin, `witness-${++this.#made}`)).ids ?? [];
      if (id === undefined) return false;
      if (this.#witnesses.has(nodeOf(id))) await remove(history, world.admin, id);
      else this.#witnesses.set(nodeOf(id), { id, steps: 0 });
    };
    if (!(await until(place, 90_000))) throw new Error("an edge takes no sandbox after a fault");
  }
}
