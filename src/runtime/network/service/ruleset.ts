/**
 * The router's table, as text for nft. Every packet of a connection, in both directions, is judged
 * by who opened it and to where, so a change of rules needs no sweep of connections.
 */
import { createHash } from "node:crypto";
import { isIPv4 } from "node:net";
import { gatewayPortInside, serviceAddress } from "../addresses.ts";
import { type Block, formatBlock, guarded, isWithin, outermost } from "../blocks.ts";
import type { Entry, Ports } from "../entries.ts";
import { type Grant, isVouched, type Policy } from "../policy.ts";
import type { ServiceSettings } from "../protocol.ts";

export const table = "inet dsec";
export const uplinkName = "uplink";
/** On a packet whose rule names its very address, which may thus be the host's. */
export const namedMark = 1;

const opener = "ct original ip saddr";
const destination = "ct original ip daddr";
/** The opener, the destination, the protocol, and a range of ports as one number. */
const grantType = "type ipv4_addr . ipv4_addr . inet_proto . mark";
const meter = "type ipv4_addr; size 262144; flags dynamic";
/** Of a protocol without ports, the last is whatever lies where a port would. */
const attempt = "ip saddr . ip daddr . meta l4proto . th dport";
const noteQuota = "update @noting { ip saddr limit rate 10/second burst 64 packets }";

export function fillSet(name: string, blocks: readonly Block[]): string {
  const elements = outermost(blocks).map(formatBlock).join(", ");
  const add = elements === "" ? "" : `add element ${table} ${name} { ${elements} }\n`;
  return `flush set ${table} ${name}\n${add}`;
}

export const baseRuleset = `table ${table} {
  set plugged { type ifname . ipv4_addr; }
  map policies { type ipv4_addr : verdict; }
  set peers { ${grantType}; }
  set vouched { ${grantType}; }
  set learnt { ${grantType}; }
  set host { type ipv4_addr; flags interval; }
  set forbidden { type ipv4_addr; flags interval; }
  set guarded { type ipv4_addr; flags interval; }
  set denied { type ipv4_addr . ipv4_addr . inet_proto . inet_service; size 65536; flags dynamic; }
  set connections { ${meter}; }
  set queries { ${meter}; }
  set connecting { ${meter}, timeout; timeout 1m; }
  set asking { ${meter}, timeout; timeout 1m; }
  set noting { ${meter}, timeout; timeout 1m; }

  chain refuse {
    meta l4proto tcp reject with tcp reset
    reject
  }
  chain deny {
    ct state != new goto refuse
    ${attempt} != @denied ${noteQuota} add @denied { ${attempt} }
    goto refuse
  }
  chain count {
  }
  chain bar {
  }
  chain pass {
    meta mark set 0 ct state new jump count
    accept
  }
  chain passNamed {
    meta mark set ${namedMark} ct state new jump count
    accept
  }
  chain judge {
    ct state related drop
    ct state invalid,untracked goto refuse
    ${opener} vmap @policies
    goto refuse
  }

  # Before fragments are joined, so that none can be slipped into a neighbour's packet.
  # A longer header has options, such as a route of the sender's choice.
  chain admit {
    type filter hook prerouting priority -450; policy drop;
    meta nfproto ipv4 iifname "${uplinkName}" accept
    iifname . ip saddr @plugged ip hdrlength 5 accept
  }
  chain resolve {
    type nat hook prerouting priority dstnat;
    iifname != "${uplinkName}" meta l4proto { tcp, udp } th dport 53 dnat ip to ${serviceAddress}
  }
  chain translate {
    type nat hook postrouting priority srcnat;
  }
  chain query {
    meta l4proto tcp ct state established accept
    update @asking { ip saddr limit rate over 200/second burst 400 packets } goto refuse
    ct state new add @queries { ip saddr ct count over 4096 } goto refuse
    accept
  }
  chain input {
    type filter hook input priority filter; policy drop;
    iifname "${uplinkName}" drop
    ip daddr ${serviceAddress} meta l4proto { tcp, udp } th dport 53 goto query
    goto judge
  }
  chain forward {
    type filter hook forward priority filter; policy drop;
    iifname "${uplinkName}" ct state related accept
    iifname "${uplinkName}" ct state != established drop
    iifname "${uplinkName}" ct direction original drop
    goto judge
  }
}
${fillSet("guarded", guarded)}`;

