/** Sets a simulated run beside live runs of the same scenario. */
import { median } from "simple-statistics";
import type { SimulationResult } from "../../sim/result.ts";
import { formatDuration, formatNumber, formatSize } from "../format.ts";
import type { LoadResult, RunFigures } from "./result.ts";

interface Measure {
  readonly label: string;
  readonly of: (run: RunFigures) => number;
  readonly format: (value: number) => string;
  /** The error that the project aims to stay within. */
  readonly tolerance?: number;
}

function count(label: string, of: Measure["of"]): Measure {
  return { label, of, format: formatNumber };
}

function time(label: string, of: Measure["of"], tolerance?: number): Measure {
  return { label, of, format: formatDuration, ...(tolerance !== undefined && { tolerance }) };
}

export const measures = {
  completedPerSecond: {
    ...count("Throughput, a second", (it) => it.sandboxes.completed / (it.finishSeconds || 1)),
    tolerance: 0.1,
  },
  peakMemoryUsedGiB: {
    label: "Peak memory",
    of: (it) => it.resources.peakMemoryUsedGiB,
    format: formatSize,
    tolerance: 0.1,
  },
  finishSeconds: time("Completion time", (it) => it.finishSeconds, 0.1),
  startLatencyP50Seconds: time("Start latency, p50", (it) => it.startLatencySeconds.p50, 0.1),
  startLatencyP99Seconds: time("Start latency, p99", (it) => it.startLatencySeconds.p99, 0.25),
  slowdownP50: count("Slowdown, p50", (it) => it.slowdown.p50),
  slowdownP99: count("Slowdown, p99", (it) => it.slowdown.p99),
  peakConcurrent: count("Peak concurrency", (it) => it.peakConcurrent),
  completed: count("Completed", (it) => it.sandboxes.completed),
  rejected: count("Rejected", (it) => it.sandboxes.rejected),
  killed: count("Killed", (it) => it.sandboxes.killed),
  lost: count("Lost", (it) => it.sandboxes.lost),
} satisfies Record<string, Measure>;
export type MeasureName = keyof typeof measures;

export interface Agreement {
  readonly simulated: number;
  /** Over the live runs. */
  readonly live: { readonly median: number; readonly min: number; readonly max: number };
  /** The simulated figure over the live median, less one. Null if only the median is zero. */
  readonly error: number | null;
  readonly tolerance: number | null;
  /** Null without a tolerance. */
  readonly isWithin: boolean | null;
}

/** What `dsec compare --json` prints. */
export interface Comparison {
  readonly formatVersion: 1;
  readonly measures: Readonly<Record<MeasureName, Agreement>>;
  readonly simulated: SimulationResult;
  readonly live: readonly LoadResult[];
}

function agreementOn(measure: Measure, model: RunFigures, runs: readonly RunFigures[]): Agreement {
  const [simulated, values] = [measure.of(model), runs.map(measure.of)];
  const live = { median: median(values), min: Math.min(...values), max: Math.max(...values) };
  const error =
    simulated === live.median ? 0 : live.median === 0 ? null : simulated / live.median - 1;
  const { tolerance = null } = measure;
  const isWithin = tolerance === null ? null : Math.abs(error ?? Infinity) <= tolerance;
  return { simulated, live, error, tolerance, isWithin };
}

/** There is at least one live run. */
export function compareRuns(simulated: SimulationResult, live: readonly LoadResult[]): Comparison {
  const all = Object.entries(measures).map(([name, it]) => [
    name,
    agreementOn(it, simulated, live),
  ]);
  const agreements = Object.fromEntries(all) as Comparison["measures"];
  return { formatVersion: 1, measures: agreements, simulated, live };
}
