import { Clock } from "./clock.ts";
import { Host } from "./host.ts";
import { NodeRig } from "./node.ts";
import { coreOf, nodeSpec, sandbox, times } from "./parts.ts";

/** Two placers, the ledger, a store and some nodes, on a network with no delay. */
class ClusterRig {
  /** What the placers have ordered. */
  log = [];
  rows = new Map();
  requests = new Map();
  /** Says which messages to lose. */
  loses = () => false;

  constructor(core, specs, { reportsEveryChange = false, startMs = 0 }) {
    this.clock = new Clock(startMs);
    this.core = core;
    this.placers = times(2, (id) => {
      return new Host(this, "Placer", core.placer({ id, seed: 1 }), (command) => {
        this.log.push(command);
        this.send(command);
      });
    });
    this.ledger = new Host(this, "Ledger", core.ledger(), (it) => this.send(it));
    this.nodes = specs.map((spec, id) => {
      this.ledger.hear({ _tag: "NodeJoined", node: id, epoch: 1 });
      const options = { id, spec: nodeSpec(spec), reportsEveryChange };
      return new NodeRig(this, options, (it) => this.send(it));
    });
    this.pass(0);
  }

  send(message) {
    if (!this.loses(message)) this.clock.after(0, () => this.deliver(message));
  }

  deliver(message) {
    const is = (...tags) => tags.includes(message._tag);
    if (is("Offer", "Commit", "Release", "Abort")) this.nodes[message.node].host.hear(message);
    if (is("AskLease", "Surrender", "AskUsage", "NodeUsage")) this.ledger.hear(message);
    if (is("Admit", "Refuse", "Verdict", "Grant", "ClusterUsage")) {
      this.placers[message.placer].hear(message);
    }
    if (is("Report")) this.placers.forEach((it) => it.hear(message));
    if (is("Bind")) this.bind(message);
    if (is("Accept", "Reject")) {
      const { sandboxes, reason } = message;
      const nodes = sandboxes?.map((it) => it.node);
      const answer = { status: reason ?? "accepted", sandboxes, nodes, node: nodes?.[0] };
      Object.assign(this.requests.get(message.request), answer);
    }
  }

  bind({ placer, ticket, request, expectedVersion, sandboxes }) {
    const { key } = this.requests.get(request);
    if ((this.rows.get(key)?.version ?? 0) === expectedVersion) {
      this.rows.set(key, { version: expectedVersion + 1, sandboxes });
    }
    this.placers[placer].hear({ _tag: "Bound", ticket, ...this.rows.get(key) });
  }

  declareLost(node, epoch) {
    for (const it of [...this.placers, this.ledger]) it.hear({ _tag: "NodeLost", node, epoch });
  }

  pass(spanMs) {
    this.clock.pass(spanMs);
  }

  /** Takes one sandbox's fields, or a list for a group. The answer keeps its `status` current. */
  create(fields = {}, { placer = 0, key = Symbol(), ...rest } = {}) {
    const request = this.requests.size + 1;
    this.requests.set(request, { key, status: "waiting" });
    const specs = [fields].flat().map(sandbox);
    this.placers[placer].hear({ _tag: "Create", request, specs, ...rest });
    this.pass(0);
    return this.requests.get(request);
  }

  createMany(count, fields, options) {
    return times(count, () => this.create(fields, options));
  }

  /** Stops them, and waits until the placers have heard. */
  stop(...requests) {
    for (const { node, serial } of requests.flatMap((it) => it.sandboxes)) {
      this.nodes[node].ask(serial, "stop");
    }
    this.nextReport();
  }

  nextReport() {
    this.pass(this.core.settings.protocol.samplePeriod);
  }

  sent(tag) {
    return this.log.filter((it) => it._tag === tag);
  }

  /** How many sandboxes run on each node. */
  get counts() {
    return this.nodes.map((it) => it.uses.size);
  }
}

/** `nodes` is a count of default nodes, or each node's fields. Reports come every five seconds. */
export function cluster(nodes, policy = {}, { own, onFault, ...options } = {}) {
  const core = coreOf({ overcommit: { name: "none" }, ...policy }, own, onFault);
  const specs = typeof nodes === "number" ? times(nodes, () => ({})) : nodes;
  return new ClusterRig(core, specs, options);
}

export const statuses = (requests) => requests.map((it) => it.status);
export const accepted = (requests) => requests.filter((it) => it.status === "accepted");
