/** IPv4 blocks, and those that mean something special. */
import { isIPv4 } from "node:net";

export interface Block {
  /** Its lowest address, as a number. */
  readonly base: number;
  readonly prefix: number;
}

export function numberOf(address: string): number {
  return address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
}

export function addressOf(number: number): string {
  return [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join(".");
}

export function sizeOf({ prefix }: Pick<Block, "prefix">): number {
  return 2 ** (32 - prefix);
}

export function formatBlock({ base, prefix }: Block): string {
  return prefix === 32 ? addressOf(base) : `${addressOf(base)}/${prefix}`;
}

/** An address, or one with a prefix. Throws what is wrong with it. */
export function parseBlock(text: string): Block {
  const [, address = "", digits = "32"] = /^([^/]*)(?:\/(\d{1,2}))?$/.exec(text) ?? [];
  const prefix = Number(digits);
  if (!isIPv4(address) || prefix > 32) {
    throw new Error("expected an IPv4 address or block, such as 192.0.2.7 or 192.0.2.0/24");
  }
  const base = numberOf(address);
  const excess = base % sizeOf({ prefix });
  if (excess === 0) return { base, prefix };
  const whole = formatBlock({ base: base - excess, prefix });
  throw new Error(`write ${whole} for the block, or ${address} for the one address`);
}

export function contains(outer: Block, inner: Block): boolean {
  const offset = inner.base - outer.base;
  return outer.prefix <= inner.prefix && offset >= 0 && offset < sizeOf(outer);
}

export function overlaps(one: Block, other: Block): boolean {
  return contains(one, other) || contains(other, one);
}

export function isWithin(blocks: readonly Block[], inner: Block): boolean {
  return blocks.some((it) => contains(it, inner));
}

/** Without those that another contains, which a set of nftables would refuse. */
export function outermost(blocks: readonly Block[]): Block[] {
  const kept: Block[] = [];
  for (const it of [...blocks].sort((a, b) => a.prefix - b.prefix)) {
    if (!isWithin(kept, it)) kept.push(it);
  }
  return kept;
}

export const loopback = parseBlock("127.0.0.0/8");
export const linkLocal = parseBlock("169.254.0.0/16");
/** Holds all of addresses.ts. */
export const ownBlock = parseBlock("198.18.0.0/29");
/** "This network", multicast, reserved and broadcast. */
export const unroutable = ["0.0.0.0/8", "224.0.0.0/3"].map(parseBlock);

/** Opened only by a rule that lies within one. The last is Azure's service for its guests. */
export const guarded = [
  linkLocal,
  ...["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"].map(parseBlock),
  ...["192.0.0.0/24", "198.18.0.0/15", "168.63.129.16"].map(parseBlock),
];
