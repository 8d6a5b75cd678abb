/** Gathers what all gateways have heard of each edge, and stores the core's verdict. */
import { judgeSilence } from "../../../core/loss.ts";
import type { Warn } from "../../problem.ts";
import { nowMs } from "../../time.ts";
import type { Cluster } from "./cluster.ts";
import { asLost, isLost } from "./roster.ts";

// Several beats.
const outageMs = 4000;

type Sources = Pick<Cluster, "roster" | "links" | "peers" | "gateways">;

export class Losses {
  /** By node. */
  readonly heardAtMs = new Map<number, number>();
  isDoubtful = false;
  private readonly sources: Sources;
  private readonly lostAfterMs: number;
  private readonly warn: Warn;
  private trustedSinceMs = 0;
  private lookedAtMs = -Infinity;

  constructor(sources: Sources, lostAfterMs: number, warn: Warn) {
    this.sources = sources;
    this.lostAfterMs = lostAfterMs;
    this.warn = warn;
    sources.roster.listeners.add((row, before) => {
      if (row.joins !== before?.joins) this.heardAtMs.set(row.node, nowMs());
    });
  }

  /** The store has failed to answer. */
  distrust(): void {
    this.lookedAtMs = -Infinity;
  }

  /** Call it at each beat, right after the gateways and the roster have been read. */
  async look(): Promise<void> {
    const { roster } = this.sources;
    if (nowMs() - this.lookedAtMs > outageMs) this.trustedSinceMs = nowMs();
    this.lookedAtMs = nowMs();
    this.gather();
    // Each swap is against the row that was judged, so a join since then defeats it.
    const rows = [...roster.rows.values()].filter((row) => !isLost(row));
    const sightings = rows.map(({ node, awayUntilMs }) => ({
      node,
      heardAtMs: this.heardAtMs.get(node)!,
      isExcused: awayUntilMs > Date.now(),
    }));
    const { lostAfterMs, trustedSinceMs } = this;
    const verdict = judgeSilence(sightings, { lostAfterMs, trustedSinceMs }, nowMs());
    if (verdict.isDoubtful && !this.isDoubtful) {
      this.warn("most edges are silent, so none is declared lost; dsec node rm does that by hand", {
        event: "losses-suspended",
      });
    }
    ({ trustedSinceMs: this.trustedSinceMs, isDoubtful: this.isDoubtful } = verdict);
    for (const row of rows.filter(({ node }) => verdict.lost.includes(node))) {
      if ((await roster.swap(asLost(row))) === null) continue;
      this.warn(
        `node ${row.node} (${row.name}) is lost, with its sandboxes: no gateway reaches it`,
        { event: "node-lost", node: row.node, name: row.name, epoch: row.epoch },
      );
    }
  }

  private gather(): void {
    const { links, peers, gateways } = this.sources;
    const stored = [...gateways.others.values()].map((it) => ({
      nodes: it.reaches,
      atMs: it.movedAtMs,
    }));
    const own = { nodes: links.vouchedFor(), atMs: nowMs() };
    for (const { nodes, atMs } of [own, ...stored, ...peers.vouchers()]) {
      for (const node of nodes) {
        this.heardAtMs.set(node, Math.max(atMs, this.heardAtMs.get(node) ?? 0));
      }
    }
  }
}
