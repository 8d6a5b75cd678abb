/** Asks every edge and gateway what it holds. All who look on at one time share the answers. */
import type { NodeList } from "../../../sdk/api/nodes.ts";
import { JobTallies } from "../../link/loads.ts";
import { ignore } from "../../promises.ts";
import { nowMs, within } from "../../time.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { Edges } from "../edges.ts";
import type { Placing } from "../placing.ts";
import type { LostSandboxes } from "./lost-sandboxes.ts";
import type { Nodes } from "./nodes.ts";
import { type ProjectQueue, queueOf } from "./queue.ts";

const freshMs = 1000;
const answerWaitMs = 1500;
const jobsPerNode = 250;

export interface Survey extends NodeList {
  readonly atMs: number;
  readonly jobs: JobTallies;
  /** By project. */
  readonly longestWaitsMs: ReadonlyMap<string, number>;
  /** Those that are not lost, and whose sandboxes `jobs` lacks. */
  readonly silentNodes: readonly number[];
  /** How many gateways' queues it lacks. */
  readonly silentGateways: number;
  readonly hasDatabase: boolean;
  readonly areLossesSuspended: boolean;
}

export interface SurveyParts {
  readonly cluster: Cluster;
  readonly edges: Pick<Edges, "lineTo" | "serving">;
  readonly nodes: Nodes;
  readonly placing: Pick<Placing, "listWaiting">;
  readonly lost: LostSandboxes;
}

export class Surveys {
  private readonly parts: SurveyParts;
  private readonly askQueues: (_: null, waitMs: number) => Promise<Map<number, ProjectQueue[]>>;
  private latest: Promise<Survey> | null = null;
  /** Infinity while one is under way. */
  private staleAtMs = 0;

  constructor(parts: SurveyParts) {
    this.parts = parts;
    this.askQueues = parts.cluster.peers.share("queue", () => queueOf(parts.placing));
  }

  recent(): Promise<Survey> {
    if (this.latest !== null && nowMs() < this.staleAtMs) return this.latest;
    this.staleAtMs = Infinity;
    return (this.latest = this.take().finally(() => (this.staleAtMs = nowMs() + freshMs)));
  }

  private async take(): Promise<Survey> {
    const { cluster, nodes, placing, lost } = this.parts;
    const jobs = new JobTallies();
    const [list, answered, queues] = await Promise.all([
      nodes.list(),
      this.askEdges(jobs),
      this.askQueues(null, answerWaitMs),
      cluster.outage === null && within(answerWaitMs, lost.read().catch(ignore)),
    ]);
    jobs.addAll(lost.list());
    const longestWaitsMs = new Map<string, number>();
    for (const { project, longestWaitMs, jobs: queued } of [
      queueOf(placing),
      ...queues.values(),
    ].flat()) {
      jobs.addAll(queued);
      longestWaitsMs.set(project, Math.max(longestWaitMs, longestWaitsMs.get(project) ?? 0));
    }
    const silent = list.nodes.filter(({ node, state }) => state !== "lost" && !answered.has(node));
    return {
      ...{ ...list, atMs: Date.now(), jobs, longestWaitsMs },
      silentNodes: silent.map(({ node }) => node),
      silentGateways: list.gateways.slice(1).filter(({ id }) => !queues.has(id)).length,
      hasDatabase: cluster.outage === null,
      areLossesSuspended: cluster.losses.isDoubtful,
    };
  }

  /** Adds each answer as it comes, so that other requests are served in between. Gives who answered. */
  private async askEdges(jobs: JobTallies): Promise<Set<number>> {
    const { cluster, edges } = this.parts;
    const answered = new Set<number>();
    let isOver = false;
    const ask = async (node: number): Promise<void> => {
      const loads = await edges.lineTo(node).ask("summarise", { maxJobs: jobsPerNode });
      if (isOver) return;
      jobs.addAll(loads);
      answered.add(node);
    };
    // A link that has fallen silent would only use up the wait.
    const reached = edges
      .serving()
      .filter((node) => cluster.links.isLively(node) || cluster.peers.lineTo(node) !== undefined);
    await within(answerWaitMs, Promise.allSettled(reached.map(ask)));
    isOver = true;
    return answered;
  }
}
