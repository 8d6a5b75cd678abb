/**
 * Brings a job's orders to every edge. Each stays in the job's row until all have it, so it outlasts
 * its gateway and waits for an edge that is away. Edges ignore a pause or a resume that comes late.
 */
import type { JobChange } from "../../sdk/api/jobs.ts";
import type { Line } from "../link/link.ts";
import type { GatewayRows } from "./cluster/gateway-rows.ts";
import type { Edges } from "./edges.ts";
import { type JobId, type JobOrder, type JobRow, type JobRows, nameOf } from "./job-rows.ts";

export type OrderKind = keyof JobRow["orders"];

export interface Delivery {
  readonly unchanged: JobChange["unchanged"];
  /** The nodes that were out of reach. */
  readonly away: readonly number[];
}

// A gateway that lives may yet have failed to store what it did.
const patienceMs = 15_000;

export interface OrderParts {
  readonly rows: JobRows;
  readonly edges: Edges;
  readonly gateways: Pick<GatewayRows, "id" | "isAlive">;
  /** Ends the rollouts that the job had by then, around the removal of its sandboxes. */
  readonly endRollouts: (job: JobId, atMs: number, remove: () => Promise<void>) => Promise<void>;
}

export class JobOrders {
  private readonly parts: OrderParts;
  /** By job and revision. */
  private readonly underWay = new Map<string, Promise<Delivery>>();

  constructor(parts: OrderParts) {
    this.parts = parts;
  }

  /** The row with a new order, in place of an earlier one of its kind. */
  add(row: JobRow, action: JobOrder["action"]): JobRow {
    const atMs = Date.now();
    // By the clock, so that it also follows those of a row that has been forgotten.
    const revision = Math.max(atMs, row.revision + 1);
    const order = { action, revision, atMs, gateway: this.parts.gateways.id, awaited: null };
    const isEnding = action === "stop" || action === "expire";
    const orders = isEnding ? { ending: order } : { ...row.orders, steering: order };
    return { ...row, revision, orders };
  }

  /** Those that no other gateway is seeing to. */
  untended({ orders }: JobRow): OrderKind[] {
    const { gateways } = this.parts;
    return (Object.keys(orders) as OrderKind[]).filter((kind) => {
      const { awaited, gateway, atMs } = orders[kind]!;
      const isOthers = gateway !== gateways.id && gateways.isAlive(gateway);
      return awaited !== null || !isOthers || Date.now() - atMs > patienceMs;
    });
  }

  /** It joins a delivery of the same order. */
  deliver(row: JobRow, kind: OrderKind): Promise<Delivery> {
    const { revision } = row.orders[kind]!;
    const name = `${nameOf(row)} ${revision}`;
    if (!this.underWay.has(name)) {
      const delivery = this.carryOut(row, kind, revision).finally(() => this.underWay.delete(name));
      this.underWay.set(name, delivery);
    }
    return this.underWay.get(name)!;
  }

  /** It is not stored, as it is repeated for as long as the job stays lapsed. */
  async pauseIdle({ project, name: job, revision }: JobRow): Promise<void> {
    await this.inPhases(this.parts.edges.serving(), [true, false], (line, workers) =>
      line.ask("steerJob", { project, job, action: "pause-idle", workers, revision }),
    );
  }

  private async carryOut(id: JobId, kind: OrderKind, revision: number): Promise<Delivery> {
    const { rows, edges, endRollouts } = this.parts;
    const { project, name: job } = id;
    const order = (await rows.find(id))?.orders[kind];
    if (order?.revision !== revision) return { unchanged: [], away: [] };
    const { action, atMs, awaited } = order;
    const nodes = edges.serving().filter((node) => awaited?.includes(node) ?? true);
    const unchanged: JobChange["unchanged"][number][] = [];
    let failures = new Map<number, unknown>();
    if (action === "pause" || action === "resume") {
      // Workers pause first and resume last, or their requests would wake the others.
      const phases = action === "pause" ? [true, false] : [false, true];
      failures = await this.inPhases(nodes, phases, async (line, workers) => {
        const answer = await line.ask("steerJob", { project, job, action, workers, revision });
        unchanged.push(...answer);
      });
    } else {
      // Workers go first, or one could take the end of its sandbox for its task's result.
      await endRollouts(id, atMs, async () => {
        failures = await this.inPhases(nodes, [true, false], (line, onlyWorkers) => {
          const selector = { labels: [], job, onlyWorkers };
          const ageMs = Math.max(0, Date.now() - atMs);
          return line.ask("removeMany", { project, selector, action, ageMs });
        });
      });
    }
    const away = [...failures.keys()];
    await rows.change(id, (row) => {
      const { [kind]: stored, ...others } = row.orders;
      if (stored?.revision !== revision) return row;
      const left = stored.awaited?.filter((node) => failures.has(node)) ?? away;
      if (left.length === stored.awaited?.length) return row;
      const own = left.length > 0 && { [kind]: { ...stored, awaited: left } };
      return { ...row, orders: { ...others, ...own } };
    });
    for (const [node, error] of failures) if (edges.isInReach(node)) throw error;
    return { unchanged, away };
  }

  /** A node that fails has no part in later phases. Gives the errors by node. */
  private async inPhases(
    nodes: readonly number[],
    phases: readonly boolean[],
    ask: (line: Line, phase: boolean) => Promise<unknown>,
  ): Promise<Map<number, unknown>> {
    const failures = new Map<number, unknown>();
    for (const phase of phases) {
      const askOne = (node: number): Promise<unknown> =>
        ask(this.parts.edges.lineTo(node), phase).catch((error) => failures.set(node, error));
      await Promise.all(nodes.filter((node) => !failures.has(node)).map(askOne));
    }
    return failures;
  }
}
