/** The checkers' own record of the cluster, kept from what the machines hear and order. */
import type { NodeSpec, Outcome, SandboxSpec } from "../../core/model.ts";
import type {
  Command,
  LedgerEvent,
  NodeEvent,
  PlacerEvent,
  RejectReason,
} from "../../core/protocol.ts";
import type { PolicySettings } from "../../core/settings.ts";

export type Event = NodeEvent | PlacerEvent | LedgerEvent;

/** One event of one machine. */
export interface Step {
  readonly kind: "node" | "placer" | "ledger";
  readonly id: number;
  readonly event: Event;
}

export class Totals {
  sandboxes = 0;
  cpuMilli = 0;
  memoryMiB = 0;
  diskMiB = 0;
  gpuMilli = 0;

  add(spec: SandboxSpec, sign: 1 | -1): void {
    this.sandboxes += sign;
    this.cpuMilli += sign * spec.cpuMilli;
    this.memoryMiB += sign * spec.memoryMiB;
    this.diskMiB += sign * spec.diskMiB;
    this.gpuMilli += sign * spec.gpuMilli;
  }
}

export interface Held {
  readonly serial: number;
  readonly spec: SandboxSpec;
  readonly node: NodeBook;
  readonly admittedAtMs: number;
  stage: "reserved" | "committed" | "started";
  isPaused: boolean;
  /** The place in a request that it was bound to. */
  member: { starts: number } | null;
}

export class NodeBook {
  readonly id: number;
  readonly spec: NodeSpec;
  readonly bootedAtMs: number;
  readonly held = new Map<number, Held>();
  readonly reserved = new Set<Held>();
  /** Of all that it holds; of those that have started; and of those, the ones not paused. */
  readonly all = new Totals();
  readonly started = new Totals();
  readonly awake = new Totals();
  epoch: number;

  constructor({ id, spec, epoch }: Pick<NodeBook, "id" | "spec" | "epoch">, nowMs: number) {
    this.id = id;
    this.spec = spec;
    this.epoch = epoch;
    this.bootedAtMs = nowMs;
  }
}

export interface Request {
  readonly id: number;
  readonly specs: readonly SandboxSpec[];
  readonly members: readonly { starts: number }[];
  /** Of its latest try: a client whose placer dies calls another. */
  readonly placer: number;
  readonly askedAtMs: number;
}

export interface Listener {
  started(sandbox: Held): void;
  ended(sandbox: Held, outcome: Outcome): void;
  rejected(specs: readonly SandboxSpec[], reason: RejectReason): void;
}

export class Books {
  readonly nodes: NodeBook[] = [];
  /** Not answered yet. */
  readonly requests = new Map<number, Request>();
  /** Started, and neither ended nor on a node that the store has given up. */
  readonly running = new Set<Held>();
  nowMs = 0;
  private readonly reservationTtlMs: number;
  private readonly listener: Listener;

  constructor(settings: PolicySettings, listener: Listener) {
    this.reservationTtlMs = settings.protocol.reservationTtl;
    this.listener = listener;
  }

  heard({ kind, id, event }: Step): void {
    if (kind === "node") return this.nodeHeard(this.nodes[id]!, event);
    if (event._tag === "Create") {
      const { request, specs } = event;
      const members = this.requests.get(request)?.members ?? specs.map(() => ({ starts: 0 }));
      this.requests.set(request, {
        id: request,
        specs,
        members,
        placer: id,
        askedAtMs: this.nowMs,
      });
    } else if (kind === "ledger" && event._tag === "NodeLost") {
      for (const it of this.nodes[event.node]?.held.values() ?? []) this.end(it, "lost");
    }
  }

  ordered({ kind, id, event }: Step, command: Command): void {
    if (kind === "node") return this.nodeOrdered(this.nodes[id]!, event, command);
    if (!("request" in command)) return;
    const request = this.requests.get(command.request);
    if (request === undefined) return;
    if (command._tag === "Bind") {
      for (const [at, { node, epoch, serial }] of command.sandboxes.entries()) {
        const held = this.nodes[node]?.held.get(serial);
        if (held && held.node.epoch === epoch) held.member = request.members[at] ?? null;
      }
      return;
    }
    this.requests.delete(request.id);
    if (command._tag === "Reject") this.listener.rejected(request.specs, command.reason);
  }

  private nodeHeard(node: NodeBook, event: Event): void {
    switch (event._tag) {
      case "Release":
      case "Abort":
        if (event.epoch === node.epoch) this.lapse(node.held.get(event.serial));
        return;
      case "Sample":
        for (const it of node.reserved) {
          if (it.admittedAtMs + this.reservationTtlMs <= this.nowMs) this.lapse(it);
        }
        return;
      case "Fence":
        node.epoch = event.epoch;
        return node.reserved.forEach((it) => this.lapse(it));
      case "Done":
        if (event.operation === "pause" && event.ok) setPaused(node.held.get(event.serial), true);
        return;
      default:
    }
  }

  private nodeOrdered(node: NodeBook, event: Event, command: Command): void {
    if (command._tag === "Admit" && event._tag === "Offer") {
      this.reserve(node, command.sandbox.serial, event.spec);
    } else if (command._tag === "Verdict" && event._tag === "Commit") {
      const held = node.held.get(event.serial);
      if (command.verdict !== "committed") this.lapse(held);
      else if (held && node.reserved.delete(held)) held.stage = "committed";
    } else if (command._tag === "Start") {
      const held = node.held.get(command.sandbox.serial);
      if (held?.stage === "committed") this.start(held);
    } else if (command._tag === "Operate" && command.operation === "resume") {
      setPaused(node.held.get(command.serial), false);
    } else if (command._tag === "Ended") {
      const held = node.held.get(command.sandbox.serial);
      if (held === undefined) return;
      this.end(held, command.outcome);
      forget(held);
    }
  }

  private reserve(node: NodeBook, serial: number, spec: SandboxSpec): void {
    const admission = { serial, spec, node, admittedAtMs: this.nowMs };
    const held: Held = { ...admission, stage: "reserved", isPaused: false, member: null };
    node.held.set(serial, held);
    node.reserved.add(held);
    node.all.add(spec, 1);
  }

  private lapse(held: Held | undefined): void {
    if (held?.stage === "reserved") forget(held);
  }

  private start(held: Held): void {
    held.stage = "started";
    held.node.started.add(held.spec, 1);
    held.node.awake.add(held.spec, 1);
    if (held.member !== null) held.member.starts++;
    this.running.add(held);
    this.listener.started(held);
  }

  private end(held: Held, outcome: Outcome): void {
    if (this.running.delete(held)) this.listener.ended(held, outcome);
  }
}

function setPaused(held: Held | undefined, isPaused: boolean): void {
  if (held?.stage !== "started" || held.isPaused === isPaused) return;
  held.isPaused = isPaused;
  held.node.awake.add(held.spec, isPaused ? -1 : 1);
}

function forget(held: Held): void {
  const { node, spec } = held;
  setPaused(held, true);
  if (held.stage === "started") node.started.add(spec, -1);
  node.all.add(spec, -1);
  node.reserved.delete(held);
  node.held.delete(held.serial);
}

export function nameOf({ serial, node }: Held): string {
  return `sandbox ${serial} on node ${node.id}`;
}
