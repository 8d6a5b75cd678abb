/** Links between gateways: to learn which edges the others reach, and to call those through them. */
import * as Schema from "effect/Schema";
import { dial } from "../../link/dial.ts";
import { type Line, Link } from "../../link/link.ts";
import type { SocketTransport } from "../../link/socket.ts";
import type { Trust } from "../../link/tls.ts";
import { messageOf, problem, type Warn } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { nowMs, within } from "../../time.ts";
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
  /** One of the topics that gateways `share`. */
  inquire: {
    request: Schema.Struct({ topic: Schema.String, request: Schema.Unknown }),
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
  private readonly topics = new Map<string, (request: never) => unknown>();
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

  /**
   * Answers the other gateways on a topic, and gives the way to ask them all. That gives the answers
   * by gateway, without those that fail or are late.
   */
  share<Request, Reply>(
    topic: string,
    answer: (request: Request) => Reply | Promise<Reply>,
  ): (request: Request, waitMs: number) => Promise<Map<number, Reply>> {
    this.topics.set(topic, answer);
    return async (request, waitMs) => {
      const replies = new Map<number, Reply>();
      const asking = [...this.peers].map(async ([id, { link }]) => {
        if (link === null || !this.isLinked(id)) return;
        replies.set(id, (await link.ask("inquire", { topic, request })) as Reply);
      });
      await within(waitMs, Promise.allSettled(asking));
      return new Map(replies);
    };
  }

  /** Answers a gateway that has dialled this one. */
  serve(transport: SocketTransport): void {
    const { links, warn } = this.parts;
    const link: PeerLink = new Link(transport, warn);
    link.serve(ignore, {
      reach: () => Promise.resolve({ linked: links.lively(), vouchedFor: links.vouchedFor() }),
      relay: async ({ node, name, request }) =>
        links.linkOrFail(node).ask(name as "inspect", request as never),
      inquire: async ({ topic, request }) => {
        const answer = this.topics.get(topic);
        if (answer === undefined) throw problem("unsupported", `no answer on the topic ${topic}`);
        return await answer(request as never);
      },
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
        warn(`cannot reach the gateway at ${url} (${messageOf(error)}); check its --advertise`, {
          event: "gateway-unreachable",
          url,
        });
      }
    }
    this.peers.delete(id);
  }
}
