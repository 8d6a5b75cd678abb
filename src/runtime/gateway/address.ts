/** Where a gateway can be reached, given where it listens. */
import { isIPv6 } from "node:net";
import { networkInterfaces } from "node:os";
import type { Address } from "../listen.ts";

function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}

export function urlOf({ host, port }: Address, isSecure: boolean): string {
  return `${isSecure ? "https" : "http"}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

export function fromThisMachine({ host, port }: Address): Address {
  return { host: isWildcard(host) ? "127.0.0.1" : host, port };
}

/** A guess, which `--advertise` overrides. */
export function fromOtherMachines({ host, port }: Address): Address {
  const outer = Object.values(networkInterfaces())
    .flatMap((all) => all ?? [])
    .find(({ internal, family }) => !internal && family === "IPv4");
  return { host: isWildcard(host) ? (outer?.address ?? "127.0.0.1") : host, port };
}
