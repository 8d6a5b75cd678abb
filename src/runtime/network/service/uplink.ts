/**
 * The router's way out: a veth to the host, which masquerades. The policy is the router's alone, so
 * a host that loses these rules opens nothing.
 */
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fieldProblem, type Warn } from "../../problem.ts";
import { ignore, Turns } from "../../promises.ts";
import {
  addressOf,
  type Block,
  formatBlock,
  isWithin,
  overlaps,
  parseBlock,
  sizeOf,
} from "../blocks.ts";
import type { Policy } from "../policy.ts";
import type { ServiceSettings } from "../protocol.ts";
import { type Namespace, run, unlessNoDevice } from "./namespace.ts";
import { fillSet, namedMark, table, uplinkName } from "./ruleset.ts";

const forwardingPath = "/proc/sys/net/ipv4/ip_forward";

export const forwardingRemedy =
  "Turn it on (sysctl -w net.ipv4.ip_forward=1), or set network.enableForwarding: true.";

export function isForwarding(): boolean {
  return readFileSync(forwardingPath, "utf8").trim() === "1";
}

async function hostRoutes(which: string): Promise<Block[]> {
  const text = await run(["ip", "-4", "-json", "route", "show", "table", which]).catch(
    // A table that has never had a route does not exist.
    (error: Error) => (/does not exist/.test(error.message) ? "[]" : Promise.reject(error)),
  );
  const routes = JSON.parse(text || "[]") as { dst: string }[];
  return routes.filter(({ dst }) => dst !== "default").map(({ dst }) => parseBlock(dst));
}

/** Each edge starts its search elsewhere, so that two that start at once do not meet. */
export function freeLink(range: Block, routes: readonly Block[], edgeName: string): Block | null {
  // A VPN covers all addresses with two halves, which stand for a default route.
  const taken = routes.filter((it) => it.prefix >= 8);
  const count = sizeOf(range) / 8;
  for (let step = 0; step < count; step++) {
    const block = { base: range.base + 8 * ((parseInt(edgeName, 16) + step) % count), prefix: 29 };
    if (!taken.some((it) => overlaps(it, block))) return block;
  }
  return null;
}

export class Uplink {
  /** The host's own addresses, as last seen. */
  host: readonly Block[] = [];
  readonly #router: Namespace;
  readonly #edgeName: string;
  readonly #warn: Warn;
  readonly #mark: string;
  /** Of its link and its table on the host. */
  readonly #name: string;
  readonly #turns = new Turns();
  #block: Block | null = null;
  #isWanted = false;
  #hasWarnedOfDrop = false;

  constructor(router: Namespace, folder: string, edgeName: string, warn: Warn) {
    this.#router = router;
    this.#edgeName = edgeName;
    this.#warn = warn;
    this.#mark = join(folder, "uplink");
    this.#name = `dsec${edgeName}`;
  }

