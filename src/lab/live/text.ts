/** Live runs and comparisons in words. */
import { formatCount, formatDuration } from "../format.ts";
import { align, formatSection, harmless, wrap } from "../summary.ts";
import { type Agreement, type Comparison, type MeasureName, measures } from "./comparison.ts";
import type { LoadResult } from "./result.ts";

export const comparisonHeadings = ["", "Simulated", "Live", "Live range", "Error", "Aim"];

export function formatError({ error }: Agreement): string {
  return error === null ? "–" : `${error < 0 ? "-" : "+"}${Math.abs(100 * error).toFixed(1)}%`;
}

export function comparisonRows(comparison: Comparison): string[][] {
  return Object.entries(comparison.measures).map(([name, agreement]) => {
    const { label, format } = measures[name as MeasureName];
    const { simulated, live, tolerance, isWithin } = agreement;
    const range = comparison.live.length > 1 ? `${format(live.min)} to ${format(live.max)}` : "";
    const aim = tolerance === null ? "" : `${100 * tolerance}%: ${isWithin ? "met" : "missed"}`;
    return [label, format(simulated), format(live.median), range, formatError(agreement), aim];
  });
}

export function notesOf({ live }: Comparison): string[] {
  return [...new Set(live.flatMap(({ notes }) => notes))];
}

function formatNotes(notes: readonly string[]): string {
  return formatSection(notes.map((it) => ["Note", wrap(harmless(it))]));
}

export function formatLoad(result: LoadResult): string {
  const { name, seed, detail, workload } = result.scenario;
  const span = formatDuration(result.finishSeconds);
  const figures = Object.values(measures).map((it) => [it.label, it.format(it.of(result))]);
  const endings = Object.entries(result.endings).map(([cause, count]) => [
    `  ${cause}`,
    `${count}`,
  ]);
  return [
    `${harmless(name)}: ${span} live (seed ${seed}, detail ${detail})\n${harmless(workload)}`,
    align([...figures, ...endings], [1]).join("\n"),
    formatNotes(result.notes),
  ].join("\n\n");
}

export function formatComparison(comparison: Comparison): string {
  const { name, seed, detail } = comparison.simulated.scenario;
  const runs = formatCount(comparison.live.length, "live run");
  return [
    `${harmless(name)}: simulated, beside the median of ${runs} (seed ${seed}, detail ${detail})`,
    align([comparisonHeadings, ...comparisonRows(comparison)], [1, 2, 3, 4]).join("\n"),
    formatNotes(notesOf(comparison)),
  ].join("\n\n");
}
