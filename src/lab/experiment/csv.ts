import { formatTextCell } from "../../sim/trace/cells.ts";
import { runColumns, summaryColumns } from "./columns.ts";
import type { Results } from "./results.ts";
import type { Estimate } from "./statistics.ts";

type Value = string | number | null;

function toCsv(rows: readonly (readonly Value[])[]): string {
  const format = (it: Value): string =>
    typeof it === "string" && !/^-[\d.]+$/.test(it) ? formatTextCell(it) : String(it ?? "");
  return rows.map((row) => `${row.map(format).join(",")}\n`).join("");
}

function valuesOf(estimate: Estimate | null): Value[] {
  return (["n", "mean", "sd", "low", "high"] as const).map((key) => estimate?.[key] ?? null);
}

export function runsCsv({ factors, metrics, runs }: Results): string {
  const rows = runs.flatMap(({ levels, seed, status, values }) =>
    metrics.map((metric, column) => [...levels, seed, status, metric, values[column] ?? null]),
  );
  return toCsv([[...factors, ...runColumns], ...rows]);
}

export function summaryCsv({ factors, summary }: Results): string {
  const rows = summary.map((it) => [
    ...it.levels,
    it.metric,
    ...valuesOf(it),
    ...valuesOf(it.difference),
    ...(["n", "mean", "low", "high"] as const).map((key) => it.ratio?.[key] ?? null),
  ]);
  return toCsv([[...factors, ...summaryColumns], ...rows]);
}
