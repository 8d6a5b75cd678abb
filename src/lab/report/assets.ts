/** The script and the style sheet that a report carries inside it. */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import * as format from "../format.ts";
import * as browser from "./browser.ts";
import { pageStyle } from "./style.ts";

function readUPlotFile(path: string): string {
  const text = readFileSync(createRequire(import.meta.url).resolve(`uplot/${path}`), "utf8");
  return text.trim();
}

export function reportScript(): string {
  const script = [
    `/*! uPlot\n${readUPlotFile("LICENSE")}\n*/`,
    readUPlotFile("dist/uPlot.iife.min.js"),
    ...[...Object.values(format), ...Object.values(browser)].map(String),
    `${browser.drawFigures.name}({ ${Object.keys(format).join(", ")} });`,
  ].join("\n");
  // A browser hashes a script after it has made the line ends uniform.
  return script.replace(/\r\n?/g, "\n");
}

export function reportStyle(): string {
  return readUPlotFile("dist/uPlot.min.css") + pageStyle;
}
