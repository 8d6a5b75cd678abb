/** The report's tables. Each function returns its cards: none when there is nothing to say. */
import type { Distribution, NodeResult, SimulationResult } from "../../sim/result.ts";
import { listLosses } from "../findings.ts";
import { formatDuration, formatNumber, formatShare, formatSize } from "../format.ts";
import { highest } from "./chart.ts";
import { card, factList, markup, table, type Content, type Fact, type Markup } from "./markup.ts";

function tableCard(
  title: string,
  headings: readonly string[],
  rows: readonly (readonly Content[])[],
): Markup[] {
  return rows.length > 0 ? [card(title, table(title, headings, rows))] : [];
}

export function lossesTable(result: SimulationResult): Markup[] {
  const rows = listLosses(result).map(({ cause, meaning, count }) => [
    markup`<span class="swatch" style="--series: var(--${cause})"></span>${cause}
<div class="detail">${meaning}</div>`,
    formatNumber(count),
    formatShare(count, result.sandboxes.requested),
  ]);
  return tableCard("Losses by cause", ["Cause", "Sandboxes", "Of requested"], rows);
}

export function durationsTable(result: SimulationResult): Markup[] {
  const statistics = ["mean", "p50", "p90", "p99", "max"] as const;
  const row = (label: string, values: Distribution, format = formatDuration): string[][] =>
    values.max > 0 ? [[label, ...statistics.map((it) => format(values[it]))]] : [];
  return tableCard(
    "Lifetimes and latency",
    ["Measure", ...statistics],
    [
      ...row("Lifetime, ready to ended", result.lifetimeSeconds),
      ...row("Start latency, requested to ready", result.startLatencySeconds),
      ...row("Slowdown, lifetime over duration", result.slowdown, (it) => `${it.toFixed(2)}×`),
      ...row("Job, first request to last end", result.jobCompletionSeconds),
    ],
  );
}

type Figure = readonly [term: string, value: number, format?: (value: number) => string];

function figuresCard(title: string, figures: readonly Figure[]): Markup[] {
  if (figures.every(([, value]) => value === 0)) return [];
  const facts = figures.map(([term, value, format = formatNumber]): Fact => [term, format(value)]);
  return [card(title, factList("facts", facts))];
}

export function mechanismTables(result: SimulationResult): Markup[] {
  const { placement, pressure, layers, trainers, fncall, failures } = result;
  return [
    ...figuresCard("Placement", [
      ["Offers to nodes", placement.offers],
      ["Offers refused", placement.refusals],
      ["Most waiting at once", placement.peakWaiting],
      ["Starts in the cloud", placement.cloudStarts],
    ]),
    ...figuresCard("Pressure", [
      ["Reclaims", pressure.reclaims],
      ["Memory reclaimed", pressure.reclaimedGiB, formatSize],
      ["Pauses", pressure.pauses],
      ["Resumes", pressure.resumes],
    ]),
    ...figuresCard("Trainers", [
      ["Preemptions", trainers.preemptions],
      ["GPU hours waiting for starts", trainers.idleGpuHours.start],
      ["GPU hours waiting for resumes", trainers.idleGpuHours.resume],
      ["GPU hours repeating lost work", trainers.idleGpuHours.redo],
    ]),
    ...figuresCard("Layers", [
      ["Fetched", layers.fetchedGiB, formatSize],
      ["Written to disk", layers.diskWrittenGiB, formatSize],
      ["Mounts from the cache", layers.cacheHitShare, formatShare],
    ]),
    ...figuresCard("FnCall pool", [
      ["Warm starts", fncall.warmStarts],
      ["Cold starts", fncall.coldStarts],
    ]),
    ...figuresCard("Failures", [
      ["Nodes", failures.nodes],
      ["Placers", failures.placers],
    ]),
  ];
}

export function poolsTable({ nodes }: SimulationResult): Markup[] {
  const pools = new Map<string, NodeResult[]>();
  for (const node of nodes) {
    const members = pools.get(node.pool) ?? [];
    members.push(node);
    pools.set(node.pool, members);
  }
  if (pools.size < 2) return [];
  const rows = [...pools].map(([name, members]) => [
    name,
    members.some((node) => node.cloud) ? "cloud" : "own",
    formatNumber(members.length),
    formatNumber(members.reduce((sum, node) => sum + node.started, 0)),
    formatNumber(highest(members.map((node) => node.peakSandboxes))),
    formatShare(highest(members.map((node) => node.peakMemoryShare))),
  ]);
  const headings = ["Pool", "Kind", "Nodes", "Started", "Most on a node", "Most memory on a node"];
  return tableCard("Node pools", headings, rows);
}

export function projectsTable({ projects, sandboxes }: SimulationResult): Markup[] {
  const rows = projects.map((it) => [
    it.project,
    ...[it.requested, it.completed, it.rejected, it.peakConcurrent].map(formatNumber),
    formatDuration(it.meanStartLatencySeconds),
  ]);
  const listed = projects.reduce((sum, it) => sum + it.requested, 0);
  return tableCard(
    listed < sandboxes.requested ? `Projects: the ${projects.length} largest` : "Projects",
    ["Project", "Requested", "Completed", "Rejected", "Peak concurrency", "Mean start latency"],
    rows,
  );
}
