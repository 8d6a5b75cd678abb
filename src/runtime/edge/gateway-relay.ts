/** A port on loopback that leads to any gateway, for sandboxes that are allowed to reach one. */
import { once } from "node:events";
import { type AddressInfo, connect, createServer, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { hostOf } from "../link/dial.ts";
import type { Trust } from "../link/tls.ts";

export interface GatewayRelay {
  readonly address: { readonly host: string; readonly port: number };
  close(): void;
}

function connectTo(url: string, trust: Trust): Socket {
  const { protocol, port } = new URL(url);
  const host = hostOf(url);
  if (protocol === "http:") return connect({ host, port: Number(port || 80), noDelay: true });
  const servername = isIP(host) === 0 ? host : undefined;
  return connectTls({ host, port: Number(port || 443), servername, ...trust }).setNoDelay();
}

/** A connection that breaks is left to the client, which makes another. */
export async function openGatewayRelay(
  urls: () => readonly string[],
  trust: Trust,
): Promise<GatewayRelay> {
  const sockets = new Set<Socket>();
  let turn = 0;
  const server = createServer({ noDelay: true }, (near) => {
    const known = urls();
    const far = connectTo(known[turn++ % known.length]!, trust);
    for (const [one, other] of [[near, far] as const, [far, near] as const]) {
      sockets.add(one.once("close", () => sockets.delete(one)));
      one.on("error", () => other.destroy()).pipe(other);
    }
  });
  const host = "127.0.0.1";
  await once(server.listen({ host, port: 0, backlog: 4096 }), "listening");
  return {
    address: { host, port: (server.address() as AddressInfo).port },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