  /** Touches the host only if the policy names something outside. */
  async provideFor({ open }: Policy, settings: ServiceSettings): Promise<void> {
    const outside = open.filter((it) => it.kind !== "sandbox");
    if (outside.length === 0 || (this.#block !== null && isForwarding())) return;
    await this.#turns.take(async () => {
      await this.#learnHost();
      const isLocal = outside.every((it) => it.kind === "block" && isWithin(this.host, it.block));
      if (!isLocal && !isForwarding()) {
        if (!settings.enableForwarding) {
          const cause = "the rules name hosts beyond this node, which does not forward packets";
          throw fieldProblem("network", `${cause}. ${forwardingRemedy}`, "unsupported");
        }
        writeFileSync(forwardingPath, "1");
      }
      if (this.#block === null) await this.#create(settings);
      this.#isWanted = true;
    });
  }

  /** Follows the host's addresses, and puts back what a reload of its firewall took. */
  tend(settings: ServiceSettings): Promise<void> {
    return this.#turns.take(async () => {
      if (!this.#isWanted) return;
      await this.#learnHost();
      if (
        this.#block === null ||
        !isWithin(this.host, { base: this.#block.base + 1, prefix: 32 })
      ) {
        await this.#clear();
        await this.#create(settings);
        return this.#warn("The host lost its link to the sandboxes, which is now put back.");
      }
      if (!(await run(["nft", "list", "tables", "ip"])).includes(`ip ${this.#name}\n`)) {
        this.#warn("The host's firewall lost the sandboxes' table, which is now put back.");
        await run(["nft", "-f", "-"], this.#hostRuleset(this.#block));
      }
      await this.#passDocker();
    });
  }

  /** Also what a service that was killed left. */
  remove(): Promise<void> {
    return this.#turns.take(() => {
      this.#isWanted = false;
      return this.#clear();
    });
  }

  async #clear(): Promise<void> {
    if (this.#block === null && !existsSync(this.#mark)) return;
    this.#block = null;
    await run(["ip", "link", "delete", this.#name]).catch(unlessNoDevice);
    await run(["nft", `add table ip ${this.#name}; delete table ip ${this.#name}`]);
    for (const rule of this.#dockerRules()) await iptables("-D", ...rule).catch(ignore);
    rmSync(this.#mark, { force: true });
  }

  async #learnHost(): Promise<void> {
    const host = await hostRoutes("local");
    if (JSON.stringify(host) === JSON.stringify(this.host)) return;
    await this.#router.change({ nft: fillSet("host", host) });
    this.host = host;
  }

  async #create({ uplinks, pool }: ServiceSettings): Promise<void> {
    const routes = await hostRoutes("all");
    const block = freeLink(uplinks, routes, this.#edgeName);
    if (block === null) {
      const cause = `the host has routes to all of ${formatBlock(uplinks)}`;
      const remedy = "Set network.uplinks to a block that it does not use.";
      throw fieldProblem("network", `${cause}. ${remedy}`, "unsupported");
    }
    const hidden = routes.find((it) => it.prefix >= 8 && overlaps(it, pool));
    if (hidden !== undefined) {
      this.#warn(`network.pool hides the host's route to ${formatBlock(hidden)} from sandboxes.`);
    }
    const [host, general, named] = [1, 2, 3].map((it) => addressOf(block.base + it));
    const translate = `add rule ${table} translate oifname "${uplinkName}"`;
    writeFileSync(this.#mark, "");
    try {
      await run(["nft", "-f", "-"], this.#hostRuleset(block));
      const peer = `peer name ${uplinkName} netns ${this.#router.path}`;
      const steps = [
        `link add ${this.#name} type veth ${peer}`,
        `address add ${host}/29 dev ${this.#name}`,
        `link set ${this.#name} up\n`,
      ];
      await run(["ip", "-batch", "-"], steps.join("\n"));
      await this.#router.change({
        nft: `flush chain ${table} translate
          ${translate} meta mark ${namedMark} snat ip to ${named}
          ${translate} snat ip to ${general}`,
        ip: [
          ...[general, named].map((it) => `address add ${it}/29 dev ${uplinkName}`),
          `link set ${uplinkName} up`,
          `route add default via ${host}`,
        ],
      });
      await this.#passDocker();
    } catch (error) {
      await this.#clear().catch(ignore);
      throw error;
    }
    this.#block = block;
  }

  /** `shield` covers an address that the host has gained since the router last looked. */
  #hostRuleset(block: Block): string {
    const link = `"${this.#name}"`;
    return `table ip ${this.#name} {
      chain shield {
        type filter hook prerouting priority raw;
        iifname ${link} ip saddr != ${addressOf(block.base + 3)} fib daddr type local drop
      }
      chain clamp {
        type filter hook forward priority mangle;
        iifname ${link} tcp flags syn tcp option maxseg size set rt mtu
      }
      chain translate {
        type nat hook postrouting priority srcnat;
        ip saddr ${formatBlock(block)} oifname != ${link} masquerade
      }
    }`;
  }

  #dockerRules(): string[][] {
    return [
      `FORWARD -i ${this.#name} -j ACCEPT`,
      `FORWARD -o ${this.#name} -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT`,
    ].map((it) => it.split(" "));
  }

  /**
   * Docker makes FORWARD drop by default, which no other table can overrule. Our rules go last, so
   * that all others still hold. Where the policy is not Docker's, it is the operator's to change.
   */
  async #passDocker(): Promise<void> {
    const listing = (await iptables("-S", "FORWARD").catch(ignore)) ?? "";
    if (!listing.includes("-P FORWARD DROP")) return;
    if (listing.includes("-j DOCKER")) {
      const missing = this.#dockerRules().filter((it) => !listing.includes(it.join(" ")));
      for (const rule of missing) await iptables("-A", ...rule);
    } else if (!this.#hasWarnedOfDrop && !listing.includes("-i dsec")) {
      this.#hasWarnedOfDrop = true;
      this.#warn(`The host's firewall drops forwarded packets. Let those of ${this.#name} pass.`);
    }
  }
}

function iptables(...args: string[]): Promise<string> {
  return run(["iptables", "--wait", "5", ...args]);
}
