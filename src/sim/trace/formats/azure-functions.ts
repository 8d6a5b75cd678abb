/** The Azure Functions invocation trace of 2021. */
import { roundToMicroseconds, seconds } from "../numbers.ts";
import type { TraceRow } from "../row.ts";
import { hasColumns, readText, tableWith } from "../table.ts";
import type { TextFile } from "../text-file.ts";
import type { Batches, Format, Reading } from "./format.ts";

const columns = ["app", "func", "end_timestamp", "duration"];

const assumedCpuMilli = 1000;
const assumedMemoryMiB = 256;

async function* read(file: TextFile, reading: Reading): Batches {
  reading.notes.add(
    `Azure Functions has no sizes: each call is assumed to request ${assumedCpuMilli / 1000} core ` +
      `and ${assumedMemoryMiB} MiB`,
  );
  const table = tableWith(file, columns, reading.notes);
  const app = table.text("app");
  const func = table.text("func");
  const end = table.number("end_timestamp", seconds);
  const duration = table.number("duration", seconds);
  yield* table.map((cells, line): TraceRow => {
    const durationSeconds = duration(cells);
    const arrivalSeconds = roundToMicroseconds(end(cells) - durationSeconds);
    if (arrivalSeconds < 0) {
      reading.notes.count("a call began before 0, so time starts at the earliest", file.path, line);
      reading.startAtEarliest();
    }
    return {
      arrivalSeconds,
      durationSeconds,
      cpuMilli: assumedCpuMilli,
      memoryMiB: assumedMemoryMiB,
      backend: "fncall",
      // A function's name is unique only within its app, and the app is what gets deployed.
      job: readText("func", `${app(cells)}/${func(cells)}`),
      image: app(cells),
    };
  });
}

export const azureFunctions: Format = {
  name: "azure-functions",
  fileInFolder: /^azure(2021|functions).*\.(csv|txt)(\.gz)?$/i,
  recognises: (file) => hasColumns(file, columns),
  read,
};
