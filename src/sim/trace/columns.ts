/** The columns of the native format, shared by its CSV and JSON Lines forms. */
import { closestName } from "../../config/suggest.ts";
import { Backend, Qos } from "../../core/model.ts";
import type { Arrivals } from "./arrivals.ts";
import { parseLabels, parseUse } from "./cells.ts";
import { limits } from "./limits.ts";
import * as numbers from "./numbers.ts";
import { isMissing, type NumberStyle, type Quantity } from "./numbers.ts";
import { BadValue, quote, unexpected } from "./problems.ts";
import type { TraceRow } from "./row.ts";
import { nameKey, readText } from "./table.ts";

export const formatVersion = 1;

export const requiredColumns = ["arrival", "duration", "cpu", "memory"] as const;
const textColumns = ["job", "project", "user", "image", "group"] as const;

export const columnNames = [
  ...requiredColumns,
  ...(["disk", "gpu", "backend", "job", "project", "user", "image", "image_size"] as const),
  ...(["group", "priority", "qos", "node_labels", "use", "dsec_version"] as const),
];
export type ColumnName = (typeof columnNames)[number];

export interface Column {
  readonly name: ColumnName;
  /** With the unit that the header gives to bare numbers. */
  readonly quantity: Quantity | undefined;
}

const quantities: Partial<Record<ColumnName, Quantity>> = {
  arrival: numbers.seconds,
  duration: numbers.seconds,
  cpu: numbers.cpuMilli,
  memory: numbers.memoryMiB,
  disk: numbers.diskMiB,
  gpu: numbers.gpuMilli,
  image_size: numbers.diskMiB,
  priority: numbers.integerFrom(-limits.priority, limits.priority),
};

const columnByKey = new Map<string, ColumnName>([
  ...columnNames.map((name) => [nameKey(name), name] as const),
  ["arrivaltime", "arrival"],
  ["cpus", "cpu"],
  ["gpus", "gpu"],
  ["mem", "memory"],
]);

const byKey = (name: ColumnName, keys: string): (readonly [string, ColumnName])[] =>
  keys.split(" ").map((key) => [key, name]);

/**
 * What people call the required columns. `date` and `time` are both here so that a sheet which
 * splits its timestamps is refused, and not read by one half of them.
 */
const standInByKey = new Map([
  ...byKey("arrival", "start started starttime startedat startdate timestamp datetime date time"),
  ...byKey("arrival", "submit submitted submittime submittedat created createdat requestedat"),
  ...byKey("duration", "runtime elapsed elapsedtime lifetime"),
  ...byKey("cpu", "cores vcpu vcpus ncpus requestedcpu requestedcpus cpurequest"),
  ...byKey("memory", "ram requestedmemory memoryrequest"),
]);

const unitSpellings = new Map([
  ["milli", "m"],
  ["millis", "ms"],
  ["milliseconds", "ms"],
]);

function readHeader(header: string, known: ReadonlyMap<string, ColumnName>): Column | undefined {
  const key = nameKey(header);
  const exact = known.get(key);
  // Percent has no letter to survive in the key, and `cpu %` is not cores.
  if (header.includes("%")) return undefined;
  if (exact !== undefined) return { name: exact, quantity: quantities[exact] };
  for (const [prefix, column] of known) {
    if (!key.startsWith(prefix)) continue;
    const name = column === "image" ? "image_size" : column;
    const unit = key.slice(prefix.length);
    const quantity = quantities[name];
    // `durations` is a plural and `memory2` a second column: neither has a unit.
    if (/\d/.test(unit) || (unit.length === 1 && header.trim().toLowerCase() === key)) continue;
    const bare = quantity?.parseWithUnit(`1 ${unitSpellings.get(unit) ?? unit}`);
    if (quantity === undefined || bare === undefined) continue;
    const expected = `${quantity.expected} (a bare number is in ${unit})`;
    return { name, quantity: { ...quantity, bare, expected } };
  }
  return undefined;
}

/** Reads a header such as `Memory`, `memory (GiB)`, `duration_ms` or `cpuMilli`. */
export function columnOf(header: string): Column | undefined {
  return readHeader(header, columnByKey);
}

