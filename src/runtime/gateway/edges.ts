/** The ways to the cluster's sandboxes. An id names its edge, so nothing is kept for each. */
import type { SandboxId } from "../../core/model.ts";
import type { Report } from "../../core/protocol.ts";
import type { DriverName } from "../../sdk/api/sandboxes.ts";
import { formatId, noSuchSandbox, parseId } from "../link/ids.ts";
import type { Line } from "../link/link.ts";
import { driverLabel, type edgeCalls, type Selector, type Target } from "../link/messages.ts";
import type { Listed } from "../link/past.ts";
import { hasCode, messageOf, problem } from "../problem.ts";
import type { Caller } from "./caller.ts";
import type { ListRequest } from "./cluster/archive.ts";
import { archivedLine } from "./cluster/archived-line.ts";
import type { Cluster } from "./cluster/cluster.ts";
import { isLost } from "./cluster/roster.ts";

type RemoveRequest = typeof edgeCalls.removeMany.request.Type;

export interface Route {
  readonly link: Line;
  readonly target: Target;
}

export interface Listing extends Omit<ListRequest, "afterSerial"> {
  readonly after: SandboxId | null;
}

export class Edges {
  private readonly cluster: Cluster;
  private readonly reports: ReadonlyMap<number, Report>;
  private readonly archived: Line;

  constructor(cluster: Cluster, reports: ReadonlyMap<number, Report>) {
    this.cluster = cluster;
    this.reports = reports;
    this.archived = archivedLine(cluster.archive);
  }

  /** The nodes that are not lost, whether or not they are within reach. */
  serving(): number[] {
    return [...this.cluster.roster.rows.values()].flatMap((row) => (isLost(row) ? [] : [row.node]));
  }

  /** Whether any edge has been apart from this gateway, and so has shipped. */
  hasArchive(): boolean {
    const { roster, links } = this.cluster;
    return [...roster.rows.keys()].some((node) => !links.isOwn(node));
  }

  /** Those that this gateway could place on. */
  withDriver(driver: DriverName): number[] {
    const { links } = this.cluster;
    const runsIt = (node: number): boolean =>
      driverLabel(driver) in (this.reports.get(node)?.spec.labels ?? {});
    return links.lively().filter(runsIt);
  }

  isLinked({ node }: SandboxId): boolean {
    return this.cluster.links.linkTo(node) !== undefined;
  }

  hasEnded(id: SandboxId): boolean {
    return this.cluster.roster.lostAtMs(id) !== undefined;
  }

  failIfPassedOver(): void {
    if (!this.cluster.isPassedOver) return;
    const cause = `edges reach other gateways, but not this one at ${this.cluster.gateways.url}`;
    throw problem("unavailable", `${cause}; check its --advertise and its certificate`);
  }

  isInReach(node: number): boolean {
    const { links, peers } = this.cluster;
    return links.isLively(node) || peers.lineTo(node) !== undefined;
  }

  /** The nodes that may have sandboxes which this rollout's key reaches. */
  async holdingRollout(id: string): Promise<number[]> {
    const { archive, links } = this.cluster;
    const own = this.serving().filter((node) => links.isOwn(node));
    return [...new Set([...own, ...(await archive.findNodes(id))])];
  }

  /** Its own link, or another gateway's. Calls fail as `unavailable` if there is neither. */
  lineTo(node: number): Line {
    const { links, peers } = this.cluster;
    const best = links.isLively(node) ? links.linkTo(node) : peers.lineTo(node);
    return best ?? { ask: async (name, request) => links.linkOrFail(node).ask(name, request) };
  }

