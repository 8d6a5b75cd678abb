/** The Azure VM traces: a table of VMs and files of CPU readings, neither with a header. */
import { inBatches } from "../block.ts";
import { limits } from "../limits.ts";
import { formatCount } from "../notes.ts";
import { cpuMilli, memoryMiB, percentUpTo, roundToMicroseconds, seconds } from "../numbers.ts";
import { BadValue, fileError, lineError, unexpected } from "../problems.ts";
import type { TraceRow, UseStep } from "../row.ts";
import { type Cells, findLayout, type Layout, Table } from "../table.ts";
import type { TextFile } from "../text-file.ts";
import type { Batches, Format, Reading } from "./format.ts";
import { siblings } from "./siblings.ts";

const vmColumns = [
  ...["vm", "subscription", "deployment", "created", "deleted"],
  ...["max cpu", "mean cpu", "p95 cpu", "category", "cores", "memory"],
];
const readingColumns = ["time", "vm", "min cpu", "max cpu", "mean cpu"];
// On GitHub each file's name begins with its former path.
const vmTableName = /^(trace_data_vmtable_)?vmtable\.csv(\.gz)?$/i;
const readingsName = /^(trace_data_)?vm_cpu_readings.*\.csv(\.gz)?$/i;

const readingSeconds = 300;
const percent = percentUpTo(100);

/** Percent of the VM's cores, by the time of the reading. */
type Readings = Map<number, number>;

