/** Results as rows of text, for the terminal and the report. The first row holds the headings. */
import { formatNumber } from "../format.ts";
import type { Results } from "./results.ts";
import type { Estimate, Interval } from "./statistics.ts";

/** `12.3 ± 0.4`, with enough digits of the mean to go with its margin. */
export function formatEstimate({ mean, high }: Estimate, signed = false): string {
  if (mean === null) return "–";
  const sign = signed && mean > 0 ? "+" : "";
  if (high === null) return sign + formatNumber(mean);
  const margin = high - mean;
  if (margin === 0) return `${sign}${formatNumber(mean)} ± 0`;
  const digits = Math.min(12, Math.max(0, 1 - Math.floor(Math.log10(margin))));
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return sign + [mean, margin].map((it) => it.toLocaleString("en-US", options)).join(" ± ");
}

/** `0.82 [0.79, 0.85]`. */
function formatInterval(interval: Interval | null): string {
  if (interval === null || interval.mean === null) return "–";
  const { mean, low, high } = interval;
  const ends =
    low === null || high === null ? "" : ` [${formatNumber(low)}, ${formatNumber(high)}]`;
  return formatNumber(mean) + ends;
}

export function describeBaseline({ baseline }: Results): string {
  return baseline.map((it) => `${it.factor}=${it.level}`).join(", ");
}

export function metricRows(results: Results, metric: string): string[][] {
  const { factors, summary, baseline, seeds } = results;
  const hasUnmet = summary.some((it) => it.unmet > 0);
  const rows = summary
    .filter((it) => it.metric === metric)
    .map((it) => {
      const paired =
        it.difference === null
          ? ["", ""]
          : [formatEstimate(it.difference, true), formatInterval(it.ratio)];
      const unmet = it.unmet > 0 ? `${it.unmet} of ${seeds.length} seeds` : "";
      return [
        ...it.levels,
        String(it.n),
        formatEstimate(it),
        ...(baseline.length > 0 ? paired : []),
        ...(hasUnmet ? [unmet] : []),
      ];
    });
  const versus = baseline.length > 0 ? [`less ${describeBaseline(results)}, paired`, "ratio"] : [];
  return [[...factors, "n", metric, ...versus, ...(hasUnmet ? ["no answer"] : [])], ...rows];
}

export function publishedRows({ factors, published }: Results): string[][] {
  const percent: Intl.NumberFormatOptions = {
    style: "percent",
    signDisplay: "exceptZero",
    maximumFractionDigits: 1,
  };
  const rows = published.map((it) => [
    ...it.levels,
    it.as === "value" ? it.metric : `${it.metric}, ${it.as}`,
    formatInterval(it.ours),
    String(it.value),
    it.relativeError?.toLocaleString("en-US", percent) ?? "–",
    it.note,
  ]);
  return [[...factors, "metric", "simulated", "published", "error", "note"], ...rows];
}
