import type { Distribution, SimulationResult } from "../sim/result.ts";
import {
  describeCluster,
  describeRun,
  describeUnfinished,
  formatSloFigures,
  listLosses,
  totalIdleGpuHours,
} from "./findings.ts";
import { formatCount, formatDuration, formatNumber, formatShare, formatSize } from "./format.ts";

/** A label and its lines. A row without lines is left out. */
type Row = readonly [label: string, lines: readonly string[]];

const labelColumns = 15;
const textColumns = 100 - labelColumns;

/** Spells out whatever could move the cursor, forge a line or reverse the text around it. */
export function harmless(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Lines of whole pieces: words, or phrases that should stay together. */
function fill(pieces: readonly string[]): string[] {
  const lines: string[] = [];
  let line = "";
  for (const piece of pieces) {
    if (line !== "" && line.length + 1 + piece.length > textColumns) {
      lines.push(line);
      line = piece;
    } else {
      line = line === "" ? piece : `${line} ${piece}`;
    }
  }
  return [...lines, line];
}

export function wrap(text: string): string[] {
  return fill(text.split(" "));
}

function wrapList(items: readonly string[]): string[] {
  return fill(items.map((item, index) => (index < items.length - 1 ? `${item},` : item)));
}

/** Pads cells into columns; those whose index is in `rightAligned` hold numbers. */
export function align(
  rows: readonly (readonly string[])[],
  rightAligned: readonly number[],
): string[] {
  const pad = (cell: string, column: number): string => {
    const width = Math.max(...rows.map((row) => row[column]?.length ?? 0));
    return rightAligned.includes(column) ? cell.padStart(width) : cell.padEnd(width);
  };
  return rows.map((row) => row.map(pad).join("  ").trimEnd());
}

/** A row of the phrases whose amount is not zero. */
function phrases(label: string, ...candidates: (readonly [amount: number, text: string])[]): Row {
  const said = candidates.filter(([amount]) => amount > 0).map(([, text]) => text);
  return [label, said.length > 0 ? wrapList(said) : []];
}

function counted(count: number, noun: string): [amount: number, text: string] {
  return [count, formatCount(count, noun)];
}

function scenarioRows(result: SimulationResult): Row[] {
  const { workload, placement, overcommit } = result.scenario;
  return [
    ["Cluster", wrap(describeCluster(result))],
    ["Workload", wrap(harmless(workload))],
    ["Policy", wrap(harmless(`placement ${placement}; overcommit ${overcommit}`))],
  ];
}

function outcomeRows(result: SimulationResult): Row[] {
  const { requested, started, completed } = result.sandboxes;
  if (requested === 0) return [["Sandboxes", ["none requested"]]];
  const outcomes = [
    `${formatNumber(requested)} requested`,
    `${formatNumber(completed)} completed (${formatShare(completed, requested)})`,
    ...describeUnfinished(result),
  ];
  const losses = listLosses(result).map((loss) => [formatNumber(loss.count), loss.meaning]);
  return [
    ["Sandboxes", wrapList(outcomes)],
    ["Losses", align(losses, [0])],
    phrases(
      "Concurrency",
      [started, `peak ${formatNumber(result.peakConcurrent)}`],
      [started, `mean ${formatNumber(result.meanConcurrent)}`],
      [started, `${formatCount(result.peakCreatesPerSecond, "create")} in the best second`],
    ),
  ];
}

function resourceRows({ resources, scenario, sandboxes }: SimulationResult): Row[] {
  if (sandboxes.started === 0) return [];
  const cores = (amount: number): string => formatCount(amount, "core");
  const cells = (verb: string, amount: number, capacity: number, format = cores): string[] => [
    verb,
    format(amount),
    `(${formatShare(amount, capacity)})`,
  ];
  const lines = align(
    [
      [
        ...cells("requested", resources.peakCpuRequestedCores, scenario.cpuCores),
        ...cells(" demand", resources.peakCpuDemandCores, scenario.cpuCores),
      ],
      [
        ...cells("requested", resources.peakMemoryRequestedGiB, scenario.memoryGiB, formatSize),
        ...cells(" used", resources.peakMemoryUsedGiB, scenario.memoryGiB, formatSize),
      ],
    ],
    [1, 2, 4, 5],
  ).map((line) => line.replace(/\)$/, " of capacity)"));
  return [
    ["Peak CPU", lines.slice(0, 1)],
    ["Peak memory", lines.slice(1)],
  ];
}

