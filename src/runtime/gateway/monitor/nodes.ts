/** The nodes and gateways, rebuilt from the roster and the edges' reports, and an operator's orders. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Report } from "../../../core/protocol.ts";
import type { GatewayInfo, NodeInfo, NodeList, NodeLoad } from "../../../sdk/api/nodes.ts";
import { loadOf } from "../../link/loads.ts";
import { type Inform, problem } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { coreVersion } from "../../recording/core-version.ts";
import { nowMs, within } from "../../time.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listedRows, resolveNode } from "../cluster/node-names.ts";
import { asRemoved, type EdgeRow, isLost } from "../cluster/roster.ts";

const answerWaitMs = 1500;
// An order that goes by way of another gateway takes a beat.
const heedWaitMs = 3000;
const heedPollMs = 100;

/** What one gateway knows at first hand. */
interface Sight {
  readonly hasStore: boolean;
  readonly version: string;
  readonly linked: readonly number[];
  /** Of the linked nodes that the asker does not reach itself. */
  readonly loads: readonly (readonly [node: number, load: NodeLoad])[];
}

interface Reach extends Omit<GatewayInfo, "nodes">, Pick<Sight, "linked" | "loads"> {}

export function loadsWithinReach(nodes: readonly NodeInfo[]): NodeLoad[] {
  return nodes.flatMap(({ load, gateways }) =>
    load !== null && gateways.length > 0 ? [load] : [],
  );
}

function stateOf(row: EdgeRow, isReached: boolean): NodeInfo["state"] {
  if (isLost(row)) return "lost";
  if (isReached) return row.isDraining ? "draining" : "ready";
  return row.awayUntilMs > Date.now() ? "restarting" : "unreachable";
}

export class Nodes {
  private readonly cluster: Cluster;
  private readonly inform: Inform;
  private readonly reports: ReadonlyMap<number, Report>;
  private readonly askPeers: (
    reached: readonly number[],
    waitMs: number,
  ) => Promise<Map<number, Sight>>;

  constructor(cluster: Cluster, reports: ReadonlyMap<number, Report>, inform: Inform) {
    this.inform = inform;
    this.cluster = cluster;
    this.reports = reports;
    this.askPeers = cluster.peers.share("sight", (reached: readonly number[]) => this.see(reached));
  }

  /** It makes do without the store, and without the other gateways. */
  async list(): Promise<NodeList> {
    const { roster, outage } = this.cluster;
    const reading = outage === null && within(answerWaitMs, roster.refresh().catch(ignore));
    const [reaches] = await Promise.all([this.gather(), reading]);
    return {
      nodes: this.describe(listedRows(roster), reaches),
      gateways: reaches.map(({ id, url, state, version, linked }) => ({
        ...{ id, url, state, version },
        nodes: linked.length,
      })),
    };
  }

  /** Answers once a node within reach has heeded it, so that no create after a drain lands there. */
  async setDraining(written: string, isDraining: boolean): Promise<NodeInfo> {
    const { roster } = this.cluster;
    await roster.refresh();
    const { node, name } = resolveNode(roster, written);
    await roster.change(node, (row) => ({ ...row, isDraining }));
    const deed = isDraining ? "draining" : "undrained";
    this.inform(`node ${node} (${name}) is ${deed}`, { event: `node-${deed}`, node, name });
    for (const untilMs = nowMs() + heedWaitMs; ; await sleep(heedPollMs)) {
      const reaches = await this.gather();
      const info = this.describe([roster.rows.get(node)!], reaches)[0]!;
      const isPending = info.gateways.length > 0 && info.load?.isDraining !== isDraining;
      if (!isPending || nowMs() > untilMs) return info;
    }
  }

  async remove(written: string): Promise<void> {
    const { roster, gateways } = this.cluster;
    await Promise.all([roster.refresh(), gateways.read()]);
    const { node, name, joins } = resolveNode(roster, written);
    const isReached = (await this.gather()).some(({ linked }) => linked.includes(node));
    await roster.change(node, (row) => {
      // A join since the gateways were asked defeats it too.
      if (isReached || row.joins !== joins) {
        const cause = `a gateway still reaches node ${node} (${name}); drain it, and stop its edge first`;
        throw problem("conflict", cause);
      }
      return asRemoved(row);
    });
    this.inform(`node ${node} (${name}) is removed`, { event: "node-removed", node, name });
  }

  private see(reachedByAsker: readonly number[]): Sight {
    const { links, outage } = this.cluster;
    const [linked, reached] = [links.lively(), new Set(reachedByAsker)];
    const loads = linked.flatMap((node) => {
      const report = this.reports.get(node);
      return report === undefined || reached.has(node) ? [] : [[node, loadOf(report)] as const];
    });
    return { hasStore: outage === null, version: coreVersion.version, linked, loads };
  }

  /** This gateway comes first. Of one that does not answer, the store has the last word. */
  private async gather(): Promise<Reach[]> {
    const { gateways, links, peers, outage } = this.cluster;
    const sights = await this.askPeers(links.lively(), answerWaitMs);
    const heard = (id: number, url: string | null, { hasStore, ...sight }: Sight): Reach => ({
      ...{ id, url, ...sight },
      state: hasStore ? "ready" : "no-database",
    });
    const others = [...gateways.others.values()].flatMap(({ id, url, reaches }): Reach[] => {
      const sight = sights.get(id);
      if (sight !== undefined) return [heard(id, url, sight)];
      if (!gateways.isAlive(id) && !peers.isLinked(id)) return [];
      const linked = outage === null ? reaches : [];
      return [{ id, url, state: "unreachable", version: null, linked, loads: [] }];
    });
    return [heard(gateways.id, gateways.url, this.see([])), ...others.sort((a, b) => a.id - b.id)];
  }

  private describe(rows: readonly EdgeRow[], reaches: readonly Reach[]): NodeInfo[] {
    const loads = new Map(reaches.flatMap((it) => it.loads));
    const linked = reaches.map((it) => new Set(it.linked));
    return rows.map((row) => {
      const { node, name, isDraining, epoch, dsecVersion: version } = row;
      const gateways = reaches.filter((_, at) => linked[at]!.has(node)).map(({ id }) => id);
      const state = stateOf(row, gateways.length > 0);
      const last = this.reports.get(node);
      const load = state === "lost" ? null : (loads.get(node) ?? (last ? loadOf(last) : null));
      return { node, name, state, isDraining, epoch, version, load, gateways };
    });
  }
}
