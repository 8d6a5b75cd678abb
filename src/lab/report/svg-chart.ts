/** A chart as one SVG file. Plot draws its titles and legends in HTML, so those are laid out here. */
import * as Plot from "@observablehq/plot";
import { parseHTML } from "linkedom";
import type { Drawing } from "./drawing.ts";
import { markup, type Markup, trusted } from "./markup.ts";
import { characterWidth, fontSize, ink, linesPanel, type Look, muted } from "./svg-panel.ts";
import { publishedMark, rowsPanel } from "./svg-panel.ts";

/** Full-width parts, stacked from the top. */
interface Band {
  readonly height: number;
  readonly content: Markup;
}

/** What is used of the DOM, whose own types the project leaves out. */
interface SvgElement {
  readonly localName: string;
  readonly outerHTML: string;
  readonly childNodes: readonly unknown[];
  readonly attributes: Iterable<{ readonly name: string; readonly value: string }>;
  querySelectorAll(selector: string): Iterable<SvgElement>;
  setAttribute(name: string, value: string): void;
  removeAttribute(name: string): void;
  remove(): void;
}

const width = 800;
const padding = 16;
const innerWidth = width - 2 * padding;
const colors =
  "#1f66cc #cf6a0a #0f8a6c #c2306b #7d4fc9 #586274 #8a6d00 #0b8fb3 #b3261e #5c8a14".split(" ");
const symbols = ["circle", "square", "triangle", "cross", "star", "wye"] as const;

function plot(options: Plot.PlotOptions): Markup {
  const { document } = parseHTML("<html></html>") as { document: unknown };
  const svg = Plot.plot({ ...options, document }) as SvgElement;
  for (const name of ["class", "font-family", "font-size"]) svg.removeAttribute(name);
  svg.setAttribute("overflow", "visible");
  for (const element of svg.querySelectorAll("*")) {
    if (
      element.localName === "style" ||
      (element.localName === "g" && element.childNodes.length === 0)
    )
      element.remove();
    for (const { name, value } of [...element.attributes]) {
      element.setAttribute(name, value.replace(/(\.\d\d)\d+/g, "$1"));
    }
  }
  // A user's words are only ever in text nodes, which the serialiser escapes.
  return trusted(svg.outerHTML);
}

function textBand(text: string, style: Plot.TextOptions = {}, size = fontSize): Band {
  const perLine = Math.floor((innerWidth / characterWidth) * (fontSize / size));
  const lines =
    text.match(new RegExp(`\\S.{0,${perLine - 1}}(?=\\s|$)|\\S{${perLine}}`, "gu")) ?? [];
  const height = lines.length * (size + 4) + 4;
  const options = { frameAnchor: "top-left", fontSize: size, lineHeight: 1.3, ...style } as const;
  const marks = [Plot.text([lines.join("\n")], options)];
  return { height, content: plot({ width: innerWidth, height, margin: 0, marks }) };
}

function legendBand(looks: ReadonlyMap<string, Look>, hasPublished: boolean): Band {
  const entries: [string, Plot.DotOptions][] = [...looks]
    .filter(([name]) => name !== "")
    .map(([name, { color, symbol }]) => [name, { fill: color, symbol, r: 4 }]);
  if (hasPublished) entries.push(["published", { stroke: ink, ...publishedMark }]);
  let [left, top] = [0, 0];
  const marks = entries.flatMap(([name, look]) => {
    const entryWidth = 34 + characterWidth * name.length;
    if (left > 0 && left + entryWidth > innerWidth) [left, top] = [0, top + 20];
    const place = { frameAnchor: "top-left", dx: left + 7, dy: top + 10 } as const;
    left += entryWidth;
    return [
      Plot.dot([0], { ...place, ...look }),
      Plot.text([name], { ...place, dx: place.dx + 12, lineAnchor: "middle" }),
    ];
  });
  const height = entries.length > 0 ? top + 26 : 2;
  return { height, content: plot({ width: innerWidth, height, margin: 0, marks }) };
}

function panelBands(drawing: Drawing, looks: ReadonlyMap<string, Look>): Band[] {
  const names = [...new Set(drawing.dots.map((it) => it.panel))];
  const columns = Math.min(names.length, drawing.kind !== "rows" && names.length % 3 === 0 ? 3 : 2);
  const panelWidth = innerWidth / columns;
  const panels = names.map((name, at): Band => {
    const dots = drawing.dots.filter((it) => it.panel === name);
    const panel = {
      drawing,
      dots,
      spanned: drawing.ownScales ? dots : drawing.dots,
      looks,
      width: panelWidth,
    };
    const options = drawing.kind === "rows" ? rowsPanel(panel) : linesPanel(panel);
    const top = name === "" ? 0 : 22;
    const heading =
      name && markup`<text x="${options.marginLeft!}" y="-6" font-weight="600">${name}</text>`;
    const body = plot({ ...options, width: panelWidth });
    return {
      height: top + options.height! + 4,
      content: markup`<g transform="translate(${(at % columns) * panelWidth},${top})">${heading}${body}</g>`,
    };
  });
  return Array.from({ length: Math.ceil(panels.length / columns) }, (_, row) => {
    const inRow = panels.slice(row * columns, (row + 1) * columns);
    return { height: inRow[0]!.height, content: markup`${inRow.map((it) => it.content)}` };
  });
}

/** The same drawing gives the same bytes. The background keeps it legible on a dark page. */
export function drawChart(drawing: Drawing): string {
  const { kind, title, caption, dots } = drawing;
  const looks = new Map(
    [...new Set(dots.map((it) => it.series))].map((name, at): [string, Look] => [
      name,
      { color: colors[at % colors.length]!, symbol: symbols[at % symbols.length]! },
    ]),
  );
  const xLabel = drawing.xLabel + (drawing.logX ? " (log scale)" : "");
  const yLabel = drawing.yLabel + (drawing.logY ? " (log scale)" : "");
  const bands = [
    textBand(title, { fontWeight: 600 }, 15),
    textBand(caption, { fill: muted }),
    legendBand(
      looks,
      dots.some((it) => it.published.length > 0),
    ),
    textBand(kind === "rows" ? xLabel : `↑ ${yLabel}`),
    ...panelBands(drawing, looks),
    textBand(`${kind === "rows" ? yLabel : xLabel} →`, { frameAnchor: "top-right" }),
  ];
  let top = padding;
  const parts = bands.map((band) => {
    const part = markup`<g transform="translate(${padding},${top})">${band.content}</g>\n`;
    top += Math.ceil(band.height);
    return part;
  });
  const height = top + padding / 2;
  const { source } =
    markup`<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" color="${ink}" fill="${ink}" font-family="system-ui, sans-serif" font-size="${fontSize}">
<title>${title}: ${yLabel}</title>
<rect width="${width}" height="${height}" rx="6" fill="#fff"/>
${parts}</svg>
`;
  // XML has no way to write these, and one of them would void the whole file.
  return source.replace(/(?![\t\n])[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, "\uFFFD");
}
