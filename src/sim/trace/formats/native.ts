/** The native format, as CSV and as JSON Lines. */
import { closestName } from "../../../config/suggest.ts";
import { Arrivals } from "../arrivals.ts";
import { isRecord, jsonAsText, parseLabels, parseTextCell, parseUse } from "../cells.ts";
import {
  cellReader,
  checkVersion,
  type Column,
  type ColumnName,
  columnNames,
  columnOf,
  emptyRow,
  isTextColumn,
  requiredColumns,
  type RowDraft,
  standInOf,
  unknownColumnNote,
} from "../columns.ts";
import { splitLine } from "../csv.ts";
import { limits } from "../limits.ts";
import { pointStyle } from "../numbers.ts";
import { BadValue, lineError, locate, quote, unexpected } from "../problems.ts";
import { type Cells, findLayout, type Layout, Table } from "../table.ts";
import { mapLines, type TextFile } from "../text-file.ts";
import type { Batches, Format, Reading } from "./format.ts";

const usualMostGiB = 64;

function finishArrivals(arrivals: Arrivals, reading: Reading): void {
  if (arrivals.areAbsolute) reading.startAtEarliest();
  if (arrivals.note !== undefined) reading.notes.add(arrivals.note);
}

function isRequired(name: ColumnName | undefined): boolean {
  return requiredColumns.some((it) => it === name);
}

/** Two required columns make a header, so that a third that is misspelt gets its own message. */
function headerScore(cells: Cells): number {
  const names = new Set(cells.map((cell) => (columnOf(cell) ?? standInOf(cell))?.name));
  const score = [...names].filter(isRequired).length + (names.has("dsec_version") ? 2 : 0);
  return score >= 2 ? score : 0;
}

function isWholeHeader(cells: Cells): boolean {
  const names = new Set(cells.map((cell) => columnOf(cell)?.name));
  return requiredColumns.every((name) => names.has(name));
}

export function resemblesNativeCsv(file: TextFile): boolean {
  return findLayout(file, headerScore) !== undefined;
}

/** A later version may have other columns, so its number is read before they are. */
function checkVersionOfFirstRow(file: TextFile, layout: Layout, index: number): void {
  try {
    checkVersion(splitLine(file.head[layout.line] ?? "", layout.delimiter)[index] ?? "");
  } catch (error) {
    throw locate(error, file.path, layout.line + 1);
  }
}

/** For each header, its column. */
function nameColumns(table: Table, reading: Reading): (Column | undefined)[] {
  const named = table.names.map(columnOf);
  for (const name of requiredColumns) {
    if (named.some((it) => it?.name === name)) continue;
    const [header, rival] = table.names.filter((it) => standInOf(it)?.name === name);
    if (header === undefined) continue;
    if (rival !== undefined) {
      const both = `${quote(header)} and ${quote(rival)}`;
      throw table.headerError(`${both} could each be ${name}; name one whole column "${name}"`);
    }
    named[table.names.indexOf(header)] = standInOf(header);
    reading.notes.add(`took the column ${quote(header)} as ${name}`);
  }
  return named;
}

function findColumns(table: Table, reading: Reading): (Column & { index: number })[] {
  const columns: (Column & { index: number })[] = [];
  for (const [index, column] of nameColumns(table, reading).entries()) {
    const header = table.names[index]!;
    if (column === undefined) {
      const unnamed = `ignored column ${index + 1}, which has no name`;
      reading.notes.add(header === "" ? unnamed : unknownColumnNote(header));
      continue;
    }
    const twin = columns.find((it) => it.name === column.name);
    if (twin !== undefined) {
      const both = `${quote(table.names[twin.index])} and ${quote(header)}`;
      throw table.headerError(`two columns give ${column.name}: ${both}`);
    }
    if (column.quantity !== undefined) table.markNumeric(index);
    columns.push({ ...column, index });
  }
  return columns;
}

/** A sheet of bare GiB would pass for tiny sandboxes, and a plan would ask for too few nodes. */
function noteTinyMemory(table: Table, index: number, mostMiB: number, reading: Reading): void {
  if (mostMiB <= 1 || mostMiB > usualMostGiB) return;
  const [header = "", ...cells] = table.sample([index]);
  if (/[kmgt]i?b?\W*$/i.test(header.replace(/mem(ory)?|ram|request(ed)?/gi, ""))) return;
  if (cells.some((it) => /\d\s*[kmgt]/i.test(it))) return;
  const advice = 'if they are GiB, name the column "memory (GiB)"';
  reading.notes.add(`bare memory is taken as MiB, and no row has over ${mostMiB}; ${advice}`);
}

