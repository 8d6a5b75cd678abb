import type { Distribution } from "../result.ts";
import type { TraceStats } from "./stats.ts";

function formatNumber(value: number): string {
  const digits = value >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en-US", digits);
}

function tableRow(label: string, cells: readonly string[]): string {
  return label.padEnd(14) + cells.map((cell) => ` ${cell.padStart(11)}`).join("");
}

const distributionKeys = ["mean", "p50", "p90", "p99", "max"] as const;

function distributionRow(label: string, values: Distribution): string {
  return tableRow(
    label,
    distributionKeys.map((key) => formatNumber(values[key])),
  );
}

export function formatStats(stats: TraceStats): string {
  const backends = Object.entries(stats.backends).map(([name, n]) => `${formatNumber(n)} ${name}`);
  const { cpuCores, memoryGiB, gpus } = stats.peakRequested;
  const requested = [`${formatNumber(cpuCores)} cores`, `${formatNumber(memoryGiB)} GiB`];
  if (gpus > 0) requested.push(`${formatNumber(gpus)} GPUs`);
  const facts = {
    Format: stats.format,
    Rows: `${formatNumber(stats.rows)} (${formatNumber(stats.rowsWithUse)} with a use curve)`,
    Backends: backends.join(", "),
    "Last arrival": `${formatNumber(stats.spanSeconds)} s`,
    "Peak at once": formatNumber(stats.peakConcurrent),
    "Peak arrivals": `${formatNumber(stats.peakArrivalsPerSecond)} in a second`,
    "Peak requested": requested.join(", "),
  };
  return [
    ...Object.entries(facts).map(([label, text]) => label.padEnd(16) + text),
    "",
    tableRow("", distributionKeys),
    distributionRow("Duration (s)", stats.durationSeconds),
    distributionRow("CPU (cores)", stats.cpuCores),
    distributionRow("Memory (MiB)", stats.memoryMiB),
  ].join("\n");
}