function distributionRows(result: SimulationResult): Row[] {
  const statistics = ["mean", "p50", "p90", "p99", "max"] as const;
  const candidates: [string, Distribution, (value: number) => string][] = [
    ["Lifetime", result.lifetimeSeconds, formatDuration],
    ["Start latency", result.startLatencySeconds, formatDuration],
    ["Slowdown", result.slowdown, (factor) => `${factor.toFixed(2)}x`],
    ["Job time", result.jobCompletionSeconds, formatDuration],
  ];
  const shown = candidates.filter(([, distribution]) => distribution.max > 0);
  if (shown.length === 0) return [];
  const cells = shown.map(([, values, format]) => statistics.map((it) => format(values[it])));
  const labels = ["", ...shown.map(([label]) => label)];
  const lines = align([statistics, ...cells], [0, 1, 2, 3, 4]);
  return lines.map((line, index) => [labels[index] ?? "", [line]]);
}

function mechanismRows(result: SimulationResult): Row[] {
  const { placement, pressure, layers, fncall, failures, trainers } = result;
  const idleGpuHours = totalIdleGpuHours(result);
  const reclaimed = formatSize(pressure.reclaimedGiB);
  return [
    phrases(
      "Placement",
      counted(placement.offers, "offer"),
      [placement.refusals, `${formatShare(placement.refusals, placement.offers)} refused`],
      [placement.peakWaiting, `at most ${formatNumber(placement.peakWaiting)} waiting`],
      counted(placement.cloudStarts, "cloud start"),
    ),
    phrases(
      "Pressure",
      [pressure.reclaims, `${formatCount(pressure.reclaims, "reclaim")} (${reclaimed})`],
      counted(pressure.pauses, "pause"),
      counted(pressure.resumes, "resume"),
    ),
    phrases(
      "Layers",
      [layers.fetchedGiB, `${formatSize(layers.fetchedGiB)} fetched`],
      [layers.diskWrittenGiB, `${formatSize(layers.diskWrittenGiB)} written to disk`],
      [layers.cacheHitShare, `${formatShare(layers.cacheHitShare)} cache hits`],
    ),
    phrases(
      "FnCall",
      counted(fncall.warmStarts, "warm start"),
      counted(fncall.coldStarts, "cold start"),
    ),
    phrases("Failures", counted(failures.nodes, "node"), counted(failures.placers, "placer")),
    phrases("Trainers", counted(trainers.preemptions, "preemption"), [
      idleGpuHours < 0.01 ? 0 : idleGpuHours,
      formatCount(idleGpuHours, "idle GPU hour"),
    ]),
  ];
}

function closingRows(result: SimulationResult): Row[] {
  const checks = result.slo.map((check) => {
    const { measured, limit } = formatSloFigures(check);
    return [check.met ? "met" : "MISSED", harmless(check.name), measured, `limit ${limit}`];
  });
  return [
    ["SLO", align(checks, [2])],
    ...result.notes.map((note): Row => ["Note", wrap(harmless(note))]),
    ["Run", [describeRun(result)]],
    ["Digest", [harmless(result.decisionDigest)]],
  ];
}

export function formatSection(rows: readonly Row[]): string {
  return rows
    .flatMap(([label, lines]) =>
      lines.map((line, index) => (index === 0 ? label : "").padEnd(labelColumns) + line),
    )
    .join("\n");
}

/** Plain text for a terminal of 100 columns, without a final newline. */
export function formatSummary(result: SimulationResult): string {
  const { name, seed, detail } = result.scenario;
  const span = formatDuration(result.simulatedSeconds);
  const title = `${harmless(name)}: ${span} simulated (seed ${seed}, detail ${detail})`;
  const sections = [
    scenarioRows(result),
    [...outcomeRows(result), ...resourceRows(result), ...mechanismRows(result)],
    distributionRows(result),
    closingRows(result),
  ];
  return `${title}\n${sections.map(formatSection).filter(Boolean).join("\n\n")}`;
}
