import type { SloCheck } from "../../sim/result.ts";

export const resourceNames = {
  cpu: "CPU",
  memory: "memory",
  disk: "disk",
  gpus: "GPUs",
  slots: "sandbox slots",
  "start-rate": "start rate",
  "layer-bandwidth": "layer bandwidth",
  quota: "quota",
} as const;
export type Resource = keyof typeof resourceNames;

/** One simulation. */
export interface PlanRun {
  readonly nodes: number;
  /** The workload as a multiple of the scenario's. */
  readonly load: number;
  readonly seed: number;
  /** On the unlimited cluster, in which case `nodes` is its number of kinds of node. */
  readonly unlimited: boolean;
  /** The limits that were lifted, to find the one that binds. */
  readonly relaxed: readonly Resource[];
  readonly met: boolean;
  readonly slo: readonly SloCheck[];
}

export interface Binding {
  /** Null if the runs single out none. */
  readonly resource: Resource | null;
  /** Every resource that the runs implicate, `resource` first. */
  readonly resources: readonly Resource[];
  readonly evidence: string;
}

/** No scheduler meets the SLO with fewer nodes, even if it knows the future. */
export interface Bound {
  /** Not rounded. */
  readonly nodes: number;
  readonly resource: Resource;
}

export interface PoolCost {
  readonly pool: string;
  readonly cloud: boolean;
  readonly nodes: number;
  readonly nodeHours: number;
  /** Null without a price. */
  readonly money: number | null;
}

export interface Cost {
  readonly hours: number;
  readonly nodeHours: number;
  /** Null unless every pool has a price. */
  readonly money: number | null;
  readonly pools: readonly PoolCost[];
}

export interface Margin {
  readonly holdsWithOneFewer: boolean;
  /** The first size from the answer up that meets the SLO, and does with one node fewer. */
  readonly nodes: number | null;
}

/** What `dsec plan --json` prints. Where nothing meets the SLO, the answer's fields are null. */
export interface PlanResult {
  readonly formatVersion: 1;
  readonly scenario: string;
  readonly find: "nodes" | "load";
  readonly met: boolean;
  /** Why nothing meets the SLO. */
  readonly reason: string | null;
  /** Own nodes. */
  readonly nodes: number | null;
  /** Of those nodes together. */
  readonly capacity: { readonly cpuCores: number; readonly memoryGiB: number } | null;
  /** The workload as a multiple of the scenario's. */
  readonly load: number | null;
  /** With these as `--set`, `dsec sim` repeats the answer's run. */
  readonly set: readonly string[];
  /** Every smaller size was run and missed, or cannot hold the peak of the requests. */
  readonly exact: boolean;
  /** At the answer, or else in the run that gave the reason: the worst of the seeds. */
  readonly slo: readonly (SloCheck & { readonly best: number })[];
  /** The run that missed, one step past the answer. */
  readonly missed: PlanRun | null;
  /** What each seed would have answered alone. */
  readonly seeds: readonly {
    readonly seed: number;
    readonly nodes: number;
    readonly load: number;
  }[];
  readonly binding: Binding | null;
  /** At the answer's load. Null unless the SLO limits start latency, rejections and kills. */
  readonly bound: Bound | null;
  readonly cost: Cost | null;
  readonly margin: Margin | null;
  readonly notes: readonly string[];
  readonly runs: readonly PlanRun[];
}
