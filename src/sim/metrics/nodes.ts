/** How sandboxes are spread over own nodes, and how long cloud nodes hold any. */
import type { Clock } from "../engine/engine.ts";
import { type Column, Level } from "./timeline.ts";

interface Occupancy {
  readonly cloud: boolean;
  readonly sandboxes: number;
}

/** Looks at the nodes once in each step of the timeline, so it costs a sandbox nothing. */
export class Balance {
  private readonly own: readonly Occupancy[];
  private readonly counts: Int32Array;
  private readonly clock: Clock;
  private seenAtMs = 0;
  private fullestArea = 0;
  private totalArea = 0;

  constructor(nodes: readonly Occupancy[], clock: Clock) {
    this.own = nodes.filter((node) => !node.cloud);
    this.counts = new Int32Array(this.own.length);
    this.clock = clock;
  }

  get imbalance(): number {
    return this.totalArea > 0 ? (this.fullestArea * this.own.length) / this.totalArea : 1;
  }

  /** Of two merged steps the earlier stays, so that all three are of one instant. */
  columns(): Record<"nodeMin" | "nodeMedian" | "nodeMax", Column> {
    const { counts } = this;
    const merge = (earlier: number): number => earlier;
    return {
      nodeMin: { take: () => this.sortedCounts()[0]!, merge },
      nodeMedian: { take: () => counts[counts.length >> 1]!, merge },
      nodeMax: { take: () => counts.at(-1)!, merge },
    };
  }

  private sortedCounts(): Int32Array {
    const { counts, clock } = this;
    const stepMs = clock.nowMs - this.seenAtMs;
    this.seenAtMs = clock.nowMs;
    this.own.forEach(({ sandboxes }, at) => {
      counts[at] = sandboxes;
      this.totalArea += sandboxes * stepMs;
    });
    this.fullestArea += counts.sort().at(-1)! * stepMs;
    return counts;
  }
}

/** No step ends for these levels, so their `stepArea` covers the whole run. */
export class CloudUse {
  readonly occupiedNodes = new Level();
  readonly sandboxes = new Level();

  /** After the node's count has changed by `sign`. */
  note(node: Occupancy, sign: 1 | -1, nowMs: number): void {
    this.sandboxes.add(sign, nowMs);
    if (node.sandboxes === (sign > 0 ? 1 : 0)) this.occupiedNodes.add(sign, nowMs);
  }
}
