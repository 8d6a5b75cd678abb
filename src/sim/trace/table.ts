/** A CSV file as a table: finds its header and delimiter, and checks the shape of every row. */
import { closestName } from "../../config/suggest.ts";
import { type Delimiter, delimiters, readCsv, splitLine } from "./csv.ts";
import { limits } from "./limits.ts";
import { formatCount, type Notes } from "./notes.ts";
import { isMissing, NumberStyle, type Quantity } from "./numbers.ts";
import { BadValue, lineError, locate, quote, unexpected } from "./problems.ts";
import type { TextFile } from "./text-file.ts";

export type Cells = readonly string[];

const sampleRows = 2000;
const namesShown = 20;

export interface Layout {
  readonly delimiter: Delimiter;
  /** As written. */
  readonly names: Cells;
  readonly line: number;
  /** False if the format fixes the names, and `line` is the first row. */
  readonly hasHeader: boolean;
}

/** Makes `Node Labels`, `node_labels` and `nodeLabels` one name. */
export function nameKey(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\d]/gu, "");
}

/** The line near the top, and the delimiter, whose cells score highest and above zero. */
export function findLayout(file: TextFile, score: (cells: Cells) => number): Layout | undefined {
  let best: Layout | undefined;
  let bestScore = 0;
  for (const [index, text] of file.head.slice(0, limits.headerLines).entries()) {
    for (const delimiter of delimiters) {
      // Enough to show that a header has too many columns, without splitting megabytes.
      const names = splitLine(text.slice(0, 32_768), delimiter);
      const lineScore = score(names.slice(0, limits.columns));
      if (lineScore <= bestScore) continue;
      best = { delimiter, names, line: index + 1, hasHeader: true };
      bestScore = lineScore;
    }
  }
  return best;
}

function countNames(cells: Cells, names: Cells): number {
  const keys = new Set(cells.map(nameKey));
  return names.filter((name) => keys.has(nameKey(name))).length;
}

export function hasColumns(file: TextFile, names: Cells): boolean {
  return (
    findLayout(file, (cells) => Number(countNames(cells, names) === names.length)) !== undefined
  );
}

/** Opens a table whose header should have these names. Asking for a missing one is the error. */
export function tableWith(file: TextFile, names: Cells, notes: Notes): Table {
  const layout = findLayout(file, (cells) => countNames(cells, names));
  if (layout !== undefined) return new Table(file, layout, notes);
  throw lineError(file.path, 1, `expected a header with the columns ${names.join(", ")}`);
}

export function readText(column: string, text: string): string {
  if (text.length <= limits.textChars) return text;
  throw unexpected(column, `at most ${formatCount(limits.textChars)} characters`, text);
}

function isBlank(cells: Cells, from: number): boolean {
  for (let at = from; at < cells.length; at++) if (cells[at]!.trim() !== "") return false;
  return true;
}

export class Table {
  readonly path: string;
  readonly names: Cells;
  private readonly file: TextFile;
  private readonly layout: Layout;
  private readonly notes: Notes;
  private readonly numericColumns: number[] = [];
  private style: NumberStyle | undefined;

  constructor(file: TextFile, layout: Layout, notes: Notes) {
    this.file = file;
    this.path = file.path;
    this.layout = layout;
    this.notes = notes;
    this.names = layout.names.map((name) => name.trim());
    if (this.names.length > limits.columns) {
      throw this.headerError(`more than ${limits.columns} columns`);
    }
    this.skipTitle();
  }

  headerError(cause: string): Error {
    return lineError(this.path, this.layout.line, cause);
  }

  missingColumn(name: string): Error {
    const near = this.names.find((it) => closestName(it.toLowerCase(), [name]) !== undefined);
    const found = this.names.slice(0, namesShown).map(quote).join(", ");
    const more = this.names.length > namesShown ? ", ..." : "";
    const hint =
      near === undefined
        ? `add it, or give that name to one of ${found}${more}`
        : `is ${quote(near)} misspelt?`;
    return this.headerError(`no column "${name}"; ${hint}`);
  }

  /** Marks a column as one whose cells show how the file writes numbers. Call before `map`. */
  markNumeric(index: number): void {
    this.numericColumns.push(index);
  }

  /** The first cells of some columns. */
  sample(columns: readonly number[]): string[] {
    const { delimiter, line } = this.layout;
    return this.file.head.slice(line - 1, line + sampleRows).flatMap((text) => {
      const cells = splitLine(text, delimiter);
      return columns.map((index) => cells[index] ?? "");
    });
  }

