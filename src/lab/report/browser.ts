/**
 * The code that runs inside the report. It gets there as the source text of these functions, so
 * each must be exported and may refer only to the others, to its arguments and to the browser.
 */
import type UPlot from "uplot";
import type * as Format from "../format.ts";
import type { Chart, Series } from "./chart.ts";

// TypeScript's DOM library would put `name`, `event` and `window` in scope in the whole project.
interface PageElement {
  textContent: string;
  readonly checked: boolean;
  readonly clientWidth: number;
  readonly clientHeight: number;
  readonly dataset: Record<string, string>;
  querySelector(selector: string): PageElement;
  querySelectorAll(selector: string): Iterable<PageElement>;
  addEventListener(type: "change", listener: () => void): void;
}
declare const document: PageElement & { readonly documentElement: PageElement };
declare const ResizeObserver: new (listener: () => void) => { observe(it: PageElement): void };
declare const uPlot: typeof UPlot;
declare function matchMedia(query: string): Pick<PageElement, "addEventListener">;
declare function getComputedStyle(it: PageElement): { getPropertyValue(name: string): string };

type Formats = typeof Format;

/** Read at each draw, so that a chart follows a change of theme. */
export function themeColor(name: string, alphaHex = ""): () => string {
  return () =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim() + alphaHex;
}

/** The series come in reverse, so that each part of a stack is painted over the taller ones. */
export function plotData(chart: Chart, shown: readonly boolean[]): UPlot.AlignedData {
  const stack: number[] = [];
  const columns = chart.series.map((series, index) => {
    const heights = series.values.map((value, point) => {
      if (value === null || !shown[index]) return null;
      if (series.shape !== "stack") return value / chart.y.size;
      stack[point] = (stack[point] ?? 0) + value / chart.y.size;
      return stack[point];
    });
    // A step is drawn up to the next point, so each run of values needs one more at its end.
    return [...heights, null].map((height, point) => height ?? heights[point - 1] ?? null);
  });
  const starts = (chart.series[0]?.values ?? []).map((_, point) => point * chart.x.step);
  return [[...starts, chart.x.end], ...columns.reverse()];
}

export function seriesOptions({ shape, color }: Series): UPlot.Series {
  const stepped = uPlot.paths.stepped?.({ align: 1 });
  return {
    stroke: themeColor(color),
    width: shape === "stack" ? 0 : 1.25,
    points: { show: false },
    ...(stepped && { paths: stepped }),
    ...(shape === "area" && { fill: themeColor(color, "33") }),
    ...(shape === "stack" && { fill: themeColor(color) }),
    ...(shape === "limit" && { dash: [6 * uPlot.pxRatio, 4 * uPlot.pxRatio] }),
  };
}

export function axisOptions(chart: Chart, format: Formats): UPlot.Axis[] {
  const font = "12px system-ui, sans-serif";
  const common = {
    font,
    labelFont: font,
    labelSize: 18,
    stroke: themeColor("muted"),
    grid: { stroke: themeColor("rule"), width: 1 },
    ticks: { show: false },
  };
  const wholeSteps = Array.from({ length: 12 }, (_, power) =>
    [1, 2, 5].map((digit) => digit * 10 ** power),
  ).flat();
  const clockSteps = [
    ...[0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30],
    ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * 60),
    ...[1, 2, 3, 4, 6, 12].map((hours) => hours * 3600),
    ...wholeSteps.map((days) => days * 86_400),
  ];
  const overTime = chart.x.kind === "seconds";
  const formatX = overTime ? format.formatElapsed : format.formatNumber;
  const formatY = (tick: number): string =>
    tick.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 4 });
  const x: UPlot.Axis = {
    ...common,
    label: overTime ? "simulated time" : "nodes, fullest first",
    size: 24,
    // Zooming in late in a run makes for long labels, such as `12d 3h 20m`.
    space: (_plot, _axis, min, max) => (max > 4 * (max - min) ? 100 : 56),
    incrs: overTime ? clockSteps : wholeSteps,
    values: (_plot, ticks) => ticks.map((tick) => formatX(tick)),
  };
  const y: UPlot.Axis = {
    ...common,
    label: chart.y.name,
    size: 46,
    values: (_plot, ticks) => ticks.map(formatY),
    ...(chart.y.whole && { incrs: wholeSteps }),
  };
  return [x, y];
}

/** The values under the pointer, a line each. */
export function describePoint(chart: Chart, position: number, format: Formats): string {
  const { kind, step, end } = chart.x;
  const point = Math.max(0, Math.min(Math.floor(position / step), Math.ceil(end / step) - 1));
  const clock = (seconds: number): string =>
    format.formatElapsed(step < 10 ? seconds : Math.round(seconds));
  const where =
    kind === "seconds"
      ? `${clock(point * step)} to ${clock(Math.min(end, (point + 1) * step))}`
      : `Rank ${format.formatNumber(point + 1)} of ${format.formatNumber(end)}`;
  const unit = chart.y.whole ? "" : ` ${chart.y.name}`.replace(" %", "%");
  const lines = chart.series.flatMap(({ label, values, shape }) => {
    const value = values[point] ?? null;
    if (value === null || (shape === "stack" && value === 0)) return [];
    return [`${label}: ${format.formatNumber(value / chart.y.size)}${unit}`];
  });
  return [where, ...lines].join("\n");
}

export function drawFigure(figure: PageElement, format: Formats): void {
  const chart = JSON.parse(figure.querySelector("script").textContent) as Chart;
  const frame = figure.querySelector(".plot");
  const readout = figure.querySelector(".readout");
  const boxes = [...figure.querySelectorAll(".legend input")];
  const size = (): { width: number; height: number } => ({
    width: frame.clientWidth,
    height: frame.clientHeight,
  });
  const data = (): UPlot.AlignedData =>
    plotData(
      chart,
      boxes.map((box) => box.checked),
    );
  const showReadout = (plot: UPlot): void => {
    const left = plot.cursor.left ?? -1;
    readout.textContent = left < 0 ? "" : describePoint(chart, plot.posToVal(left, "x"), format);
    readout.dataset.side = left < frame.clientWidth / 2 - 40 ? "right" : "left";
  };
  const options: UPlot.Options = {
    ...size(),
    padding: [10, 20, 0, 0],
    legend: { show: false },
    // Charts with the same kind of x axis share their pointer and their zoom.
    cursor: { y: false, points: { show: false }, sync: { key: chart.x.kind } },
    scales: { x: { time: false }, y: { range: (_plot, _min, max) => [0, 1.08 * (max || 1)] } },
    axes: axisOptions(chart, format),
    series: [{}, ...chart.series.map(seriesOptions).reverse()],
    hooks: { setCursor: [showReadout] },
  };
  const plot = new uPlot(options, data(), frame);
  figure.addEventListener("change", () => {
    plot.setData(data(), false);
    plot.redraw();
  });
  new ResizeObserver(() => plot.setSize(size())).observe(frame);
  for (const query of ["(prefers-color-scheme: dark)", "print"]) {
    matchMedia(query).addEventListener("change", () => plot.batch(() => plot.setSize(size())));
  }
}

export function drawFigures(format: Formats): void {
  for (const figure of document.querySelectorAll("figure")) drawFigure(figure, format);
}
