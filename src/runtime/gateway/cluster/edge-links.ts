/** This gateway's own links to edges: who is let in, and what each is told. */
import * as Schema from "effect/Schema";
import { gatewayCalls, type Hello, type PolicyNews, type Welcome } from "../../link/membership.ts";
import { Link, type LinkToEdge, type Transport } from "../../link/link.ts";
import type { ToGateway } from "../../link/messages.ts";
import type { SocketTransport } from "../../link/socket.ts";
import { hasCode, type Inform, messageOf, problem, type Warn } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { nowMs, within } from "../../time.ts";
import { asRemoved, checkSecret, type EdgeRow, isLost, type Roster } from "./roster.ts";
import type { Shipments } from "./shipments.ts";

const storeWaitMs = 3000;
const helloWaitMs = 10_000;
// A lease of quota is valid for at least 15 s, by the gateway's clock and then the node's.
const notableSkewMs = 5000;

interface Connection {
  readonly link: LinkToEdge;
  /** Null for the edge in this process. */
  readonly socket: SocketTransport | null;
  readonly epoch: number;
  readonly run: string;
  following?: PolicyNews["following"];
}

export interface EdgeLinkParts {
  readonly gatewayId: number;
  readonly roster: Roster;
  /** Brings the roster up to date without the store, as far as that goes. */
  readonly borrowRoster: () => Promise<void>;
  readonly shipments: () => Shipments;
  readonly restartWindowMs: number;
  readonly ordersFor: (row: EdgeRow) => Pick<Welcome, "shared" | "policy" | "gateways">;
  readonly warn: Warn;
  readonly inform?: Inform | undefined;
}

export interface EdgeListener {
  hear(notice: Exclude<ToGateway, PolicyNews>): void;
  noteUnreachable(node: number): void;
}

function drainOrderOf({ version, isDraining }: EdgeRow): Welcome["drain"] {
  return { _tag: "DrainOrder", revision: version, isDraining };
}

export class EdgeLinks {
  listener: EdgeListener = { hear: ignore, noteUnreachable: ignore };
  private readonly parts: EdgeLinkParts;
  /** By node. */
  private readonly connections = new Map<number, Connection>();
  /** Announced restarts, which the store may not have taken. By node. */
  private readonly excusedUntilMs = new Map<number, number>();

  constructor(parts: EdgeLinkParts) {
    this.parts = parts;
    parts.roster.listeners.add((row, before) => this.follow(row, before));
  }

  /** `socket` is `transport` again, unless the edge is in this process. */
  attach(transport: Transport, socket: SocketTransport | null): void {
    const link: LinkToEdge = new Link(transport, this.parts.warn);
    let node = -1;
    const isCurrent = (): boolean => this.connections.get(node)?.link === link;
    const hear = (notice: ToGateway): void => {
      if (notice._tag === "PolicyNews") {
        if (isCurrent()) this.connections.get(node)!.following = notice.following;
        return;
      }
      const from =
        "sandbox" in notice ? notice.sandbox : "report" in notice ? notice.report : notice;
      if (isCurrent() && (!("node" in from) || from.node === node)) this.listener.hear(notice);
    };
    link.serve(hear, {
      join: async (hello) => {
        if (!Schema.is(gatewayCalls.join.request)(hello))
          throw problem("invalid", "that is no hello");
        if (hello.linked.includes(this.parts.gatewayId)) return null;
        const row = await this.admit(hello, socket === null);
        if (socket?.isLively === false) return null;
        this.connections.get((node = row.node))?.socket?.close("it has dialled again");
        this.connections.set(node, { link, socket, epoch: row.epoch, run: hello.run });
        this.excusedUntilMs.delete(node);
        if (socket !== null) this.tellOf(node, "node-joined", `has joined, in epoch ${row.epoch}`);
        const place = { gateway: this.parts.gatewayId, node, epoch: row.epoch };
        return { ...place, drain: drainOrderOf(row), ...this.parts.ordersFor(row) };
      },
      announceRestart: async () => (isCurrent() ? this.excuse(node) : 0),
      resign: async () => {
        if (isCurrent()) await this.parts.roster.change(node, asRemoved);
      },
      beginShipment: ({ epoch }) => this.parts.shipments().begin(node, epoch),
      ship: (shipment) => this.parts.shipments().take(node, shipment),
      takeStock: (stock) => this.parts.shipments().takeStock(node, stock),
    });
    if (socket === null) return;
    const timer = setTimeout(() => isCurrent() || socket.close("it said no hello"), helloWaitMs);
    void socket.closed.then((cause) => {
      clearTimeout(timer);
      link.break(`lost the link to node ${node}: ${cause}`);
      if (!isCurrent()) return;
      this.connections.delete(node);
      this.listener.noteUnreachable(node);
      this.tellOf(node, "node-unlinked", `is no longer linked: ${cause}`);
    });
  }