  get numbers(): NumberStyle {
    const usualMark = this.layout.delimiter === ";" ? "," : ".";
    return (this.style ??= new NumberStyle(this.sample(this.numericColumns), usualMark));
  }

  text(name: string): (cells: Cells) => string {
    const index = this.indexOf(name);
    return (cells) => readText(name, cells[index]!.trim());
  }

  number(name: string, quantity: Quantity): (cells: Cells) => number {
    const index = this.indexOf(name);
    this.markNumeric(index);
    return (cells) => this.numbers.read(name, cells[index]!, quantity);
  }

  optionalNumber(name: string, quantity: Quantity): (cells: Cells) => number | undefined {
    const index = this.indexOf(name);
    const read = this.number(name, quantity);
    return (cells) => (isMissing(cells[index]!) ? undefined : read(cells));
  }

  /**
   * Maps every row, which has a cell for each column. `parse` may throw `BadValue`, or return
   * nothing to skip the row.
   */
  async *map<T>(parse: (cells: Cells, line: number) => T | undefined): AsyncGenerator<T[], void> {
    const { delimiter, line: firstLine, hasHeader } = this.layout;
    const fromLine = hasHeader ? firstLine + 1 : firstLine;
    const chunks = readCsv(this.file, delimiter, fromLine, this.names.length);
    let last: { cells: Cells; line: number } | undefined;
    for await (const { rows, lineOf } of chunks) {
      const items: T[] = [];
      let line = 0;
      try {
        for (let index = 0; index < rows.length; index++) {
          const cells = rows[index]!;
          line = lineOf(index);
          if (!this.prepare(cells, line)) continue;
          last = { cells, line };
          const item = parse(cells, line);
          if (item !== undefined) items.push(item);
        }
      } catch (error) {
        throw locate(error, this.path, line);
      }
      yield items;
    }
    // Where the first column is text, a spreadsheet's sums would pass for one huge sandbox.
    if (last !== undefined && /^\s*(grand )?(totals?|sum):?\s*$/i.test(last.cells[0]!)) {
      throw lineError(this.path, last.line, "looks like a row of totals; remove it");
    }
  }

  /** Visits every row of a file that the caller keeps in memory, so its length is limited. */
  async load(visit: (cells: Cells, line: number) => void): Promise<void> {
    let rowCount = 0;
    const batches = this.map((cells, line) => {
      if (++rowCount <= limits.joinedRows) return visit(cells, line);
      const limit = formatCount(limits.joinedRows);
      throw new BadValue(`more than ${limit} rows, the limit for a file that is held in memory`);
    });
    while ((await batches.next()).done !== true);
  }

  private indexOf(name: string): number {
    const keys = this.names.map(nameKey);
    const index = keys.indexOf(nameKey(name));
    if (index < 0) throw this.missingColumn(name);
    if (index !== keys.lastIndexOf(nameKey(name))) throw this.headerError(`two "${name}" columns`);
    return index;
  }

  private skipTitle(): void {
    for (const [index, text] of this.file.head.slice(0, this.layout.line - 1).entries()) {
      const cells = splitLine(text, this.layout.delimiter);
      if (isBlank(cells, 0)) continue;
      if (cells.filter((cell) => /^\s*\d/.test(cell)).length >= 3 && !text.startsWith("#")) {
        const cause = `looks like a row, but the table starts on line ${this.layout.line}`;
        throw lineError(this.path, index + 1, cause);
      }
      this.notes.count("skipped text above the table", this.path, index + 1);
    }
  }

  /** Brings a row to the header's width. False for a line that holds no row. */
  private prepare(cells: string[], line: number): boolean {
    const width = this.names.length;
    const last = cells[cells.length - 1]!;
    if (last.endsWith("\r")) cells[cells.length - 1] = last.slice(0, -1);
    const firstCode = cells[0]!.charCodeAt(0);
    if (cells.length === width && firstCode >= 48 && firstCode <= 57) return true;

    if (isBlank(cells, 0)) return false;
    if (cells.length !== width && cells[0]!.startsWith("#")) {
      this.notes.count("skipped a comment", this.path, line);
      return false;
    }
    if (this.names.every((name, index) => cells[index]?.trim() === name)) {
      this.notes.count("skipped a repeat of the header", this.path, line);
      return false;
    }
    if (!isBlank(cells, width)) {
      const hint = `a cell that holds ${quote(this.layout.delimiter)} needs quotes`;
      throw new BadValue(`expected ${width} cells, got ${cells.length}; ${hint}`);
    }
    if (cells.length < width) {
      this.notes.count(
        "a row is short of cells; its last ones are taken as empty",
        this.path,
        line,
      );
      while (cells.length < width) cells.push("");
    }
    return true;
  }
}
