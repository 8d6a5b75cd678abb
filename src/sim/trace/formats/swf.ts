/** The Standard Workload Format of the Parallel Workloads Archive. */
import { inBatches } from "../block.ts";
import { limits } from "../limits.ts";
import { formatCount } from "../notes.ts";
import { integerFrom, numberFrom, pointStyle, type Quantity, seconds } from "../numbers.ts";
import { BadValue } from "../problems.ts";
import type { TraceRow } from "../row.ts";
import { readText } from "../table.ts";
import { mapLines, type TextFile } from "../text-file.ts";
import type { Batches, Format, Reading } from "./format.ts";

const fieldNames = [
  ...(["job", "submit time", "wait time", "run time", "processors", "CPU time"] as const),
  ...(["used memory", "requested processors", "requested time", "requested memory"] as const),
  ...(["status", "user", "group", "executable", "queue", "partition"] as const),
  ...(["preceding job", "think time"] as const),
];
type FieldName = (typeof fieldNames)[number];

const assumedMemoryMiB = 256;
const processors = integerFrom(0, limits.processorsPerJob);
const kibibytes = numberFrom(0, limits.memoryMiB * 1024);
const id = integerFrom(0, Number.MAX_SAFE_INTEGER);
// Lines for the parts of a job that was checkpointed. The job has a line of its own as well.
const partialStatuses = [2, 3, 4];

interface Job {
  readonly row: TraceRow;
  readonly processorCount: number;
}

function splitFields(line: string): string[] {
  return line.trim().split(/\s+/, fieldNames.length + 1);
}

function parseJob(text: string, note: (what: string) => undefined): Job | undefined {
  const fields = splitFields(text);
  if (fields.length !== fieldNames.length) {
    const got = fields.length > fieldNames.length ? "more" : fields.length;
    throw new BadValue(`expected ${fieldNames.length} fields, got ${got}`);
  }
  const known = (name: FieldName, quantity: Quantity): number | undefined => {
    const field = fields[fieldNames.indexOf(name)]!;
    return Number(field) === -1 ? undefined : pointStyle.read(name, field, quantity);
  };
  if (partialStatuses.includes(known("status", id) ?? 1)) {
    return note("skipped a line for one part of a checkpointed job");
  }
  const arrivalSeconds = known("submit time", seconds);
  const durationSeconds = known("run time", seconds);
  // Logs also write 0 for a size that they do not know.
  const processorCount =
    known("processors", processors) || known("requested processors", processors);
  const memoryKiB = known("requested memory", kibibytes) || known("used memory", kibibytes);
  if (arrivalSeconds === undefined) return note("skipped a job with no submit time");
  if (durationSeconds === undefined) return note("skipped a job with no run time");
  if (!processorCount) return note("skipped a job with no processor count");
  if (!memoryKiB)
    note(`a job with no memory size is assumed to need ${assumedMemoryMiB} MiB a core`);

  const job = readText("job", fields[0]!);
  const row: TraceRow = {
    arrivalSeconds,
    durationSeconds,
    cpuMilli: 1000,
    memoryMiB: memoryKiB ? Math.ceil(memoryKiB / 1024) : assumedMemoryMiB,
    job,
    group: processorCount > 1 ? job : undefined,
    user: known("user", id)?.toString(),
    image: known("executable", id)?.toString(),
  };
  return { row, processorCount };
}

function* rowPerProcessor(jobs: readonly Job[]): Generator<TraceRow, void> {
  for (const { row, processorCount } of jobs) {
    for (let left = processorCount; left > 0; left--) yield row;
  }
}

async function* read(file: TextFile, { notes }: Reading): Batches {
  notes.add("a job of N processors is a group of N one-core sandboxes that start together");
  let rowCount = 0;
  const batches = mapLines(file, (text, line) => {
    if (text.startsWith(";")) return undefined;
    const job = parseJob(text, (what) => void notes.count(what, file.path, line));
    rowCount += job?.processorCount ?? 0;
    if (rowCount <= limits.processorsPerLog) return job;
    const limit = formatCount(limits.processorsPerLog);
    throw new BadValue(`the jobs so far make more than ${limit} sandboxes; use a part of the log`);
  });
  for await (const jobs of batches) yield* inBatches(rowPerProcessor(jobs));
}

function recognises(file: TextFile): boolean {
  const line = file.head.find((it) => !/^\s*(;|$)/.test(it));
  if (line === undefined) return file.head.some((it) => /^;\s*(Version|Computer):/.test(it));
  const fields = splitFields(line);
  return fields.length === fieldNames.length && fields.every((it) => !Number.isNaN(Number(it)));
}

export const swf: Format = { name: "swf", fileInFolder: /\.swf(\.gz)?$/i, recognises, read };
