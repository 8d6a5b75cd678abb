/** The charts over simulated time. */
import type { SimulationResult } from "../../sim/result.ts";
import { listLosses } from "../findings.ts";
import {
  formatCount,
  formatDuration,
  formatNumber,
  formatShare,
  formatSize,
  sizeUnit,
  timeUnit,
} from "../format.ts";
import { coarsen, highest, type Chart, type Series } from "./chart.ts";

const sandboxAxis: Chart["y"] = { name: "sandboxes", size: 1, whole: true };
const timeUnitWords: Record<string, string> = { s: "seconds", min: "minutes", h: "hours" };
// Any finer, and a lone loss is a hairline that nobody sees.
const maxLossBars = 96;
// Below this share of the capacity, drawing the capacity would flatten everything else.
const minShareOfCapacity = 0.1;

function timeAxis({ timeline }: SimulationResult): Chart["x"] {
  const step = timeline.stepSeconds;
  return { kind: "seconds", step, end: step * timeline.concurrent.length };
}

function area(label: string, color: string, values: readonly number[]): Series {
  return { label, color, shape: "area", merge: "max", values };
}

function line(label: string, color: string, values: readonly number[]): Series {
  return { label, color, shape: "line", merge: "max", values };
}

function withCapacity(result: SimulationResult, capacity: number, series: Series[]): Series[] {
  const label = result.scenario.cloudNodes > 0 ? "Capacity of own nodes" : "Capacity";
  const values = result.timeline.concurrent.map(() => capacity);
  const startsHidden = series.every((it) => highest(it.values) < minShareOfCapacity * capacity);
  return [...series, { label, color: "ink", shape: "limit", merge: "max", values, startsHidden }];
}

export function concurrencyChart(result: SimulationResult): Chart {
  const { concurrent, paused } = result.timeline;
  return {
    id: "concurrency",
    title: "Concurrency",
    caption:
      `At most ${formatCount(result.peakConcurrent, "sandbox", "sandboxes")} at once, ` +
      `and ${formatNumber(result.meanConcurrent)} on average.`,
    x: timeAxis(result),
    y: sandboxAxis,
    series: [
      area("Live", "blue", concurrent),
      ...(highest(paused) > 0 ? [area("Of those, paused", "orange", paused)] : []),
    ],
  };
}

export function createsChart(result: SimulationResult): Chart {
  const { creates, peakCreatesPerSecond, stepSeconds } = result.timeline;
  const rates = creates.map((count) => count / stepSeconds);
  const mean = area(`Mean over ${formatDuration(stepSeconds)}`, "blue", rates);
  return {
    id: "creates",
    title: "Creates",
    caption:
      `${formatNumber(result.sandboxes.started)} started, ` +
      `${formatNumber(result.peakCreatesPerSecond)} of them in the best second.`,
    x: timeAxis(result),
    y: { name: "per second", size: 1, whole: false },
    series: [
      ...(stepSeconds > 1 ? [{ ...mean, merge: "mean" as const }] : []),
      line("Best second", "orange", peakCreatesPerSecond),
    ],
  };
}

export function cpuChart(result: SimulationResult): Chart {
  const { resources, timeline } = result;
  const { cpuCores } = result.scenario;
  return {
    id: "cpu",
    title: "CPU",
    caption:
      `Of ${formatCount(cpuCores, "core")}, ` +
      `requests peak at ${formatShare(resources.peakCpuRequestedCores, cpuCores)} ` +
      `and demand (use without contention) at ${formatShare(resources.peakCpuDemandCores, cpuCores)}.`,
    x: timeAxis(result),
    y: { name: "cores", size: 1, whole: false },
    series: withCapacity(result, cpuCores, [
      line("Requested", "orange", timeline.cpuRequestedCores),
      area("Demand", "blue", timeline.cpuDemandCores),
    ]),
  };
}