/** Reads one such as `Start time` or `RAM (GB)`, which counts only if the real name is absent. */
export function standInOf(header: string): Column | undefined {
  return readHeader(header, standInByKey);
}

export function isTextColumn(name: ColumnName): boolean {
  return textColumns.some((it) => it === name);
}

function suggestion(word: string, known: readonly string[]): string {
  const near = closestName(word.toLowerCase(), known);
  return near === undefined ? "" : `; did you mean "${near}"?`;
}

export function unknownColumnNote(header: string): string {
  return `ignored the unknown column ${quote(header)}${suggestion(header, columnNames)}`;
}

export function checkVersion(text: string): void {
  if (text === "1" || isMissing(text)) return;
  const version = numbers.pointStyle.read("dsec_version", text, numbers.integerFrom(1, 1e6));
  if (version <= formatVersion) return;
  const cause = `the trace has format version ${version}, and this dsec reads up to ${formatVersion}`;
  throw new BadValue(`${cause}; upgrade dsec`);
}

function choiceOf<T extends string>(column: string, choices: readonly T[]): (text: string) => T {
  return (text) => {
    const choice =
      choices.find((it) => it === text) ?? choices.find((it) => nameKey(it) === nameKey(text));
    if (choice !== undefined) return choice;
    const { message } = unexpected(column, `one of ${choices.join(", ")}`, text);
    throw new BadValue(message + suggestion(text.slice(0, 64), choices));
  };
}

const readBackend = choiceOf("backend", Backend.literals);
const readQos = choiceOf("qos", Qos.literals);

export type RowDraft = { -readonly [Key in keyof TraceRow]: TraceRow[Key] };

/** Has every field, so that all rows share one shape and the code that reads them stays fast. */
export function emptyRow(): RowDraft {
  return {
    arrivalSeconds: NaN,
    durationSeconds: NaN,
    cpuMilli: -1,
    memoryMiB: -1,
    diskMiB: undefined,
    gpuMilli: undefined,
    backend: undefined,
    job: undefined,
    project: undefined,
    user: undefined,
    image: undefined,
    imageMiB: undefined,
    group: undefined,
    priority: undefined,
    qos: undefined,
    nodeLabels: undefined,
    use: undefined,
  };
}

export type CellReader = (row: RowDraft, text: string) => unknown;

/** Makes the function that stores one column's text in a row, or throws `BadValue`. */
export function cellReader(column: Column, style: NumberStyle, arrivals: Arrivals): CellReader {
  const { name, quantity = numbers.seconds } = column;
  const required = (text: string): number => style.read(name, text, quantity);
  const optional = (text: string): number | undefined =>
    isMissing(text) ? undefined : required(text);
  const readArrival = arrivals.reader(quantity.bare);
  const readers: Record<ColumnName, CellReader> = {
    arrival: (row, text) => (row.arrivalSeconds = readArrival(text, style)),
    duration: (row, text) => (row.durationSeconds = required(text)),
    cpu: (row, text) => (row.cpuMilli = required(text)),
    memory: (row, text) => (row.memoryMiB = required(text)),
    disk: (row, text) => (row.diskMiB = optional(text)),
    gpu: (row, text) => (row.gpuMilli = optional(text)),
    backend: (row, text) => (row.backend = isMissing(text) ? undefined : readBackend(text)),
    job: (row, text) => (row.job = readText(name, text)),
    project: (row, text) => (row.project = readText(name, text)),
    user: (row, text) => (row.user = readText(name, text)),
    image: (row, text) => (row.image = readText(name, text)),
    image_size: (row, text) => (row.imageMiB = optional(text)),
    group: (row, text) => (row.group = readText(name, text)),
    priority: (row, text) => (row.priority = optional(text)),
    qos: (row, text) => (row.qos = isMissing(text) ? undefined : readQos(text)),
    node_labels: (row, text) => (row.nodeLabels = isMissing(text) ? undefined : parseLabels(text)),
    use: (row, text) => (row.use = isMissing(text) ? undefined : parseUse(text)),
    dsec_version: (_, text) => checkVersion(text),
  };
  return readers[name];
}
