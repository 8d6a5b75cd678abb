/** One sandbox's place at the router. */
import { Turns } from "../../promises.ts";
import { parseBlock } from "../blocks.ts";
import { grantsForName, opensByName, type Policy, type Surroundings } from "../policy.ts";
import type { Member } from "../types.ts";
import type { Share } from "./firewall.ts";
import { linkName, type Plug } from "./links.ts";
import { chainOf, grantElement } from "./ruleset.ts";

/** Pairs of a name and an address. Beyond this, those that were resolved longest ago close. */
export const maxLearnt = 1024;

const closedPolicy: Policy = { gateway: false, open: [], closed: [] };

export function sandboxesIn({ open }: Policy): string[] {
  return open.flatMap((it) => (it.kind === "sandbox" ? [it.id] : []));
}

export class Seat {
  /** Whatever changes its link or its share of the table takes a turn. */
  readonly turns = new Turns();
  readonly address: string;
  member: Member;
  policy = closedPolicy;
  plug: Plug | null = null;
  isGone = false;
  /** Each is a name, a space and an address, oldest first. */
  learnt: ReadonlySet<string> = new Set();
  /** The sandboxes that its rules name, or those that it is being given. */
  named: readonly string[] = [];
  /** What it has open in the service. */
  readonly load = { lookups: 0, dnsStreams: 0, relays: new Set<{ cut(): void }>() };

  constructor(member: Member, address: string) {
    this.member = member;
    this.address = address;
  }

  /** What `learnt` would be with these too. */
  learning(name: string, addresses: readonly string[]): Set<string> {
    const pairs = addresses.map((it) => `${name} ${it}`);
    const others = [...this.learnt].filter((it) => !pairs.includes(it));
    return new Set([...others, ...pairs].slice(-maxLearnt));
  }

  shareUnder(
    policy: Policy,
    learnt: ReadonlySet<string>,
    around: Surroundings,
    peerAddress: (id: string) => string | undefined,
  ): Share {
    const elements = new Set([`plugged { "${linkName(this.address)}" . ${this.address} }`]);
    for (const grant of policy.open) {
      const address = grant.kind === "sandbox" ? peerAddress(grant.id) : undefined;
      if (address !== undefined) elements.add(grantElement(this.address, address, grant));
    }
    for (const pair of learnt) {
      const [name = "", address = ""] = pair.split(" ");
      for (const grant of grantsForName(policy, name)) {
        if (!opensByName(grant, parseBlock(address), around)) continue;
        elements.add(grantElement(this.address, address, grant));
      }
    }
    return { chain: chainOf(policy), elements };
  }
}