export function memoryChart(result: SimulationResult): Chart {
  const { resources, timeline } = result;
  const { memoryGiB } = result.scenario;
  const series = withCapacity(result, memoryGiB, [
    line("Requested", "orange", timeline.memoryRequestedGiB),
    area("Used", "blue", timeline.memoryUsedGiB),
  ]);
  const topGiB = highest(series.flatMap((it) => (it.startsHidden ? [] : it.values)));
  return {
    id: "memory",
    title: "Memory",
    caption:
      `Of ${formatSize(memoryGiB)}, ` +
      `requests peak at ${formatShare(resources.peakMemoryRequestedGiB, memoryGiB)} ` +
      `and use at ${formatShare(resources.peakMemoryUsedGiB, memoryGiB)}.`,
    x: timeAxis(result),
    y: { ...sizeUnit(topGiB), whole: false },
    series,
  };
}

export function waitingChart(result: SimulationResult): Chart {
  const { peakWaiting } = result.placement;
  return {
    id: "waiting",
    title: "Waiting",
    caption:
      peakWaiting > 0
        ? `At most ${formatNumber(peakWaiting)} requested and not yet ready.`
        : "No sandbox had to wait.",
    x: timeAxis(result),
    y: sandboxAxis,
    series: peakWaiting > 0 ? [area("Queued or starting", "purple", result.timeline.waiting)] : [],
  };
}

export function startLatencyChart(result: SimulationResult): Chart {
  const { p50, p99, max } = result.startLatencySeconds;
  const unit = timeUnit(max);
  const withoutLatency =
    result.sandboxes.started > 0 ? "Every start was instant." : "No sandbox started.";
  return {
    id: "start-latency",
    title: "Start latency",
    caption:
      max > 0
        ? `From request to ready: p50 ${formatDuration(p50)}, p99 ${formatDuration(p99)}, ` +
          `at worst ${formatDuration(max)}.`
        : withoutLatency,
    x: timeAxis(result),
    y: { name: timeUnitWords[unit.name] ?? unit.name, size: unit.size, whole: false },
    series:
      max > 0 ? [area("Slowest start", "purple", result.timeline.maxStartLatencySeconds)] : [],
  };
}

export function lossesChart(result: SimulationResult): Chart {
  const { requested, completed } = result.sandboxes;
  const series = listLosses(result).flatMap(({ cause }): Series[] => {
    const values = result.timeline.losses[cause];
    return values ? [{ label: cause, color: cause, shape: "stack", merge: "sum", values }] : [];
  });
  const axes = { x: timeAxis(result), y: sandboxAxis };
  const chart = coarsen(
    { id: "losses", title: "Losses over time", caption: "", ...axes, series },
    maxLossBars,
  );
  const unfinished = requested - completed;
  const caption =
    unfinished > 0
      ? `${formatNumber(unfinished)} (${formatShare(unfinished, requested)}) did not complete. ` +
        `Each bar covers ${formatDuration(chart.x.step)}.`
      : "No losses: every sandbox completed.";
  return { ...chart, caption };
}

export function balanceChart(result: SimulationResult): Chart {
  const { nodeSandboxesMin, nodeSandboxesMedian, nodeSandboxesMax } = result.timeline;
  const fullestStep = nodeSandboxesMax.indexOf(highest(nodeSandboxesMax));
  const then = (values: readonly number[]): string => formatNumber(values[fullestStep] ?? 0);
  return {
    id: "balance",
    title: "Sandboxes per node over time",
    caption:
      `Own nodes, sampled once a step. When the fullest held ${then(nodeSandboxesMax)}, ` +
      `the median held ${then(nodeSandboxesMedian)} and the emptiest ${then(nodeSandboxesMin)}.`,
    x: timeAxis(result),
    y: sandboxAxis,
    series: [
      line("Fullest", "orange", nodeSandboxesMax),
      { ...line("Median", "blue", nodeSandboxesMedian), merge: "mean" },
      { ...line("Emptiest", "green", nodeSandboxesMin), merge: "min" },
    ],
  };
}
