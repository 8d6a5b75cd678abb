/** One panel of a chart, as options for Observable Plot. */
import * as Plot from "@observablehq/plot";
import type { Dot, Drawing, Span } from "./drawing.ts";

export interface Look {
  readonly color: string;
  readonly symbol: Plot.SymbolName;
}

export const ink = "#1b2230";
export const muted = "#586274";
export const fontSize = 12;
/** Generous, since the reader's font is unknown. */
export const characterWidth = 6.8;
export const publishedMark = { symbol: "diamond2", r: 6, strokeWidth: 1.5 } as const;

// So that a line does not hide an earlier one with the same values.
const dashes = ["none", "7 6", "2 5", "12 5 2 5"];
const maxLabelledDots = 40;

function formatTick(value: number): string {
  const notation = Math.abs(value) >= 1e4 ? "compact" : "standard";
  return value.toLocaleString("en-US", { notation, maximumSignificantDigits: 6 });
}

/** A log axis cannot show a bar's end at or below zero, so such a bar runs to the edge. */
function scaleFor(
  spans: readonly (Span | undefined)[],
  more: readonly number[],
  isLog: boolean,
): Plot.ScaleOptions & { domain: [number, number] } {
  const values = [...spans.flatMap((it) => (it ? [it.low, it.mean, it.high] : [])), ...more].filter(
    (it) => !isLog || it > 0,
  );
  const [least, most] = values.length > 0 ? [Math.min(...values), Math.max(...values)] : [1, 1];
  const common = {
    grid: true,
    label: null,
    inset: 10,
    tickSize: 0,
    tickPadding: 6,
    tickFormat: formatTick,
  };
  if (!isLog) {
    // An axis must not spread rounding noise over its length.
    const hasSpan = most - least > 1e-9 * Math.abs(most);
    const domain: [number, number] = hasSpan
      ? [least, most]
      : [Math.min(0, least), Math.max(1, 2 * most)];
    return { ...common, domain, nice: true, ticks: 5 };
  }
  const domain: [number, number] = [least / 1.15, most * 1.15];
  const decades = Math.log10(domain[1] / domain[0]);
  const [first, stride] = [Math.floor(Math.log10(domain[0])), Math.ceil(decades / 7)];
  const multiples =
    decades > 2.5 ? [1] : decades > 0.9 ? [1, 2, 5] : [1, 1.2, 1.5, 2, 3, 4, 5, 6, 8];
  const ticks = Array.from(
    { length: Math.ceil(decades) + 2 },
    (_, at) => 10 ** (first + at * stride),
  )
    .flatMap((power) => multiples.map((it) => it * power))
    .filter((it) => it >= domain[0] && it <= domain[1]);
  // A narrow range may lie between two round numbers, and then gets evenly spaced ones.
  return { ...common, type: "log", domain, ticks: ticks.length >= 2 ? ticks : 5 };
}

function valueScale(
  { neutral, logY, kind }: Drawing,
  dots: readonly Dot[],
): ReturnType<typeof scaleFor> {
  const anchor = neutral ?? (kind === "frontier" ? undefined : 0);
  const more = [...dots.flatMap((it) => it.published), ...(anchor === undefined ? [] : [anchor])];
  return scaleFor(
    dots.map((it) => it.y),
    more,
    logY,
  );
}

function neutralOf({ neutral, logY }: Drawing): number[] {
  return neutral === undefined || (logY && neutral === 0) ? [] : [neutral];
}

export interface Panel {
  readonly drawing: Drawing;
  readonly dots: readonly Dot[];
  /** The dots that the scales must span. */
  readonly spanned: readonly Dot[];
  readonly looks: ReadonlyMap<string, Look>;
  readonly width: number;
}