async function* readCsvTrace(file: TextFile, reading: Reading): Batches {
  const layout = findLayout(file, headerScore);
  if (layout === undefined) {
    const cause = `expected a header with the columns ${requiredColumns.join(", ")}`;
    throw lineError(file.path, 1, cause);
  }
  const table = new Table(file, layout, reading.notes);
  const columns = findColumns(table, reading);
  const missing = requiredColumns.find((name) => !columns.some((it) => it.name === name));
  const version = columns.find((it) => it.name === "dsec_version");
  if (missing !== undefined) {
    if (version !== undefined) checkVersionOfFirstRow(file, layout, version.index);
    throw table.missingColumn(missing);
  }
  const indexOf = (name: ColumnName): number => columns.find((it) => it.name === name)!.index;
  const arrivals = new Arrivals(table.sample([indexOf("arrival")]));
  // The version goes first: in a newer file it explains whatever else is wrong.
  const readers = columns
    .toSorted((a, b) => Number(b === version) - Number(a === version))
    .map((column) => ({
      index: column.index,
      isRequired: isRequired(column.name),
      isText: isTextColumn(column.name),
      read: cellReader(column, table.numbers, arrivals),
    }));
  let mostMiB = 0;
  yield* table.map((cells) => {
    const row = emptyRow();
    for (const reader of readers) {
      const cell = cells[reader.index]!;
      if (cell === "" && !reader.isRequired) continue;
      const text = reader.isText ? parseTextCell(cell) : cell.trim();
      if (text !== undefined) reader.read(row, text);
    }
    mostMiB = Math.max(mostMiB, row.memoryMiB);
    return row;
  });
  finishArrivals(arrivals, reading);
  // Our own files have a version, and are in MiB.
  if (version === undefined) noteTinyMemory(table, indexOf("memory"), mostMiB, reading);
}

export const nativeCsv: Format = {
  name: "csv",
  recognises: (file) => findLayout(file, (cells) => Number(isWholeHeader(cells))) !== undefined,
  read: readCsvTrace,
};

interface KeyReader {
  /** Marks the column in a row's set of columns seen. */
  readonly bit: number;
  readonly read: (row: RowDraft, value: unknown) => unknown;
}

function keyReader(column: Column, arrivals: Arrivals): KeyReader {
  const bit = columnBit(column.name);
  if (column.name === "use") return { bit, read: (row, value) => (row.use = parseUse(value)) };
  if (column.name === "node_labels") {
    return { bit, read: (row, value) => (row.nodeLabels = parseLabels(value)) };
  }
  const readCell = cellReader(column, pointStyle, arrivals);
  const read: KeyReader["read"] = (row, value) => {
    if (typeof value === "string" || typeof value === "number") {
      return readCell(row, jsonAsText(value));
    }
    throw unexpected(column.name, "text or a number", value);
  };
  return { bit, read };
}

function columnBit(name: ColumnName): number {
  return 1 << columnNames.indexOf(name);
}

function parseObject(text: string): Readonly<Record<string, unknown>> {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // Reported below, in the same words as JSON that is not an object.
  }
  if (isRecord(value)) return value;
  throw new BadValue(`expected one whole JSON object on each line, got ${quote(text)}`);
}

function missingKey(name: string, keys: readonly string[]): BadValue {
  const near = keys.find((key) => closestName(key.toLowerCase(), [name]) !== undefined);
  const hint = near === undefined || columnOf(near) ? "" : `; is ${quote(near)} misspelt?`;
  return new BadValue(`no value for "${name}"${hint}`);
}

async function* readJsonLinesTrace(file: TextFile, reading: Reading): Batches {
  const arrivals = new Arrivals();
  const requiredBits = requiredColumns.reduce((bits, name) => bits | columnBit(name), 0);
  const readers = new Map<string, KeyReader>();
  const addReader = (key: string): KeyReader => {
    if (readers.size >= limits.columns) throw new BadValue(`more than ${limits.columns} keys`);
    const column = columnOf(key);
    if (column === undefined) reading.notes.add(unknownColumnNote(key));
    const reader = column === undefined ? { bit: 0, read: () => 0 } : keyReader(column, arrivals);
    readers.set(key, reader);
    return reader;
  };
  yield* mapLines(file, (text) => {
    const object = parseObject(text);
    checkVersion(jsonAsText(object["dsec_version"]));
    const row = emptyRow();
    let seenBits = 0;
    for (const key in object) {
      const reader = readers.get(key) ?? addReader(key);
      if (object[key] === null) continue;
      if ((seenBits & reader.bit) !== 0) throw new BadValue(`${quote(key)} repeats another key`);
      seenBits |= reader.bit;
      reader.read(row, object[key]);
    }
    if ((seenBits & requiredBits) === requiredBits) return row;
    const missing = requiredColumns.find((name) => (seenBits & columnBit(name)) === 0)!;
    throw missingKey(missing, Object.keys(object));
  });
  finishArrivals(arrivals, reading);
}

export const nativeJsonLines: Format = {
  name: "jsonl",
  recognises: (file) => /^\s*(\{|\[\s*(\{|$))/.test(file.head.find((it) => it.trim() !== "") ?? ""),
  read: readJsonLinesTrace,
};
