/** This gateway's copy of what is in force, which it follows itself and hands on to the edges. */
import { hostname } from "node:os";
import { isDeepStrictEqual } from "node:util";
import type { PolicySettings } from "../../../core/settings.ts";
import type { Following, PolicyStatus, PolicyVersion } from "../../../sdk/api/policy.ts";
import type { PolicyOrder } from "../../link/membership.ts";
import type { LiveCore } from "../../live-core.ts";
import { PolicyFollower } from "../../policy/follower.ts";
import type { Surroundings } from "../../resources.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listedRows } from "../cluster/node-names.ts";
import { isLost } from "../cluster/roster.ts";
import type { Store } from "../tables.ts";
import { Configured } from "./configured.ts";
import { type Entry, PolicyLog } from "./log.ts";
import { comparable } from "./steps.ts";

export const policySubject = "policy";
const peerWaitMs = 2000;

export interface PolicyParts {
  readonly sql: Store;
  readonly live: LiveCore;
  readonly cluster: Pick<Cluster, "id" | "revisions" | "roster" | "links" | "peers" | "gateways">;
}

/** What one gateway knows at first hand. */
interface Heard {
  readonly own: Following;
  readonly edges: readonly { readonly node: number; readonly following: Following }[];
}

interface Copy {
  readonly entry: Entry;
  readonly current: PolicyVersion;
  readonly tried: PolicyVersion | null;
}

export class ClusterPolicy {
  readonly follower: PolicyFollower;
  readonly log: PolicyLog;
  private readonly around: Surroundings;
  private readonly parts: PolicyParts;
  private readonly askPeers: (request: null, waitMs: number) => Promise<Map<number, Heard>>;
  /** Null only until `start` is done. */
  private copy: Copy | null = null;
  private following = Promise.resolve();

  constructor(around: Surroundings, parts: PolicyParts) {
    this.around = around;
    this.parts = parts;
    this.log = new PolicyLog(parts.sql);
    this.follower = new PolicyFollower(around, "gateway", parts.live);
    this.askPeers = parts.cluster.peers.share("policy", () => this.describe());
  }

  /** What this gateway really runs. */
  get own(): Following {
    return this.follower.status;
  }

  get settings(): PolicySettings {
    return this.parts.live.policy.settings;
  }

  /** Before the placer hears anything, and before any edge is let in. */
  async start(): Promise<void> {
    const { revisions } = this.parts.cluster;
    const configured = new Configured(this.around);
    await revisions.change(policySubject, (sql) => configured.bringIn(new PolicyLog(sql)));
    configured.remember();
    await revisions.watch(policySubject, () => this.reload());
    await this.following;
    const { current } = this.copy!;
    const isOwn = isDeepStrictEqual(comparable(current), comparable(configured.candidate));
    if (isOwn || !configured.hasBlock) return;
    this.around.warn(
      `this configuration's policy block has not changed, so version ${current.version}, by ` +
        `${current.author}, stays in force; dsec policy apply brings the block back`,
    );
  }

  stop(): void {
    this.follower.stop();
  }

  wantedOn(node: number): number {
    return this.versionFor(node).version;
  }

  orderFor(node: number): PolicyOrder {
    const { version, policy, module } = this.versionFor(node);
    return { _tag: "PolicyOrder", revision: this.copy!.entry.atMs, version, policy, module };
  }

  /** Of the whole cluster. It needs no store. */
  async status(): Promise<PolicyStatus> {
    const { id, gateways, roster } = this.parts.cluster;
    const said = (await this.askPeers(null, peerWaitMs)).set(id, this.describe());
    const byNode = new Map(
      [...said.values()].flatMap(({ edges }) => edges.map((it) => [it.node, it.following])),
    );
    const { revision, version, trial } = this.copy!.entry;
    const all = [{ id, url: gateways.url ?? hostname() }, ...gateways.living];
    const edges = listedRows(roster).filter((row) => !isLost(row));
    return {
      ...{ revision, version, trial },
      gateways: all
        .sort((a, b) => a.id - b.id)
        .map((it) => ({ name: it.url, wanted: version, following: said.get(it.id)?.own ?? null })),
      edges: edges.map(({ node, name }) => ({
        ...{ node, name, wanted: this.wantedOn(node) },
        following: byNode.get(node) ?? null,
      })),
    };
  }

  private versionFor(node: number): PolicyVersion {
    const { entry, current, tried } = this.copy!;
    return entry.trial?.nodes.includes(node) ? tried! : current;
  }

  private describe(): Heard {
    const { links } = this.parts.cluster;
    const edges = links.lively().flatMap((node) => {
      const following = links.policyOf(node);
      return following === undefined ? [] : [{ node, following }];
    });
    return { own: this.own, edges };
  }

  private async reload(): Promise<void> {
    const { log } = this;
    const entry = (await log.last())!;
    if (entry.atMs === this.copy?.entry.atMs) return;
    const current = await log.version(entry.version);
    this.copy = { entry, current, tried: entry.trial && (await log.version(entry.trial.version)) };
    this.parts.cluster.links.tellAll("policy");
    // A module may be slow to load, and the beat must go on.
    this.following = this.follower.follow(current);
  }
}