  route({ project, rollout }: Caller, id: string | SandboxId): Route {
    const sandbox = typeof id === "string" ? parseId(id) : id;
    const target = { project, rollout: rollout?.id, sandbox };
    const { links, roster } = this.cluster;
    if (links.isOwn(sandbox.node) && !this.hasEnded(sandbox)) {
      return { link: links.linkOrFail(sandbox.node), target };
    }
    const isKnown = (): boolean => sandbox.epoch <= (roster.rows.get(sandbox.node)?.epoch ?? -1);
    // One line throughout, since a transfer does not outlive its edge's process.
    let line: Line | undefined;
    const ask: Line["ask"] = async (name, request) => {
      // It may have joined through another gateway since the last beat.
      if (!isKnown()) await roster.refresh();
      if (!isKnown()) throw noSuchSandbox(formatId(sandbox));
      if (this.hasEnded(sandbox)) return this.archived.ask(name, request);
      return (line ??= this.lineTo(sandbox.node)).ask(name, request).catch((error: unknown) => {
        // The archive may keep it for longer than its edge.
        if (messageOf(error) !== noSuchSandbox(formatId(sandbox)).message) throw error;
        return this.archived.ask(name, request);
      });
    };
    return { link: { ask }, target };
  }

  /** In the order of nodes and serials, so the last id of a page says where the next begins. */
  async list(
    { after, limit, ...wanted }: Listing,
    nodes: Iterable<number> = this.cluster.roster.rows.keys(),
  ): Promise<Listed[]> {
    const sandboxes: Listed[] = [];
    for (const node of [...nodes].sort((a, b) => a - b)) {
      if (node < (after?.node ?? 0) || sandboxes.length === limit) continue;
      const afterSerial = node === after?.node ? after.serial : 0;
      const request = { ...wanted, afterSerial, limit: limit - sandboxes.length };
      sandboxes.push(...(await this.listOn(node, request)));
    }
    return sandboxes;
  }

  /** Those of which the edge or the archive has a record. */
  async findSerials(node: number, serials: readonly number[]): Promise<number[]> {
    const isServing = this.serving().includes(node);
    const onEdge = isServing ? await this.lineTo(node).ask("findSerials", { serials }) : [];
    return [...onEdge, ...(await this.cluster.archive.findSerials(node, serials))];
  }

  /** Workers go first, or one could take the end of its sandbox for its task's result. */
  async removeMany(
    project: string,
    selector: Selector,
    among?: readonly number[],
  ): Promise<string[]> {
    const nodes = this.serving().filter((node) => among?.includes(node) ?? true);
    const answers: PromiseSettledResult<readonly string[]>[] = [];
    for (const onlyWorkers of [true, false]) {
      const request = { project, selector: { ...selector, onlyWorkers }, action: "stop" as const };
      const asking = nodes.map((node) => this.removeOn(node, request));
      answers.push(...(await Promise.allSettled(asking)));
    }
    return answers.flatMap((answer) => {
      if (answer.status === "rejected") throw answer.reason;
      return answer.value;
    });
  }

  /** A node that is away is no obstacle if no client has heard of a match on it. */
  private async removeOn(node: number, request: RemoveRequest): Promise<readonly string[]> {
    const { links, archive } = this.cluster;
    try {
      return await this.lineTo(node).ask("removeMany", request);
    } catch (error) {
      if (!hasCode(error, "unavailable") || links.isLively(node)) throw error;
      const { project, selector } = request;
      const first = { project, selector, includesEnded: false, afterSerial: 0, limit: 1 };
      if ((await archive.list(node, first, "live")).length > 0) throw error;
      return [];
    }
  }

  private async listOn(node: number, request: ListRequest): Promise<readonly Listed[]> {
    const { roster, links, archive } = this.cluster;
    const { includesEnded, limit } = request;
    const row = roster.rows.get(node)!;
    if (isLost(row)) return includesEnded ? archive.list(node, request, "all") : [];
    let own: readonly Listed[];
    try {
      own = await this.lineTo(node).ask("list", { ...request, epoch: row.epoch });
    } catch (error) {
      if (!hasCode(error, "unavailable")) throw error;
      return archive.list(node, request, includesEnded ? "all" : "live");
    }
    if (!includesEnded || (links.isOwn(node) && row.epoch === 1)) return own;
    const archived = await archive.list(node, request, "ended");
    const byId = new Map([...archived, ...own].map((it) => [it.id, it]));
    return [...byId.values()]
      .sort((a, b) => parseId(a.id).serial - parseId(b.id).serial)
      .slice(0, limit);
  }
}
