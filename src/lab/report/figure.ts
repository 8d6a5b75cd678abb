import { formatElapsed, formatNumber } from "../format.ts";
import { coarsen, type Chart, type Series } from "./chart.ts";
import { embedJson, markup, table, type Markup } from "./markup.ts";

const maxTableRows = 24;
const mergeWords = { max: "highest", min: "lowest", mean: "mean", sum: "total" } as const;

function legendEntry(series: Series): Markup {
  const checked = series.startsHidden ? "" : " checked";
  return markup`<label class="${series.shape}" style="--series: var(--${series.color})">
<input type="checkbox" autocomplete="off"${checked}>${series.label}</label>`;
}

/** The chart for whoever cannot see it: a screen reader, or a mail preview that runs no script. */
function valuesTable(chart: Chart): Markup {
  const { x, y, series } = coarsen(chart, maxTableRows);
  const headings = series.map((it) => `${it.label} (${mergeWords[it.merge]})`);
  const rows = (series[0]?.values ?? []).map((_, index) => [
    x.kind === "seconds" ? formatElapsed(index * x.step) : formatNumber(index * x.step + 1),
    ...series.map(({ values }) => {
      const value = values[index] ?? null;
      return value === null ? "–" : formatNumber(value / y.size);
    }),
  ]);
  const from = x.kind === "seconds" ? "From" : "From rank";
  return markup`<details><summary>Values (${y.name})</summary>
${table(`${chart.title}: values`, [from, ...headings], rows)}</details>`;
}

/** Six digits are more than a screen can show, and take a third of the room. */
function shorten(series: Series): Series {
  const values = series.values.map((value) =>
    value === null || Number.isInteger(value) ? value : Number(value.toPrecision(6)),
  );
  return { ...series, values };
}

/** A chart's card, with the data from which the browser draws it. */
export function figure(chart: Chart): Markup {
  const heading = markup`<h3>${chart.title}</h3><p>${chart.caption}</p>`;
  if (!chart.series.some((series) => series.values.length > 0)) {
    return markup`<div class="card empty" id="${chart.id}">${heading}</div>\n`;
  }
  const data = embedJson({ ...chart, series: chart.series.map(shorten) });
  return markup`<figure class="card" id="${chart.id}"><figcaption>${heading}</figcaption>
<div class="legend" role="group" aria-label="${chart.title}: series">${chart.series.map(legendEntry)}</div>
<div class="plot" role="img" aria-label="${chart.title}. ${chart.caption}"><div class="readout"></div></div>
${valuesTable(chart)}
<script type="application/json">${data}</script></figure>\n`;
}
