/** A sandbox's rules with its services spelt out, and what they say of a name and its addresses. */
import { type Block, contains, guarded, isWithin, linkLocal } from "./blocks.ts";
import { type Entry, matches } from "./entries.ts";

export type Grant = Entry & { readonly isFromService: boolean };

export interface Policy {
  readonly gateway: boolean;
  readonly open: readonly Grant[];
  /** Of the services that are false. */
  readonly closed: readonly Entry[];
}

/** What a node knows of addresses beyond the blocks that are special everywhere. */
export interface Surroundings {
  readonly host: readonly Block[];
  readonly forbidden: readonly Block[];
}

/** A closed service's name stays open only on the ports that an open service has there. */
export function grantsForName({ open, closed }: Policy, name: string): Grant[] {
  const fits = (it: Entry): boolean => it.kind === "domain" && matches(it.pattern, name);
  const isClosed = closed.some(fits);
  return open.filter((it) => fits(it) && (it.isFromService || !isClosed));
}

/** The operator vouches for a name that a service spells out, wherever it leads. */
export function isVouched(grant: Grant): boolean {
  return grant.isFromService && grant.kind === "domain" && !grant.pattern.startsWith("*");
}

/** Whether a name that `grant` allows opens this address by resolving to it. */
export function opensByName(grant: Grant, address: Block, around: Surroundings): boolean {
  if (isWithin(around.forbidden, address) || contains(linkLocal, address)) return false;
  return isVouched(grant) || !(isWithin(guarded, address) || isWithin(around.host, address));
}

/** Whether a rule for a block opens some port of this address. */
export function opensByNumber(policy: Policy, address: Block, around: Surroundings): boolean {
  if (isWithin(around.forbidden, address)) return false;
  return policy.open.some((it) => {
    if (it.kind !== "block" || !contains(it.block, address)) return false;
    if (isWithin(around.host, address)) return it.block.prefix === 32;
    return !isWithin(guarded, address) || isWithin(guarded, it.block);
  });
}
