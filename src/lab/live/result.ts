import type { SimulationResult, Timeline } from "../../sim/result.ts";

/** What both a simulated and a live run tell, under the same names. */
export interface RunFigures extends Pick<
  SimulationResult,
  | "sandboxes"
  | "peakConcurrent"
  | "startLatencySeconds"
  | "lifetimeSeconds"
  | "slowdown"
  | "finishSeconds"
  | "jobCompletionSeconds"
> {
  readonly resources: Pick<SimulationResult["resources"], "peakMemoryUsedGiB">;
  readonly trainers: Pick<SimulationResult["trainers"], "preemptions">;
  readonly timeline: Pick<
    Timeline,
    "stepSeconds" | "concurrent" | "waiting" | "memoryUsedGiB" | "maxStartLatencySeconds"
  >;
}

/** What `dsec load --json` prints. Every figure is measured, as a client sees it. */
export interface LoadResult extends RunFigures {
  readonly formatVersion: 1;
  readonly scenario: Pick<SimulationResult["scenario"], "name" | "seed" | "detail" | "workload">;
  /** Of the sandboxes that did not complete: how many had each outcome, or each refusal's code. */
  readonly endings: Readonly<Record<string, number>>;
  readonly notes: readonly string[];
}
