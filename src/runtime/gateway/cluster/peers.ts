/** Links between gateways: to learn which edges the others reach, and to call those through them. */
import * as Schema from "effect/Schema";
import { dial } from "../../link/dial.ts";
import { type Line, Link } from "../../link/link.ts";
import type { SocketTransport } from "../../link/socket.ts";
import type { Trust } from "../../link/tls.ts";
import { messageOf, type Warn } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { nowMs } from "../../time.ts";
import type { EdgeLinks } from "./edge-links.ts";
import type { GatewayRows } from "./gateway-rows.ts";

const Nodes = Schema.Array(Schema.Number);

export const peerCalls = {
  reach: { request: Schema.Void, reply: Schema.Struct({ linked: Nodes, vouchedFor: Nodes }) },
  /** One of `edgeCalls`. */
  relay: {
    request: Schema.Struct({ node: Schema.Number, name: Schema.String, request: Schema.Unknown }),
    reply: Schema.Unknown,
  },
};

type PeerLink = Link<never, never, typeof peerCalls, typeof peerCalls>;

interface Peer {
  transport: SocketTransport | null;
  link: PeerLink | null;
  reach: typeof peerCalls.reach.reply.Type;
  heardAtMs: number;
}

export interface PeerParts {
  readonly gateways: GatewayRows;
  readonly links: EdgeLinks;
  readonly trust: Trust;
  readonly warn: Warn;
}

export class Peers {
  private readonly parts: PeerParts;
  /** By id, from the start of a dial to the end of its link. */
  private readonly peers = new Map<number, Peer>();
  private readonly failedDials = new Map<number, number>();
  private isStopped = false;

  constructor(parts: PeerParts) {
    this.parts = parts;
  }

  /** Call it at each beat. It needs no store. */
  keepUp(): void {
    const { others } = this.parts.gateways;
    for (const id of this.failedDials.keys()) if (!others.has(id)) this.failedDials.delete(id);
    for (const { id, url } of others.values()) if (!this.peers.has(id)) void this.link(id, url);
    for (const peer of this.peers.values()) {
      peer.link
        ?.ask("reach", undefined)
        .then((reach) => Object.assign(peer, { reach, heardAtMs: nowMs() }), ignore);
    }
  }

  isLinked(id: number): boolean {
    return this.peers.get(id)?.transport?.isLively === true;
  }

  /** Each list of nodes, with when it came. */
  vouchers(): { readonly nodes: readonly number[]; readonly atMs: number }[] {
    return [...this.peers.values()].map((it) => ({
      nodes: it.reach.vouchedFor,
      atMs: it.heardAtMs,
    }));
  }

  lineTo(node: number): Line | undefined {
    const { link } =
      [...this.peers.values()].find(
        ({ transport, reach }) => transport?.isLively && reach.linked.includes(node),
      ) ?? {};
    if (!link) return undefined;
    return { ask: (name, request) => link.ask("relay", { node, name, request }) as Promise<never> };
  }

  /** Answers a gateway that has dialled this one. */
  serve(transport: SocketTransport): void {
    const { links, warn } = this.parts;
    const link: PeerLink = new Link(transport, warn);
    link.serve(ignore, {
      reach: () => Promise.resolve({ linked: links.lively(), vouchedFor: links.vouchedFor() }),
      relay: async ({ node, name, request }) =>
        links.linkOrFail(node).ask(name as "inspect", request as never),
    });
  }

  stop(): void {
    this.isStopped = true;
    for (const { transport } of this.peers.values()) transport?.close("this gateway is stopping");
  }

  private async link(id: number, url: string): Promise<void> {
    const { gateways, trust, warn } = this.parts;
    const reach = { linked: [], vouchedFor: [] };
    const peer: Peer = { transport: null, link: null, reach, heardAtMs: 0 };
    this.peers.set(id, peer);
    try {
      peer.transport = await dial(url, { role: "gateway", secret: gateways.secret, trust });
      if (this.isStopped) this.stop();
      this.failedDials.delete(id);
      const link = (peer.link = new Link(peer.transport, warn));
      link.break(`lost the gateway at ${url}: ${await peer.transport.closed}`);
    } catch (error) {
      // One that has died stops beating before this many have failed.
      const failures = (this.failedDials.get(id) ?? 0) + 1;
      this.failedDials.set(id, failures);
      if (failures === 15 && gateways.isAlive(id)) {
        warn(`cannot reach the gateway at ${url} (${messageOf(error)}); check its --advertise`);
      }
    }
    this.peers.delete(id);
  }
}