const isNumber = (cell = ""): boolean => /^\s*\d[\d.,'’\s]*$/.test(cell);
const isVmRow = (cells: Cells): boolean =>
  cells.length >= vmColumns.length && isNumber(cells[3]) && isNumber(cells[4]);
const isReadingRow = (cells: Cells): boolean =>
  cells.length >= readingColumns.length && isNumber(cells[0]) && isNumber(cells[4]);

function findRows(file: TextFile, isRow: (cells: Cells) => boolean): Layout | undefined {
  return findLayout(file, (cells) => Number(isRow(cells)));
}

function isVmTable(file: TextFile): boolean {
  const category = /^\s*(delay-insensitive|interactive|unkn?own)\s*$/i;
  return findRows(file, (cells) => isVmRow(cells) && category.test(cells[8]!)) !== undefined;
}

function isReadingsFile(file: TextFile): boolean {
  const hasId = (cells: Cells): boolean => /^[\w+/=]{40,}$/.test(cells[1]!.trim());
  // On the first line, or these would be rows under some other format's header.
  return findRows(file, (cells) => isReadingRow(cells) && hasId(cells))?.line === 1;
}

function headlessTable(
  file: TextFile,
  names: Cells,
  isRow: (cells: Cells) => boolean,
  reading: Reading,
): Table {
  const layout = findRows(file, isRow);
  if (layout === undefined) throw lineError(file.path, 1, `expected rows of ${names.join(", ")}`);
  return new Table(file, { ...layout, names, hasHeader: false }, reading.notes);
}

async function loadReadings(
  files: readonly TextFile[],
  reading: Reading,
): Promise<Map<string, Readings>> {
  const byVm = new Map<string, Readings>();
  let count = 0;
  for (const file of files) {
    const table = headlessTable(file, readingColumns, isReadingRow, reading);
    const vm = table.text("vm");
    const time = table.number("time", seconds);
    const mean = table.number("mean cpu", percent);
    await table.load((cells) => {
      if (++count > limits.joinedRows) {
        throw new BadValue(`more than ${formatCount(limits.joinedRows)} readings in this folder`);
      }
      const readings = byVm.get(vm(cells)) ?? new Map<number, number>();
      if (readings.size === 0) byVm.set(vm(cells), readings);
      if ((readings.get(time(cells)) ?? mean(cells)) !== mean(cells)) {
        throw new BadValue("this VM has another reading for the same time");
      }
      // Each reading may bring a second step, for a gap after it.
      if (2 * readings.set(time(cells), mean(cells)).size >= limits.useSteps) {
        throw new BadValue(`this VM has ${formatCount(limits.useSteps / 2)} readings or more`);
      }
    });
  }
  return byVm;
}

/** A reading holds for five minutes. Where there is none, the VM's lifetime mean stands in. */
function useCurve(row: TraceRow, readings: Readings, meanPercent: number): UseStep[] {
  const use: UseStep[] = [];
  const addStep = (atSeconds: number, cpuPercent: number): void => {
    const milli = Math.round((row.cpuMilli * cpuPercent) / 100);
    use.push({ atSeconds, cpuMilli: milli, memoryMiB: row.memoryMiB, idle: false });
  };
  let coveredSeconds = 0;
  for (const [time, cpuPercent] of [...readings].sort(([a], [b]) => a - b)) {
    const atSeconds = roundToMicroseconds(time - row.arrivalSeconds);
    if (atSeconds < 0 || atSeconds >= row.durationSeconds) continue;
    if (atSeconds > coveredSeconds) addStep(coveredSeconds, meanPercent);
    addStep(atSeconds, cpuPercent);
    coveredSeconds = roundToMicroseconds(atSeconds + readingSeconds);
  }
  if (use.length === 0 || coveredSeconds < row.durationSeconds)
    addStep(coveredSeconds, meanPercent);
  return use;
}

async function* readVms(table: Table, byVm: Map<string, Readings>, { notes }: Reading): Batches {
  const [vm, subscription] = [table.text("vm"), table.text("subscription")];
  const [deployment, category] = [table.text("deployment"), table.text("category")];
  const [created, deleted] = [table.number("created", seconds), table.number("deleted", seconds)];
  const mean = table.number("mean cpu", percent);
  const cores = table.number("cores", cpuMilli);
  const memory = table.number("memory", { ...memoryMiB, bare: 1024, expected: "GiB" });
  const batches = table.map((written, line): TraceRow => {
    // The 2019 release gives the largest sizes as `>24` cores and `>64` GB.
    const cells = written.map((cell) => cell.replace(/^\s*>/, ""));
    if (written.some((cell, index) => cell !== cells[index])) {
      notes.count("a size written as a lower bound is taken as that bound", table.path, line);
    }
    const [startSeconds, endSeconds] = [created(cells), deleted(cells)];
    if (endSeconds < startSeconds)
      throw unexpected("deleted", `${startSeconds} or later`, endSeconds);
    const row: TraceRow = {
      arrivalSeconds: startSeconds,
      durationSeconds: roundToMicroseconds(endSeconds - startSeconds),
      cpuMilli: cores(cells),
      memoryMiB: memory(cells),
      backend: "vm",
      job: deployment(cells),
      user: subscription(cells),
      qos: /^delay-insensitive$/i.test(category(cells)) ? "best-effort" : "latency-sensitive",
    };
    const readings = byVm.get(vm(cells));
    if (readings === undefined) {
      notes.count("a VM has no CPU readings, so only its request is known", table.path, line);
      return row;
    }
    byVm.delete(vm(cells));
    notes.add("a VM with CPU readings is assumed to use all its memory, and its mean CPU in gaps");
    return { ...row, use: useCurve(row, readings, mean(cells)) };
  });
  for await (const rows of batches) yield* inBatches(rows);
  if (byVm.size === 0) return;
  notes.add(`skipped the CPU readings of VMs that are not in the table: ${formatCount(byVm.size)}`);
}

async function* read(given: TextFile, reading: Reading): Batches {
  let vmFile = given;
  const readingFiles: TextFile[] = [];
  if (isReadingsFile(given)) {
    const [path] = await siblings(given.path, vmTableName);
    if (path === undefined) {
      throw fileError(
        given.path,
        "these are CPU readings; they need vmtable.csv in the same folder",
      );
    }
    vmFile = await reading.open(path);
    readingFiles.push(given);
  } else {
    for (const path of await siblings(given.path, readingsName)) {
      readingFiles.push(await reading.open(path));
    }
  }
  const table = headlessTable(vmFile, vmColumns, isVmRow, reading);
  yield* readVms(table, await loadReadings(readingFiles, reading), reading);
}

export const azureVm: Format = {
  name: "azure-vm",
  fileInFolder: vmTableName,
  recognises: (file) => isVmTable(file) || isReadingsFile(file),
  read,
};
