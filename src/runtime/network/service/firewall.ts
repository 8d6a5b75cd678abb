/** Brings the router's table to what each sandbox should have, many sandboxes to one transaction. */
import { ignore, Turns } from "../../promises.ts";
import type { Namespace } from "./namespace.ts";
import { type Chain, table } from "./ruleset.ts";

/** All that the table holds of one sandbox. */
export interface Share {
  readonly chain: Chain;
  /** Each is a set's name and an element in braces. */
  readonly elements: ReadonlySet<string>;
}

interface Change {
  readonly address: string;
  readonly share: Share | null;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

export interface Attempt {
  readonly source: string;
  readonly address: string;
  readonly protocol: "tcp" | "udp" | "other";
  readonly port: number | null;
}

interface Listing {
  nftables: { set?: { elem?: { concat: [string, string, number, number] }[] } }[];
}

const protocolNames: Partial<Record<number, "tcp" | "udp">> = { 6: "tcp", 17: "udp" };

/** One command for each set, which nft takes much faster than one for each element. */
function commands(verb: string, elements: readonly string[]): string[] {
  const bySet = new Map<string, string[]>();
  for (const element of elements) {
    const [set = "", body = ""] = element.split(/ \{ | \}/);
    if (!bySet.has(set)) bySet.set(set, []);
    bySet.get(set)?.push(body);
  }
  return [...bySet].map(([set, all]) => `${verb} element ${table} ${set} { ${all.join(", ")} }`);
}

export class Firewall {
  readonly #router: Namespace;
  readonly #turns = new Turns();
  readonly #shares = new Map<string, Share>();
  /** How many sandboxes use each chain that the table holds. */
  readonly #chains = new Map<string, number>();
  #waiting: Change[] = [];

  constructor(router: Namespace) {
    this.#router = router;
  }

  /** One transaction. */
  async load(script: string): Promise<void> {
    await this.#router.run(["nft", "-f", "-"], script);
  }

  /** All or nothing. The caller awaits one change of an address before it asks for the next. */
  put(address: string, share: Share | null): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ address, share, resolve, reject }) > 1) return;
      void this.#turns.take(() => this.#commit(this.#waiting.splice(0)));
    });
  }

  /** Empties the set of what was denied. Only one call may run at a time. */
  async takeAttempts(): Promise<Attempt[]> {
    const text = await this.#router.run(["nft", "--json", "--numeric", `list set ${table} denied`]);
    const found = (JSON.parse(text) as Listing).nftables.flatMap(({ set }) => set?.elem ?? []);
    if (found.length === 0) return [];
    const elements = found.map(({ concat }) => `denied { ${concat.join(" . ")} }`);
    await this.load(commands("delete", elements).join("\n"));
    return found.map(({ concat: [source, address, number, port] }) => {
      const protocol = protocolNames[number] ?? "other";
      return { source, protocol, address, port: protocol === "other" ? null : port };
    });
  }

  async #commit(changes: readonly Change[]): Promise<void> {
    try {
      const script = this.#scriptOf(changes);
      if (script !== "") await this.load(script);
    } catch (error) {
      if (changes.length === 1) return changes[0]?.reject(error);
      // One sandbox's trouble is not its neighbours'.
      for (const change of changes) await this.#commit([change]);
      return;
    }
    for (const { address, share, resolve } of changes) {
      this.#count(this.#shares.get(address), -1);
      this.#count(share, 1);
      if (share === null) this.#shares.delete(address);
      else this.#shares.set(address, share);
      resolve();
    }
    await this.#dropUnusedChains();
  }

  #count(share: Share | null | undefined, step: number): void {
    if (share) this.#chains.set(share.chain.name, (this.#chains.get(share.chain.name) ?? 0) + step);
  }

  #scriptOf(changes: readonly Change[]): string {
    const definitions = new Set<string>();
    const [gone, added]: [string[], string[]] = [[], []];
    for (const { address, share } of changes) {
      const old = this.#shares.get(address);
      if (share && !this.#chains.has(share.chain.name)) definitions.add(share.chain.definition);
      if (old?.chain.name !== share?.chain.name) {
        if (old) gone.push(`policies { ${address} }`);
        if (share) added.push(`policies { ${address} : goto ${share.chain.name} }`);
      }
      for (const it of old?.elements ?? []) if (!share?.elements.has(it)) gone.push(it);
      for (const it of share?.elements ?? []) if (!old?.elements.has(it)) added.push(it);
    }
    return [...definitions, ...commands("delete", gone), ...commands("add", added)].join("\n");
  }

  /** In bulk, since the next job or stage is likely to want one of them again. */
  async #dropUnusedChains(): Promise<void> {
    const unused = [...this.#chains].filter(([, users]) => users === 0).map(([name]) => name);
    if (unused.length < 32) return;
    // A chain that stays is harmless: a definition replaces its rules.
    for (const name of unused) this.#chains.delete(name);
    await this.load(unused.map((it) => `delete chain ${table} ${it}`).join("\n")).catch(ignore);
  }
}
