/** Results as rows of text, for the terminal and the report. The first row holds the headings. */
import { formatNumber } from "../format.ts";
import type { Results } from "./results.ts";
import type { Estimate, Interval } from "./statistics.ts";

/** With as many decimals as show two digits of the margin. */
function formatToMargin(value: number, margin: number): string {
  const digits = Math.min(12, Math.max(0, 1 - Math.floor(Math.log10(margin))));
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return value.toLocaleString("en-US", options);
}

/** `12.30 ± 0.41`. */
export function formatEstimate({ mean, high }: Estimate, signed = false): string {
  if (mean === null) return "–";
  const sign = signed && mean > 0 ? "+" : "";
  if (high === null) return sign + formatNumber(mean);
  const margin = high - mean;
  if (margin === 0) return `${sign}${formatNumber(mean)} ± 0`;
  return sign + [mean, margin].map((it) => formatToMargin(it, margin)).join(" ± ");
}

/** `0.82 [0.61, 1.1]`. A narrow one gets more digits, or it could read `1 [1, 1]`. */
function formatInterval(interval: Interval | null): string {
  if (interval === null || interval.mean === null) return "–";
  const { mean, low, high } = interval;
  if (low === null || high === null) return formatNumber(mean);
  const margin = (high - low) / 2;
  const isNarrow = margin > 0 && margin < Math.abs(mean) / 10;
  const format = (it: number): string => (isNarrow ? formatToMargin(it, margin) : formatNumber(it));
  return `${format(mean)} [${format(low)}, ${format(high)}]`;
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
