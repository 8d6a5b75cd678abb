/** The veth between the router and one sandbox, and what the sandbox's namespace needs. */
import { ignore } from "../../promises.ts";
import { guestLink, serviceAddress } from "../addresses.ts";
import { numberOf } from "../blocks.ts";
import type { ServiceSettings } from "../protocol.ts";
import { type Changes, type Namespace, unlessNoDevice } from "./namespace.ts";
import { rateOf } from "./ruleset.ts";

export interface Plug {
  readonly id: string;
  readonly address: string;
  readonly namespace: Namespace;
  readonly tap: string | null;
}

/** All links are alike. Their neighbours are permanent, as the kernel keeps only 1,024 others. */
const macs = { router: "06:00:c6:12:00:01", sandbox: "06:00:c6:12:00:02" };

export function linkName(address: string): string {
  return `s${numberOf(address).toString(16)}`;
}

function innerName({ tap }: Plug): string {
  return tap === null ? "eth0" : "outer";
}

const guestTable = "inet dsec";
const withoutGuestTable = `add table ${guestTable}\ndelete table ${guestTable}\n`;

/** A guest may send any frame. Only IPv4 from its own address gets out, as the sandbox's. */
function guestSide({ address }: Plug, tap: string, settings: ServiceSettings): Changes {
  // Refusals and queries are tracked here too, so these are well above the router's limits.
  const rate = rateOf({ connectionsPerSecond: 2 * settings.connectionsPerSecond + 200 });
  const nft = `${withoutGuestTable}table ${guestTable} {
    chain admit {
      type filter hook prerouting priority -450; policy drop;
      iifname "${tap}" ip saddr ${guestLink.address} accept
      iifname != "${tap}" accept
    }
    chain input { type filter hook input priority filter; iifname != "lo" drop; }
    chain forward {
      type filter hook forward priority filter; policy drop;
      ct state invalid drop
      iifname "${tap}" ct state new limit rate over ${rate} drop
      iifname "${tap}" oifname "outer" accept
      iifname "outer" oifname "${tap}" accept
    }
    chain inward {
      type nat hook prerouting priority dstnat;
      iifname "outer" dnat ip to ${guestLink.address}
    }
    chain outward {
      type nat hook postrouting priority srcnat;
      oifname "outer" snat ip to ${address}
    }
  }`;
  return {
    nft,
    sysctls: { ...briefTracking, "ipv4/ip_forward": 1, [`ipv6/conf/${tap}/disable_ipv6`]: 1 },
    ip: [
      `link set ${tap} address ${guestLink.routerMac} up`,
      `address replace ${guestLink.router}/${guestLink.prefix} dev ${tap}`,
      `neighbour replace ${guestLink.address} lladdr ${guestLink.mac} dev ${tap} nud permanent`,
    ],
  };
}

/** All namespaces share one table of connections, so those that are over should leave it soon. */
export const briefTracking = {
  "netfilter/nf_conntrack_tcp_timeout_time_wait": 10,
  "netfilter/nf_conntrack_tcp_timeout_syn_sent": 30,
  // The least that RFC 5382 allows. A VM that is removed closes nothing.
  "netfilter/nf_conntrack_tcp_timeout_established": 7440,
  "netfilter/nf_conntrack_udp_timeout": 15,
  "netfilter/nf_conntrack_tcp_loose": 0,
  "netfilter/nf_conntrack_generic_timeout": 30,
};

export async function configureInside(plug: Plug, settings: ServiceSettings): Promise<void> {
  const inner = innerName(plug);
  const side = plug.tap === null ? {} : guestSide(plug, plug.tap, settings);
  await plug.namespace.change({
    ...side,
    sysctls: { ...side.sysctls, [`ipv6/conf/${inner}/disable_ipv6`]: 1 },
    ip: [
      // Shows a later service whose namespace this is.
      `link set lo alias ${plug.id}`,
      `address replace ${plug.address}/32 dev ${inner}`,
      `link set ${inner} up`,
      `neighbour replace ${serviceAddress} lladdr ${macs.router} dev ${inner} nud permanent`,
      `route replace default via ${serviceAddress} dev ${inner} onlink`,
      ...(side.ip ?? []),
    ],
  });
}

export async function addLink(router: Namespace, plug: Plug): Promise<void> {
  const name = linkName(plug.address);
  // One queue, where the default is one for each of the machine's CPUs.
  const end = (mac: string): string => `address ${mac} numtxqueues 1 numrxqueues 1`;
  const peer = `name ${innerName(plug)} ${end(macs.sandbox)} netns ${plug.namespace.path}`;
  await router.run(
    ["ip", "-batch", "-"],
    [
      `link add ${name} ${end(macs.router)} type veth peer ${peer}`,
      `link set ${name} up`,
      `neighbour add ${plug.address} lladdr ${macs.sandbox} dev ${name} nud permanent`,
      `route add ${plug.address}/32 dev ${name}\n`,
    ].join("\n"),
  );
}

export async function removeLink(router: Namespace, plug: Plug): Promise<void> {
  await router.run(["ip", "link", "delete", linkName(plug.address)]).catch(unlessNoDevice);
  if (plug.tap !== null) await plug.namespace.change({ nft: withoutGuestTable });
}

/** Whether an earlier service plugged this sandbox in here. If so, frees its link's name. */
export async function reclaimInside(plug: Plug): Promise<boolean> {
  const listing = await plug.namespace.run(["ip", "link", "show", "lo"]).catch(ignore);
  if (!listing?.includes(` alias ${plug.id}\n`)) return false;
  await plug.namespace.run(["ip", "link", "delete", innerName(plug)]).catch(unlessNoDevice);
  return true;
}
