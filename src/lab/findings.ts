/** What the terminal summary and the HTML report both say about a result. */
import { lossCauses, type LossCause, type SimulationResult, type SloCheck } from "../sim/result.ts";
import { formatCount, formatDuration, formatNumber, formatSize } from "./format.ts";

export interface Loss {
  readonly cause: LossCause;
  readonly meaning: string;
  readonly count: number;
}

/** The causes that occurred, the commonest first. */
export function listLosses(result: SimulationResult): Loss[] {
  return (Object.keys(lossCauses) as LossCause[])
    .map((cause) => ({ cause, meaning: lossCauses[cause], count: result.losses[cause] }))
    .filter((loss) => loss.count > 0)
    .sort((a, b) => b.count - a.count);
}

/** `3 rejected`, `1 lost`: only the kinds that occurred. */
export function describeUnfinished({ sandboxes }: SimulationResult): string[] {
  return (["rejected", "killed", "lost"] as const)
    .filter((kind) => sandboxes[kind] > 0)
    .map((kind) => `${formatNumber(sandboxes[kind])} ${kind}`);
}

export function describeCluster({ scenario }: SimulationResult): string {
  const own = [
    formatCount(scenario.nodes, "node"),
    formatCount(scenario.cpuCores, "core"),
    formatSize(scenario.memoryGiB),
    formatCount(scenario.placers, "placer"),
  ].join(", ");
  if (scenario.cloudNodes === 0) return own;
  return `${own}, plus ${formatCount(scenario.cloudNodes, "cloud node")}`;
}

/** What the run itself cost: the only figures that are measured, not simulated. */
export function describeRun(result: SimulationResult): string {
  const events = formatCount(result.events, "event");
  const memory = formatSize(result.peakRssMiB / 1024);
  return `${events} in ${formatDuration(result.wallSeconds)} of real time, ${memory} peak RSS`;
}

/** Keeps all digits where rounding would make a near miss look equal to its limit. */
export function formatSloFigures(check: SloCheck): { measured: string; limit: string } {
  const rounded = { measured: formatNumber(check.measured), limit: formatNumber(check.limit) };
  if (check.met || rounded.measured !== rounded.limit) return rounded;
  return { measured: String(check.measured), limit: String(check.limit) };
}

export function totalIdleGpuHours({ trainers }: SimulationResult): number {
  const { start, resume, redo } = trainers.idleGpuHours;
  return start + resume + redo;
}
