import { judgeSilence } from "../../../src/core/loss.ts";

const lookPeriodMs = 500;

/** The SQL store: one row for each idempotency key, and each node's epoch. */
export class Store {
  rows = new Map();

  constructor(world) {
    this.world = world;
    this.epochs = world.plan.nodes.map(() => 1);
    this.heardAtMs = world.plan.nodes.map(() => world.clock.nowMs);
    this.trustedSinceMs = world.clock.nowMs;
    world.clock.after(lookPeriodMs, () => this.look());
  }

  hear(message) {
    this.bind(message);
  }

  look() {
    const { clock, edges, network, plan, reached } = this.world;
    clock.after(lookPeriodMs, () => this.look());
    for (const edge of edges) {
      if (edge.host.alive && !network.cutOff.has(edge)) this.heardAtMs[edge.id] = clock.nowMs;
    }
    const sightings = edges
      .filter(({ id, epoch }) => epoch === this.epochs[id])
      .map(({ id }) => ({ node: id, heardAtMs: this.heardAtMs[id], isExcused: false }));
    const watch = { lostAfterMs: plan.lostAfterMs, trustedSinceMs: this.trustedSinceMs };
    const { lost, trustedSinceMs } = judgeSilence(sightings, watch, clock.nowMs);
    this.trustedSinceMs = trustedSinceMs;
    for (const node of lost) this.endEpoch(node, this.epochs[node]);
    if (lost.length > 0) reached.add("declared lost");
  }

  bind({ placer, ticket, request, expectedVersion, sandboxes }) {
    const { clients, network, placers, reached } = this.world;
    const { key } = clients.tries.get(request);
    const row = this.rows.get(key);
    if ((row?.version ?? 0) === expectedVersion) {
      this.rows.set(key, { version: expectedVersion + 1, sandboxes });
      this.world.keyChecker.bound(key, sandboxes);
      if (expectedVersion > 0) reached.add("rebind");
    } else if (JSON.stringify(row.sandboxes) !== JSON.stringify(sandboxes)) reached.add("adoption");
    network.send(this, placers[placer], { _tag: "Bound", ticket, ...this.rows.get(key) });
  }

  hasEnded({ node, epoch }) {
    return epoch < this.epochs[node];
  }

  endEpoch(node, epoch) {
    if (epoch !== this.epochs[node]) return;
    this.epochs[node]++;
    const { network, placers, ledger } = this.world;
    for (const to of [...placers, ledger]) {
      network.sendReliably(to, { _tag: "NodeLost", node, epoch });
    }
  }

  /** The epoch in which the node may serve. */
  join(node) {
    const epoch = this.epochs[node];
    this.world.ledger.hear({ _tag: "NodeJoined", node, epoch });
    return epoch;
  }
}
