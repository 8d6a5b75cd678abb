/** Feeds the placer and the quota ledger, and carries out their orders. It decides nothing. */
import type { LedgerMachine, PlacerMachine } from "../../core/core.ts";
import type { SandboxId, SandboxSpec } from "../../core/model.ts";
import type * as Protocol from "../../core/protocol.ts";
import { LiveMachine } from "../drive.ts";
import type { LinkToEdge } from "../link/link.ts";
import type { Setup, ToGateway } from "../link/messages.ts";
import { messageOf, type Warn } from "../problem.ts";
import { type Deferred, deferred } from "../promises.ts";
import type { Binding, Bindings, CreateKey } from "./bindings.ts";
import type { Edges } from "./edges.ts";
import type { IsWanted } from "./joint.ts";

export interface Order {
  readonly key: CreateKey;
  readonly spec: SandboxSpec;
  readonly setup: Setup;
  readonly count: number;
}

export type Placed = readonly SandboxId[] | Protocol.RejectReason;

interface Waiting {
  readonly order: Order;
  readonly isWanted: IsWanted;
  readonly answer: Deferred<Placed>;
}

export interface PlacingParts {
  readonly placer: PlacerMachine;
  readonly ledger: LedgerMachine;
  readonly edges: Edges;
  readonly bindings: Bindings;
  readonly warn: Warn;
}

export class Placing {
  /** As last reported, by node: to explain a rejection, and never to decide one. */
  readonly reports = new Map<number, Protocol.Report>();
  private readonly parts: PlacingParts;
  private readonly placer: LiveMachine<Protocol.PlacerEvent, Protocol.PlacerCommand>;
  private readonly ledger: LiveMachine<Protocol.LedgerEvent, Protocol.LedgerCommand>;
  private readonly waiting = new Map<number, Waiting>();
  /** The placer hands each spec back in its offers. */
  private readonly setups = new WeakMap<SandboxSpec, Setup>();
  private lastRequest = 0;

  constructor(parts: PlacingParts) {
    this.parts = parts;
    this.placer = new LiveMachine(parts.placer, { _tag: "Tick" }, (it) => this.carryOut(it));
    this.ledger = new LiveMachine(parts.ledger, null, (it) => this.placer.send(it));
  }

  attach(link: LinkToEdge): void {
    link.serve((notice) => this.hear(notice), {
      join: async ({ name }) => {
        const { node, epoch } = await this.parts.edges.join(name, link);
        this.ledger.send({ _tag: "NodeJoined", node, epoch });
        return { node, epoch };
      },
    });
  }

  /** `bound` is the key's row, for a create that is sent again. */
  place(order: Order, bound: Binding | undefined, isWanted: IsWanted): Promise<Placed> {
    const request = ++this.lastRequest;
    const answer = deferred<Placed>();
    const { spec, setup, count } = order;
    this.waiting.set(request, { order, isWanted, answer });
    this.setups.set(spec, setup);
    const specs = [spec, ...new Array<SandboxSpec>(count - 1).fill(spec)] as const;
    this.placer.send({ _tag: "Create", request, specs, bound });
    return answer.promise;
  }

  cancelUnwanted(): void {
    for (const [request, { isWanted }] of this.waiting) {
      if (!isWanted()) this.placer.send({ _tag: "Cancel", request });
    }
  }

  stop(): void {
    this.placer.stop();
    this.ledger.stop();
  }

  private hear(notice: ToGateway): void {
    if (notice._tag === "NodeUsage") return this.ledger.send(notice);
    if (notice._tag === "Report") this.reports.set(notice.node, notice);
    this.placer.send(notice);
  }

  private carryOut(command: Protocol.PlacerCommand): void {
    const { links } = this.parts.edges;
    switch (command._tag) {
      case "Offer": {
        const setup = this.setups.get(command.spec)!;
        return links.get(command.node)?.tell({ _tag: "Proposal", offer: command, setup });
      }
      case "Commit":
      case "Release":
      case "Abort":
        return links.get(command.node)?.tell(command);
      case "Bind":
        return this.bind(command);
      case "Accept":
      case "Reject":
        this.waiting
          .get(command.request)
          ?.answer.resolve("reason" in command ? command.reason : command.sandboxes);
        return void this.waiting.delete(command.request);
      case "AskLease":
      case "Surrender":
      case "AskUsage":
        return this.ledger.send(command);
      case "DeclareLost":
        // An edge in this process cannot be lost: if it was silent, the whole daemon stood still.
        return;
    }
  }

  /** The placer sends it again if no answer comes. */
  private bind({ request, ticket, expectedVersion, sandboxes }: Protocol.Bind): void {
    const { key } = this.waiting.get(request)!.order;
    this.parts.bindings.bind(key, expectedVersion, sandboxes).then(
      (row) => this.placer.send({ _tag: "Bound", ticket, ...row }),
      (error) => this.parts.warn(`cannot write to the store: ${messageOf(error)}`),
    );
  }
}
