/** A program that runs in the router's namespace, and hands its parent the sockets made there. */
import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { gatewayPortInside, serviceAddress } from "../addresses.ts";

async function handOver(name: string, socket: Server | Socket): Promise<void> {
  await once(socket, "listening");
  await new Promise((resolve) => process.send?.(name, socket, {}, resolve));
}

await handOver("udp", createSocket("udp4").bind(53, serviceAddress));
await handOver("tcp", createServer().listen(53, serviceAddress));
await handOver("gateway", createServer().listen(gatewayPortInside, serviceAddress));
process.on("disconnect", () => process.exit(0));
