/** One sandbox's place at the router. */
import { Turns } from "../../promises.ts";
import { parseBlock } from "../blocks.ts";
import { grantsForName, opensByName, type Policy, type Surroundings } from "../policy.ts";
import type { Member } from "../types.ts";
import type { Share } from "./firewall.ts";
import { linkName, type Plug } from "./links.ts";
import { type Chain, chainOf, grantElement } from "./ruleset.ts";

/** Pairs of a name and an address. Beyond this, those that were resolved longest ago close. */
export const maxLearnt = 1024;

const closedPolicy: Policy = { gateway: false, open: [], closed: [] };

export function sandboxesIn({ open }: Policy): string[] {
  return open.flatMap((it) => (it.kind === "sandbox" ? [it.id] : []));
}

/** By a name, a space and an address, oldest first: the elements that open the address. */
type Learnt = ReadonlyMap<string, readonly string[]>;

/** What a sandbox may reach at one moment. */
export interface Access {
  readonly policy: Policy;
  readonly chain: Chain;
  readonly learnt: Learnt;
}

export class Seat {
  /** Whatever changes its link or its share of the table takes a turn. */
  readonly turns = new Turns();
  readonly address: string;
  member: Member;
  access: Access = { policy: closedPolicy, chain: chainOf(closedPolicy), learnt: new Map() };
  plug: Plug | null = null;
  isGone = false;
  /** The sandboxes that its rules name, or those that it is being given. */
  named: readonly string[] = [];
  /** What it has open in the service. */
  readonly load = { lookups: 0, dnsStreams: 0, relays: new Set<{ cut(): void }>() };

  constructor(member: Member, address: string) {
    this.member = member;
    this.address = address;
  }

  get policy(): Policy {
    return this.access.policy;
  }

  /** Keeps of what was learnt only the names that are still allowed. */
  accessUnder(policy: Policy, around: Surroundings): Access {
    const learnt = [...this.access.learnt.keys()]
      .map((pair) => [pair, this.#elementsOf(pair, policy, around)] as const)
      .filter(([, elements]) => elements.length > 0);
    return { policy, chain: chainOf(policy), learnt: new Map(learnt) };
  }

  accessWith(name: string, addresses: readonly string[], around: Surroundings): Access {
    const learnt = new Map(this.access.learnt);
    for (const pair of addresses.map((it) => `${name} ${it}`)) {
      learnt.delete(pair);
      learnt.set(pair, this.#elementsOf(pair, this.policy, around));
    }
    for (const oldest of learnt.keys()) {
      if (learnt.size <= maxLearnt) break;
      learnt.delete(oldest);
    }
    return { ...this.access, learnt };
  }

  shareOf({ policy, chain, learnt }: Access, addressOf: (id: string) => string | undefined): Share {
    const elements = new Set([...learnt.values()].flat());
    elements.add(`plugged { "${linkName(this.address)}" . ${this.address} }`);
    for (const grant of policy.open) {
      const address = grant.kind === "sandbox" ? addressOf(grant.id) : undefined;
      if (address !== undefined) elements.add(grantElement(this.address, address, grant));
    }
    return { chain, elements };
  }

  #elementsOf(pair: string, policy: Policy, around: Surroundings): string[] {
    const [name = "", address = ""] = pair.split(" ");
    return grantsForName(policy, name)
      .filter((grant) => opensByName(grant, parseBlock(address), around))
      .map((grant) => grantElement(this.address, address, grant));
  }
}
