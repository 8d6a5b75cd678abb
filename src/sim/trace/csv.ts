/** CSV rows with the line that each starts on. */
import Papa from "papaparse";
import { limits } from "./limits.ts";
import { lineError } from "./problems.ts";
import { countNewlines, type Newline, type TextFile } from "./text-file.ts";

export const delimiters = [",", ";", "\t", "|"] as const;
export type Delimiter = (typeof delimiters)[number];

export interface CsvRows {
  readonly rows: readonly string[][];
  readonly lineOf: (index: number) => number;
}

export function splitLine(line: string, delimiter: Delimiter): string[] {
  return Papa.parse<string[]>(line.trimEnd(), { delimiter, newline: "\n" }).data[0] ?? [];
}

function dropLines(text: string, count: number, newline: Newline): string {
  let start = 0;
  for (let left = count; left > 0; left--) {
    start = text.indexOf(newline, start) + 1;
    if (start === 0) return "";
  }
  return text.slice(start);
}

function startLines(rows: readonly string[][], firstLine: number, newline: Newline): number[] {
  let next = firstLine;
  return rows.map((cells) => {
    const line = next;
    next += cells.reduce((sum, cell) => sum + countNewlines(cell, newline), 1);
    return line;
  });
}

/**
 * Without quotes CSV is only splitting. Doing that here, into rows of the right size, makes reading
 * a trace much faster than the general parser does.
 */
function splitUnquoted(
  text: string,
  delimiter: Delimiter,
  newline: Newline,
  width: number,
): string[][] {
  const [delimiterCode, newlineCode] = [delimiter.charCodeAt(0), newline.charCodeAt(0)];
  const rows: string[][] = [];
  let cells = new Array<string>(width);
  let [count, start] = [0, 0];
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code !== delimiterCode && code !== newlineCode) continue;
    cells[count++] = at === start ? "" : text.slice(start, at);
    start = at + 1;
    if (code !== newlineCode) continue;
    if (count < width) cells.length = count;
    rows.push(cells);
    cells = new Array<string>(width);
    count = 0;
  }
  return rows;
}

/** Lines above `fromLine` are not parsed, so a stray quote in a title does no harm. */
export async function* readCsv(
  file: TextFile,
  delimiter: Delimiter,
  fromLine: number,
  usualWidth: number,
): AsyncGenerator<CsvRows, void> {
  const { path, newline } = file;
  // A row whose quoted cell goes on in the next chunk.
  let open = { text: "", line: fromLine };
  const neverClosed = (): Error => lineError(path, open.line, "a quote is opened and never closed");

  for await (const chunk of file.chunks) {
    const firstLine = open.line;
    const endLine = chunk.firstLine + chunk.lineCount;
    if (endLine <= fromLine) continue;
    if (open.text.length > limits.lineChars) throw neverClosed();
    if (open.text !== "" && !chunk.text.includes('"')) {
      open.text += chunk.text;
      continue;
    }
    const text = open.text + dropLines(chunk.text, fromLine - chunk.firstLine, newline);
    if (!text.includes('"')) {
      const rows = splitUnquoted(text, delimiter, newline, usualWidth);
      yield { rows, lineOf: (index) => firstLine + index };
      open = { text: "", line: endLine };
      continue;
    }
    const { data, errors } = Papa.parse<string[]>(text, { delimiter, newline });
    const isRowPerLine = data.length === endLine - firstLine + 1;
    const lines = isRowPerLine ? undefined : startLines(data, firstLine, newline);
    const lineOf = (index: number): number => lines?.[index] ?? firstLine + index;

    // The last row is either the nothing after the last newline, or unfinished.
    const [error] = errors;
    const rowCount = error?.row ?? data.length - 1;
    yield { rows: data.slice(0, rowCount), lineOf };
    if (error !== undefined && error.code !== "MissingQuotes") {
      const cause = 'a quoted cell does not end at its closing quote; write a quote in it as ""';
      throw lineError(path, lineOf(rowCount), cause);
    }
    const line = lineOf(rowCount);
    open = { text: error === undefined ? "" : dropLines(text, line - firstLine, newline), line };
  }
  if (open.text !== "") throw neverClosed();
}
