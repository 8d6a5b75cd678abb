/** Feeds the placer, and carries out its orders. It decides nothing. */
import type { SandboxId, SandboxSpec } from "../../core/model.ts";
import type * as Protocol from "../../core/protocol.ts";
import { LiveMachine } from "../drive.ts";
import type { PolicyNews } from "../link/membership.ts";
import type { Setup, ToGateway } from "../link/messages.ts";
import type { KeptMachine, LiveCore } from "../live-core.ts";
import { hasCode, messageOf, type Warn } from "../problem.ts";
import { type Deferred, deferred } from "../promises.ts";
import { nowMs } from "../time.ts";
import type { Binding, Bindings, CreateKey } from "./bindings.ts";
import type { Cluster } from "./cluster/cluster.ts";
import type { EdgeListener } from "./cluster/edge-links.ts";
import { type EdgeRow, isLost } from "./cluster/roster.ts";
import { type WaitParts, Waits } from "./explain/waits.ts";
import type { IsWanted } from "./joint.ts";

// A lease of quota is waited for in the queue too.
const leastQueueMs = 250;

export interface Order {
  readonly key: CreateKey;
  readonly spec: SandboxSpec;
  readonly setup: Setup;
  readonly count: number;
  readonly queueMs?: number | undefined;
}

export type Placed = readonly SandboxId[] | Protocol.RejectReason;

export interface Waiting {
  readonly order: Order;
  readonly sinceMs: number;
  readonly isWanted: IsWanted;
  /** When its `queueMs` is over. */
  readonly untilMs: number;
  readonly answer: Deferred<Placed>;
}

export interface PlacingParts {
  readonly placer: KeptMachine<Protocol.PlacerEvent, Protocol.PlacerCommand>;
  readonly live: LiveCore;
  readonly keepWait: WaitParts["keep"];
  readonly cluster: Cluster;
  readonly bindings: Bindings;
  readonly warn: Warn;
}

export class Placing implements EdgeListener {
  /** As last reported, by node: to explain a rejection, and never to decide one. */
  readonly reports = new Map<number, Protocol.Report>();
  readonly waits: Waits;
  private readonly parts: PlacingParts;
  private readonly placer: LiveMachine<Protocol.PlacerEvent, Protocol.PlacerCommand>;
  private readonly waiting = new Map<number, Waiting>();
  /** The placer hands each spec back in its offers. */
  private readonly setups = new WeakMap<SandboxSpec, Setup>();
  private lastRequest = 0;

  /** Before the roster is first read. */
  constructor(parts: PlacingParts) {
    const { ledger, links, roster } = parts.cluster;
    this.parts = parts;
    this.placer = new LiveMachine(parts.placer, { _tag: "Tick" }, (it) => this.carryOut(it));
    this.waits = new Waits({
      ...{ gatewayId: parts.cluster.id, placer: parts.placer, waiting: this.waiting },
      ...{ ledger: () => ledger.bare, keep: parts.keepWait },
      policyVersion: () => parts.live.policy.version ?? null,
    });
    // New rules may have moved its timers.
    parts.live.listeners.add(() => this.placer.send({ _tag: "Tick" }));
    ledger.deliver = (command) => this.placer.send(command);
    links.listener = this;
    roster.listeners.add((row, before) => this.noteEpoch(row, before));
  }

  /** `bound` is the key's row, for a create that is sent again. */
  place(order: Order, bound: Binding | undefined, isWanted: IsWanted): Promise<Placed> {
    const request = ++this.lastRequest;
    const answer = deferred<Placed>();
    const { spec, setup, count } = order;
    const untilMs = nowMs() + Math.max(leastQueueMs, order.queueMs ?? Infinity);
    this.waiting.set(request, { order, sinceMs: nowMs(), isWanted, untilMs, answer });
    this.setups.set(spec, setup);
    const specs = [spec, ...new Array<SandboxSpec>(count - 1).fill(spec)] as const;
    this.placer.send({ _tag: "Create", request, specs, bound });
    return answer.promise;
  }

  listWaiting(): Iterable<Pick<Waiting, "order" | "sinceMs">> {
    return this.waiting.values();
  }

  /** A gateway that edges pass over gives up all, so that their clients turn to another. */
  cancelUnwanted(): void {
    const { isPassedOver } = this.parts.cluster;
    for (const [request, { isWanted, untilMs }] of this.waiting) {
      if (isPassedOver || !isWanted() || nowMs() >= untilMs) {
        this.placer.send({ _tag: "Cancel", request });
      }
    }
  }

  stop(): void {
    this.placer.stop();
  }

  hear(notice: Exclude<ToGateway, PolicyNews>): void {
    if (notice._tag === "NodeUsage") return this.parts.cluster.ledger.send(notice);
    if (notice._tag === "Report") this.reports.set(notice.node, notice);
    this.placer.send(notice);
  }

  noteUnreachable(node: number): void {
    this.placer.send({ _tag: "Unreachable", node });
  }

  private noteEpoch(row: EdgeRow, before: EdgeRow | undefined): void {
    const { node, epoch } = row;
    if (epoch === before?.epoch && isLost(row) === isLost(before)) return;
    this.parts.cluster.ledger.send({ _tag: isLost(row) ? "NodeLost" : "NodeJoined", node, epoch });
    const ended = isLost(row) ? epoch : epoch - 1;
    if (ended === 0) return;
    this.reports.delete(node);
    this.placer.send({ _tag: "NodeLost", node, epoch: ended });
  }

  private carryOut(command: Protocol.PlacerCommand): void {
    const { links, ledger } = this.parts.cluster;
    switch (command._tag) {
      case "Offer": {
        const setup = this.setups.get(command.spec)!;
        return links.linkTo(command.node)?.tell({ _tag: "Proposal", offer: command, setup });
      }
      case "Commit":
      case "Release":
      case "Abort":
        return links.linkTo(command.node)?.tell(command);
      case "Bind":
        return this.bind(command);
      case "Accept":
        return this.answer(command.request, command.sandboxes);
      case "Reject":
        return this.answer(command.request, command.reason);
      case "AskLease":
      case "Surrender":
      case "AskUsage":
        return ledger.send(command);
    }
  }

  private answer(request: number, placed: Placed): void {
    const waiting = this.waiting.get(request);
    if (waiting === undefined) return;
    this.waiting.delete(request);
    this.waits.settle(request, waiting, placed);
    waiting.answer.resolve(placed);
  }

  /** The placer sends it again if no answer comes. */
  private bind({ request, ticket, expectedVersion, sandboxes }: Protocol.Bind): void {
    const { key } = this.waiting.get(request)!.order;
    this.parts.bindings.bind(key, expectedVersion, sandboxes).then(
      (row) => this.placer.send({ _tag: "Bound", ticket, ...row }),
      (error) => {
        if (hasCode(error, "unavailable")) return;
        this.parts.warn(`cannot write to the store: ${messageOf(error)}`);
      },
    );
  }
}