  linkTo(node: number): LinkToEdge | undefined {
    return this.connections.get(node)?.link;
  }

  linkOrFail(node: number): LinkToEdge {
    const link = this.linkTo(node);
    if (link !== undefined) return link;
    throw problem("unavailable", `node ${node} is out of reach`);
  }

  /** As the edge itself last said. */
  policyOf(node: number): PolicyNews["following"] | undefined {
    return this.connections.get(node)?.following;
  }

  isOwn(node: number): boolean {
    return this.connections.get(node)?.socket === null;
  }

  isLively(node: number): boolean {
    const connection = this.connections.get(node);
    return connection !== undefined && (connection.socket?.isLively ?? true);
  }

  lively(): number[] {
    return [...this.connections.keys()].filter((node) => this.isLively(node));
  }

  /** The nodes that must not be declared lost, for all that this gateway knows. */
  vouchedFor(): number[] {
    const excused = [...this.excusedUntilMs].filter(([, untilMs]) => untilMs > nowMs());
    return [...this.lively(), ...excused.map(([node]) => node)];
  }

  /** Sends each edge its standing order of this kind again. */
  tellAll(order: "policy" | "gateways"): void {
    const { roster, ordersFor } = this.parts;
    for (const [node, { link }] of this.connections) {
      link.tell(ordersFor(roster.rows.get(node)!)[order]);
    }
  }

  private async admit(hello: Hello, isOwn: boolean): Promise<EdgeRow> {
    const { roster, warn } = this.parts;
    // Its journal may be older than the store, but both are in one folder.
    if (isOwn) return roster.join({ ...hello, hasServed: false });
    const known = roster.find(hello.identity);
    const twin = known && this.connections.get(known.node);
    if (twin !== undefined && twin.run !== hello.run && this.isLively(known!.node)) {
      const cause = `node ${known!.node} is linked already, by an edge with the same data folder or a copy of it`;
      throw problem("conflict", cause);
    }
    const skewMs = Math.abs(hello.atMs - nowMs());
    if (skewMs > notableSkewMs) {
      warn(
        `the clock of ${hello.name} is ${Math.round(skewMs / 1000)} s off; quotas may refuse it`,
        { event: "clock-skew", name: hello.name, skewMs: Math.round(skewMs) },
      );
    }
    const joined = await within(storeWaitMs, roster.join(hello)).catch((error: unknown) => {
      if (hasCode(error, "forbidden")) throw error;
      return messageOf(error);
    });
    if (typeof joined === "object") return joined;
    // Its sandboxes must stay usable. Only this gateway may lack the store, and have missed a loss.
    await this.parts.borrowRoster();
    const row = roster.find(hello.identity);
    // An edge that starts would remove the sandboxes of any epoch but the one that it is told.
    if (row === undefined || row.secretHash === null || isLost(row) || row.epoch < hello.epoch) {
      throw problem("unavailable", joined ?? "the store does not answer");
    }
    checkSecret(row, hello);
    return row;
  }

  private async excuse(node: number): Promise<number> {
    const { roster, restartWindowMs } = this.parts;
    const { joins } = roster.rows.get(node)!;
    this.excusedUntilMs.set(node, nowMs() + restartWindowMs);
    this.tellOf(node, "node-restarting", "is restarting, and its sandboxes run on");
    const awayUntilMs = Date.now() + restartWindowMs;
    const storing = roster
      .change(node, (row) => (row.joins === joins ? { ...row, awayUntilMs } : row))
      .then(() => this.excusedUntilMs.delete(node), ignore);
    await within(storeWaitMs, storing);
    return restartWindowMs;
  }

  private tellOf(node: number, event: string, news: string): void {
    const { name, epoch, dsecVersion: version } = this.parts.roster.rows.get(node)!;
    this.parts.inform?.(`node ${node} (${name}) ${news}`, { event, node, name, epoch, version });
  }

  private follow(row: EdgeRow, before: EdgeRow | undefined): void {
    if (row.joins !== before?.joins) this.excusedUntilMs.delete(row.node);
    const connection = this.connections.get(row.node);
    if (connection === undefined) return;
    // It dials again, and hears of its next epoch.
    if (connection.epoch in row.lostAtMs) connection.socket?.close("it was declared lost");
    else if (row.isDraining !== before?.isDraining) connection.link.tell(drainOrderOf(row));
  }
}
