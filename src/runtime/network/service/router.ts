/**
 * Makes the router's namespace. The service stays in the host's, where the upstream resolvers and
 * the gateway are, and listens in the router's. Both end together, which closes every sandbox.
 */
import { spawn } from "node:child_process";
import type { Socket } from "node:dgram";
import { once } from "node:events";
import type { Server } from "node:net";
import { fileURLToPath } from "node:url";
import { serviceAddress } from "../addresses.ts";
import { briefTracking } from "./links.ts";
import { Namespace, toolEnv } from "./namespace.ts";
import { baseRuleset } from "./ruleset.ts";

export interface Sockets {
  readonly udp: Socket;
  readonly tcp: Server;
  readonly gateway: Server;
}

export async function createRouter(): Promise<Namespace> {
  const router = await Namespace.create();
  await router.change({
    nft: baseRuleset,
    sysctls: {
      ...briefTracking,
      "ipv4/ip_forward": 1,
      // Otherwise one sandbox's refusals would use up another's.
      "ipv4/icmp_ratemask": 0,
      "ipv6/conf/default/disable_ipv6": 1,
    },
    ip: [
      "link set lo up",
      `address add ${serviceAddress}/32 dev lo`,
      // Without any route, a packet would be turned away before it is judged and noted.
      "route add default dev lo metric 1000",
    ],
  });
  return router;
}

export async function listenIn(router: Namespace): Promise<Sockets> {
  const [nsenter = "", ...args] = router.enter;
  const program = fileURLToPath(new URL("bind.js", import.meta.url));
  const child = spawn(nsenter, [...args, process.execPath, program], {
    env: toolEnv,
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const sockets = new Map<unknown, unknown>();
  child.on("message", (name, socket) => {
    if (sockets.set(name, socket).size === 3) child.disconnect();
  });
  await once(child, "exit");
  if (sockets.size < 3) throw new Error("cannot listen in the router's namespace");
  return Object.fromEntries(sockets) as Sockets;
}