/** A row for each label, so that long names stay level. */
export function rowsPanel({ drawing, dots, spanned, looks, width }: Panel): Plot.PlotOptions {
  const labels = [...new Set(drawing.dots.map((it) => it.label))];
  const x = valueScale(drawing, spanned);
  const step = 11;
  const marks = [...looks].flatMap(([series, { color, symbol }], at) => {
    const own = dots.filter((it) => it.series === series);
    const y = (it: Dot): number => labels.indexOf(it.label);
    const place = { y, dy: step * (at - (looks.size - 1) / 2) };
    const drawn = own.filter((it) => it.y);
    const published = own.flatMap((it) => it.published.map((value) => ({ ...it, value })));
    return [
      Plot.ruleY(drawn, {
        ...place,
        x1: (it: Dot) => Math.max(it.y!.low, x.domain[0]),
        x2: (it: Dot) => it.y!.high,
        stroke: color,
        strokeWidth: 1.5,
      }),
      Plot.dot(drawn, { ...place, x: (it: Dot) => it.y!.mean, fill: color, symbol, r: 4 }),
      Plot.dot(published, { ...place, x: "value", stroke: color, ...publishedMark }),
      Plot.text(
        own.filter((it) => !it.y),
        {
          ...place,
          text: () => "no value",
          frameAnchor: "left",
          dx: 14,
          fill: color,
          fontSize: 10,
        },
      ),
    ];
  });
  const longest = Math.max(...labels.map((it) => it.length));
  const marginLeft = Math.min(0.45 * width, 20 + characterWidth * longest);
  const lineWidth = (marginLeft - 8) / (1.1 * fontSize);
  const lines = Math.min(4, Math.ceil((characterWidth * longest) / (marginLeft - 19)));
  const rowHeight = 14 + Math.max(step * looks.size, 13 * lines);
  return {
    ...{ marginLeft, marginTop: 4, marginBottom: 24, marginRight: 20 },
    height: 28 + rowHeight * labels.length,
    x,
    y: { type: "point", domain: [...labels.keys()], padding: 0.5, label: null },
    marks: [
      Plot.axisY({ tickSize: 0, tickFormat: (at: number) => labels[at]!, lineWidth }),
      Plot.ruleY([...labels.keys()].slice(1), { dy: -rowHeight / 2, strokeOpacity: 0.1 }),
      Plot.ruleX(neutralOf(drawing), { stroke: muted }),
      ...marks,
    ],
  };
}

export function linesPanel({ drawing, dots, spanned, looks, width }: Panel): Plot.PlotOptions {
  const isFrontier = drawing.kind === "frontier";
  const y = valueScale(drawing, spanned);
  const x = scaleFor(
    spanned.map((it) => it.x),
    [],
    drawing.logX,
  );
  const place = { x: (it: Dot) => it.x?.mean, y: (it: Dot) => it.y?.mean };
  const marks = [...looks].flatMap(([series, { color: stroke, symbol }], at) => {
    const own = dots.filter((it) => it.series === series && it.x);
    if (!isFrontier) own.sort((a, b) => a.x!.mean - b.x!.mean);
    const drawn = own.filter((it) => it.y);
    const published = own.flatMap((it) => it.published.map((value) => ({ ...it, value })));
    const bar = { stroke, strokeOpacity: 0.7 };
    const isJoined = !isFrontier || looks.size > 1 || own.every((it) => /^[-\d.]/.test(it.label));
    const labelled = isFrontier && dots.length <= maxLabelledDots ? drawn : [];
    return [
      Plot.line(isJoined ? own : [], {
        ...place,
        stroke,
        strokeWidth: 1.8,
        strokeDasharray: dashes[at % dashes.length]!,
      }),
      Plot.ruleX(
        drawn.filter((it) => it.y!.low < it.y!.high),
        {
          x: place.x,
          y1: (it: Dot) => Math.max(it.y!.low, y.domain[0]),
          y2: (it: Dot) => it.y!.high,
          ...bar,
        },
      ),
      Plot.ruleY(
        drawn.filter((it) => it.x!.low < it.x!.high),
        {
          y: place.y,
          x1: (it: Dot) => Math.max(it.x!.low, x.domain[0]),
          x2: (it: Dot) => it.x!.high,
          ...bar,
        },
      ),
      Plot.dot(drawn, { ...place, fill: stroke, symbol, r: 3.5 }),
      Plot.dot(published, { x: place.x, y: "value", stroke, ...publishedMark }),
      Plot.text(labelled, {
        ...place,
        text: "label",
        fill: stroke,
        textAnchor: "start",
        dx: 6,
        dy: -8,
        fontSize: 11,
      }),
    ];
  });
  const levels = [...new Set(spanned.flatMap((it) => it.x?.mean ?? []))];
  const position = (value: number): number => (drawing.logX ? Math.log(value) : value);
  const sorted = levels.map(position).sort((a, b) => a - b);
  const isRoomy = sorted
    .slice(1)
    .every((it, at) => (it - sorted[at]!) / (sorted.at(-1)! - sorted[0]!) > 44 / width);
  const longest = isFrontier ? Math.max(...dots.map((it) => it.label.length)) : 0;
  return {
    ...{ marginLeft: 56, marginTop: 12, marginBottom: 24, height: Math.min(320, 0.7 * width) },
    marginRight: Math.min(width / 4, Math.max(20, characterWidth * longest)),
    x: {
      ...x,
      ...(!isFrontier && isRoomy && { ticks: levels, nice: false }),
      tickFormat: (it: number) => formatTick(it) + drawing.xUnit,
    },
    y,
    marks: [Plot.ruleY(neutralOf(drawing), { stroke: muted }), ...marks],
  };
}
