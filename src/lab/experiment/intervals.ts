/** Estimates in words, and as a chart: a table with a dot and an error bar in each row. */
import { formatNumber } from "../format.ts";
import { type Content, markup, type Markup } from "../report/markup.ts";
import type { Estimate } from "./statistics.ts";

export interface Row {
  readonly levels: readonly string[];
  readonly estimate: Estimate;
  /** Names a colour of the style sheet. */
  readonly color: string;
}

export const intervalStyle = `
.intervals th, .intervals td { padding: 0 14px 0 0; vertical-align: middle; }
.intervals th:not(.figure) { min-width: 0; text-align: left; overflow-wrap: normal; }
.intervals thead th { z-index: 1; }
.intervals .bars { width: 46%; min-width: 190px; padding: 0 22px 0 14px; }
.intervals svg { display: block; width: 100%; height: 26px; overflow: visible; }
.intervals text { fill: var(--muted); font-size: 12px; text-anchor: middle; }
.intervals line { stroke: currentColor; stroke-width: 1.5; }
.intervals circle { fill: currentColor; }
.intervals .grid { stroke: var(--rule); stroke-width: 1; }
.intervals .zero { stroke: var(--muted); stroke-width: 1; }
.card:has(.intervals) { flex-basis: 520px; }
.card:has(.intervals) .scroll { max-height: none; }
.failure { display: block; text-align: left; white-space: pre-wrap; }
`;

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

/** Round values that span zero and every bar. */
function ticksFor(rows: readonly Row[]): number[] {
  const ends = rows.flatMap(({ estimate: it }) => [
    it.low ?? it.mean ?? 0,
    it.high ?? it.mean ?? 0,
  ]);
  const [least, most] = [Math.min(0, ...ends), Math.max(0, ...ends)];
  if (least === most) return [0, 1];
  const roughStep = (most - least) / 4;
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = power * ([1, 2, 5].find((it) => it * power >= roughStep) ?? 10);
  const first = Math.floor(least / step);
  return Array.from({ length: Math.ceil(most / step) - first + 1 }, (_, at) => (first + at) * step);
}

function marks({ mean, low, high }: Estimate, x: (value: number) => string): Content {
  if (mean === null) return "";
  const dot = markup`<circle cx="${x(mean)}" cy="13" r="4"/>`;
  if (low === null || high === null) return dot;
  const caps = [x(low), x(high)].map((at) => markup`<line x1="${at}" x2="${at}" y1="8" y2="18"/>`);
  return [markup`<line class="bar" x1="${x(low)}" x2="${x(high)}" y1="13" y2="13"/>`, caps, dot];
}

export function intervalChart(
  label: string,
  factors: readonly string[],
  rows: readonly Row[],
  heading: "Mean" | "Difference",
): Markup {
  const ticks = ticksFor(rows);
  const [left, right] = [ticks[0]!, ticks.at(-1)!];
  const x = (value: number): string => `${((100 * (value - left)) / (right - left)).toFixed(2)}%`;
  const axis = ticks.map((tick) => {
    const text = tick.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
    return markup`<text x="${x(tick)}" y="18">${text}</text>`;
  });
  const grid = ticks.map(
    (it) => markup`<line class="${it ? "grid" : "zero"}" x1="${x(it)}" x2="${x(it)}" y2="26"/>`,
  );
  const body = rows.map(({ levels, estimate, color }) => {
    const names = levels.map((it) => markup`<th scope="row">${it}</th>`);
    return markup`<tr>${names}<td>${formatEstimate(estimate, heading === "Difference")}</td>
<td>${estimate.n}</td><td class="bars"><svg aria-hidden="true" style="color: var(--${color})">${grid}${marks(estimate, x)}</svg></td></tr>\n`;
  });
  const names = factors.map((it) => markup`<th scope="col">${it}</th>`);
  return markup`<div class="scroll" role="group" aria-label="${label}" tabindex="0">
<table class="intervals"><thead><tr>${names}<th scope="col" class="figure">${heading}</th>
<th scope="col" class="figure">n</th><th class="bars"><svg aria-hidden="true">${axis}</svg></th></tr></thead>
<tbody>${body}</tbody></table></div>`;
}