type Tuning = Pick<ServiceSettings, "forbidden" | "maxConnections" | "connectionsPerSecond"> & {
  readonly gateway: ServiceSettings["gateway"] | null;
};

export function rateOf({ connectionsPerSecond }: Pick<Tuning, "connectionsPerSecond">): string {
  return `${connectionsPerSecond}/second burst ${10 * connectionsPerSecond} packets`;
}

function fillChain(name: string, rules: readonly string[]): string {
  const adds = rules.map((it) => `add rule ${table} ${name} ${it}\n`);
  return `add chain ${table} ${name}\nflush chain ${table} ${name}\n${adds.join("")}`;
}

/** The part that follows the operator's settings. */
export function tunedRuleset(tuning: Tuning): string {
  const { gateway } = tuning;
  // The gateway is reached through its service or not at all.
  const gatewayPlaces = ["@host", ...(gateway && isIPv4(gateway.host) ? [gateway.host] : [])];
  const gatewayBars = gatewayPlaces.map(
    (it) =>
      `${destination} ${it} meta l4proto tcp ct original proto-dst ${gateway?.port} goto deny`,
  );
  return [
    fillSet("forbidden", tuning.forbidden),
    fillChain("bar", [`${destination} @forbidden goto deny`, ...(gateway ? gatewayBars : [])]),
    // An element keeps the limit that it was made with.
    `flush set ${table} connections\nflush set ${table} connecting\n`,
    fillChain("count", [
      `update @connecting { ip saddr limit rate over ${rateOf(tuning)} } goto refuse`,
      `add @connections { ip saddr ct count over ${tuning.maxConnections} } goto refuse`,
    ]),
  ].join("");
}

export type GrantSet = "peers" | "vouched" | "learnt";

function setOf(grant: Grant): GrantSet {
  if (grant.kind === "sandbox") return "peers";
  return isVouched(grant) ? "vouched" : "learnt";
}

function markOf({ from, to }: Ports): number {
  return from * 65_536 + to;
}

/** What opens `address` to the sandbox at `source`, as `add element` takes it. */
export function grantElement(source: string, address: string, grant: Grant): string {
  return `${setOf(grant)} { ${source} . ${address} . ${grant.protocol} . ${markOf(grant)} }`;
}

function portsMatch({ protocol, from, to }: Ports): string {
  return `meta l4proto ${protocol} ct original proto-dst ${from === to ? from : `${from}-${to}`}`;
}

export interface Chain {
  /** The same for the same rules, so that the sandboxes of a job share one chain. */
  readonly name: string;
  readonly definition: string;
}

export function chainOf({ gateway, open, closed }: Policy): Chain {
  const byBlock = (
    entries: readonly Entry[],
    fits: (it: Block) => boolean,
    verdict: string,
  ): string[] =>
    entries.flatMap((it) =>
      it.kind === "block" && fits(it.block)
        ? [`${destination} ${formatBlock(it.block)} ${portsMatch(it)} goto ${verdict}`]
        : [],
    );
  const key = `${opener} . ${destination} . meta l4proto . meta mark`;
  const bySet = (set: GrantSet, verdict: string): string[] =>
    open
      .filter((it) => it.kind !== "block" && setOf(it) === set)
      .map((it) => `${portsMatch(it)} meta mark set ${markOf(it)} ${key} @${set} goto ${verdict}`);
  const gatewayPorts = { protocol: "tcp", from: gatewayPortInside, to: gatewayPortInside } as const;
  const rules = new Set([
    ...(gateway ? [`${destination} ${serviceAddress} ${portsMatch(gatewayPorts)} goto pass`] : []),
    ...bySet("peers", "pass"),
    "jump bar",
    ...byBlock(closed, () => true, "deny"),
    ...byBlock(open, (it) => it.prefix === 32, "passNamed"),
    ...bySet("vouched", "passNamed"),
    `${destination} @host goto deny`,
    ...byBlock(open, (it) => it.prefix < 32 && isWithin(guarded, it), "pass"),
    `${destination} @guarded goto deny`,
    ...byBlock(open, (it) => it.prefix < 32 && !isWithin(guarded, it), "pass"),
    ...bySet("learnt", "pass"),
    "goto deny",
  ]);
  const digest = createHash("sha256").update([...rules].join("\n"));
  const name = `policy${digest.digest("hex").slice(0, 24)}`;
  return { name, definition: fillChain(name, [...rules]) };
}
