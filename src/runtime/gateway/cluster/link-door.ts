/** Lets edges and other gateways in, by their secrets. */
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { WebSocketServer } from "ws";
import { linkPath } from "../../link/dial.ts";
import { linkVersion } from "../../link/messages.ts";
import { socketOptions, SocketTransport } from "../../link/socket.ts";
import { problem } from "../../problem.ts";
import { hashOf } from "../keys.ts";
import type { Cluster } from "./cluster.ts";

export class LinkDoor {
  private readonly cluster: Cluster;
  private readonly server = new WebSocketServer({
    ...socketOptions,
    noServer: true,
    clientTracking: false,
  });

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  async accept(request: IncomingMessage, stream: Socket, early: Buffer): Promise<void> {
    const { links, peers, joinTokens } = this.cluster;
    const secret = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1] ?? "";
    const isEdge = request.url === linkPath("edge");
    if (!isEdge && request.url !== linkPath("gateway")) {
      const cause = `this gateway speaks link version ${linkVersion}; upgrade gateways before edges`;
      throw problem("unsupported", cause);
    }
    if (isEdge && !(await joinTokens.isValid(secret))) {
      throw problem("unauthorized", "the join token is wrong, or was revoked");
    }
    if (!isEdge && !this.isGateway(secret)) {
      throw problem("unauthorized", "no gateway with this secret is known here yet");
    }
    this.server.handleUpgrade(request, stream, early, (socket) => {
      const transport = new SocketTransport(socket, stream);
      if (isEdge) links.attach(transport, transport);
      else peers.serve(transport);
    });
  }

  private isGateway(secret: string): boolean {
    const hash = hashOf(secret);
    return [...this.cluster.gateways.others.values()].some((it) => it.secretHash === hash);
  }
}
