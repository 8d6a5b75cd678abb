/** The top of the report: what was simulated, and how it went. */
import type { SimulationResult } from "../../sim/result.ts";
import { describeCluster, describeUnfinished, formatSloFigures } from "../findings.ts";
import { formatCount, formatDuration, formatNumber, formatShare, formatSize } from "../format.ts";
import { card, factList, markup, table, type Content, type Markup } from "./markup.ts";

type Tile = readonly [label: string, value: string, detail: string];

function sloBadge({ slo }: SimulationResult): Content {
  if (slo.length === 0) return "";
  const missed = slo.filter((check) => !check.met).length;
  const checks = formatCount(slo.length, "SLO check");
  return missed > 0
    ? markup`<span class="badge missed">${missed} of ${checks} missed</span>`
    : markup`<span class="badge met">${checks} met</span>`;
}

export function pageHeader(result: SimulationResult): Markup {
  const { scenario } = result;
  const span = formatDuration(result.simulatedSeconds);
  const facts = factList("scenario", [
    ["Cluster", describeCluster(result)],
    ["Workload", scenario.workload],
    ["Placement", scenario.placement],
    ["Overcommit", scenario.overcommit],
    ["Simulated", `${span}, seed ${scenario.seed}, detail ${scenario.detail}`],
  ]);
  return markup`<header><p><span class="badge">Simulated, not measured</span>${sloBadge(result)}</p>
<h1>${scenario.name}</h1>${facts}</header>`;
}

function listTiles(result: SimulationResult): Tile[] {
  const { sandboxes, resources, scenario, startLatencySeconds, lifetimeSeconds } = result;
  const ifStarted = (label: string, value: string, detail: string): Tile =>
    sandboxes.started > 0 ? [label, value, detail] : [label, "–", "no sandbox started"];
  return [
    [
      "Sandboxes requested",
      formatNumber(sandboxes.requested),
      result.jobs > 0 ? `in ${formatCount(result.jobs, "job")}` : "",
    ],
    [
      "Completed",
      formatShare(sandboxes.completed, sandboxes.requested),
      describeUnfinished(result).join(", ") || "no losses",
    ],
    [
      "Peak concurrency",
      formatNumber(result.peakConcurrent),
      `mean ${formatNumber(result.meanConcurrent)}`,
    ],
    ["Peak creates", formatNumber(result.peakCreatesPerSecond), "in the best second"],
    ifStarted(
      "Start latency, p99",
      formatDuration(startLatencySeconds.p99),
      `p50 ${formatDuration(startLatencySeconds.p50)}`,
    ),
    ifStarted(
      "Lifetime, p50",
      formatDuration(lifetimeSeconds.p50),
      `p99 ${formatDuration(lifetimeSeconds.p99)}`,
    ),
    [
      "Peak CPU demand",
      formatShare(resources.peakCpuDemandCores, scenario.cpuCores),
      `${formatNumber(resources.peakCpuDemandCores)} of ${formatCount(scenario.cpuCores, "core")}`,
    ],
    [
      "Peak memory used",
      formatShare(resources.peakMemoryUsedGiB, scenario.memoryGiB),
      `${formatSize(resources.peakMemoryUsedGiB)} of ${formatSize(scenario.memoryGiB)}`,
    ],
  ];
}

export function headlineFigures(result: SimulationResult): Markup {
  const tiles = listTiles(result).map(
    ([label, value, detail]) =>
      markup`<div><dt>${label}</dt><dd class="value">${value}</dd><dd class="detail">${detail}</dd></div>\n`,
  );
  return markup`<section><h2>Simulated results</h2><dl class="tiles">${tiles}</dl></section>`;
}

export function sloCard({ slo }: SimulationResult): Markup[] {
  if (slo.length === 0) return [];
  const rows = slo.map((check) => {
    const { measured, limit } = formatSloFigures(check);
    const verdict = check.met
      ? markup`<span class="met">✓ met</span>`
      : markup`<span class="missed">✗ missed</span>`;
    return [check.name, measured, limit, verdict];
  });
  return [card("SLO checks", table("SLO checks", ["Check", "Result", "Limit", "Verdict"], rows))];
}
