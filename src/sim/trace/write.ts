import { randomBytes } from "node:crypto";
import { createWriteStream, rmSync } from "node:fs";
import { open, realpath, rename, stat } from "node:fs/promises";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { inBatches } from "./block.ts";
import { formatLabels, formatTextCell, formatUse, useAsJson } from "./cells.ts";
import { columnNames, formatVersion } from "./columns.ts";
import { roundToMicroseconds } from "./numbers.ts";
import { errorCode, explainSystemError, fileError } from "./problems.ts";
import type { TraceRow } from "./row.ts";

export type RowBatches = AsyncIterable<readonly TraceRow[]> | Iterable<readonly TraceRow[]>;

interface Encoding {
  readonly header: string;
  readonly line: (row: TraceRow) => string;
}

function textCell(text: string | undefined): string {
  return text === undefined ? "" : formatTextCell(text);
}

// A stream cannot know which columns later rows will need, so all of them are written.
const csv: Encoding = {
  header: `${columnNames.join(",")}\n`,
  line: (row) =>
    `${roundToMicroseconds(row.arrivalSeconds)},${roundToMicroseconds(row.durationSeconds)},` +
    `${row.cpuMilli / 1000},${row.memoryMiB},${row.diskMiB ?? ""},` +
    `${row.gpuMilli === undefined ? "" : row.gpuMilli / 1000},${row.backend ?? ""},` +
    `${textCell(row.job)},${textCell(row.project)},${textCell(row.user)},` +
    `${textCell(row.image)},${row.imageMiB ?? ""},${textCell(row.group)},` +
    `${row.priority ?? ""},${row.qos ?? ""},` +
    `${textCell(row.nodeLabels && formatLabels(row.nodeLabels))},` +
    `${row.use === undefined ? "" : formatUse(row.use)},${formatVersion}\n`,
};

const jsonLines: Encoding = {
  header: "",
  line: (row) =>
    `${JSON.stringify({
      arrival: roundToMicroseconds(row.arrivalSeconds),
      duration: roundToMicroseconds(row.durationSeconds),
      cpu: row.cpuMilli / 1000,
      memory: row.memoryMiB,
      disk: row.diskMiB,
      gpu: row.gpuMilli === undefined ? undefined : row.gpuMilli / 1000,
      backend: row.backend,
      job: row.job,
      project: row.project,
      user: row.user,
      image: row.image,
      image_size: row.imageMiB,
      group: row.group,
      priority: row.priority,
      qos: row.qos,
      node_labels: row.nodeLabels,
      use: row.use && useAsJson(row.use),
      dsec_version: formatVersion,
    })}\n`,
};

/** Throws for a name that `writeTrace` would refuse, so a caller can ask before slow work. */
export function outputKind(path: string): { isCsv: boolean; isGzip: boolean } {
  if (path === "-") return { isCsv: true, isGzip: false };
  const [, extension, gzip] = /\.(csv|jsonl|ndjson)(\.gz)?$/.exec(path.toLowerCase()) ?? [];
  if (extension !== undefined) return { isCsv: extension === "csv", isGzip: gzip !== undefined };
  const names = ".csv, .csv.gz, .jsonl or .jsonl.gz, or - for CSV on standard output";
  throw fileError(path, `expected a name that ends in ${names}`);
}

/** Puts a complete file in place of `path`, or leaves what was there. */
async function replaceFile(path: string, fill: (out: Writable) => Promise<void>): Promise<void> {
  // A link keeps pointing at the trace, and a pipe or device stays what it is.
  const target = await realpath(path).catch(() => path);
  const existing = await stat(target).catch(() => undefined);
  if (existing?.isFile() === false) return fill(createWriteStream(target));

  const temporary = `${target}.${randomBytes(4).toString("hex")}.partial`;
  const file = await open(temporary, "wx", existing?.mode);
  // An interrupted command exits without waiting for this function.
  const discard = (): void => rmSync(temporary, { force: true });
  process.once("exit", discard);
  try {
    await fill(file.createWriteStream({ flush: true, highWaterMark: 2 ** 20 }));
    await rename(temporary, target);
  } catch (error) {
    await file.close();
    discard();
    throw error;
  } finally {
    process.off("exit", discard);
  }
}

/** Writes the native format that the name asks for, and returns the number of rows. */
export async function writeTrace(path: string, batches: RowBatches): Promise<number> {
  const { isCsv, isGzip } = outputKind(path);
  const { header, line } = isCsv ? csv : jsonLines;
  let rowCount = 0;
  async function* text(): AsyncGenerator<string, void> {
    yield header;
    for await (const rows of batches) {
      for (const batch of inBatches(rows)) {
        rowCount += batch.length;
        yield batch.map(line).join("");
      }
    }
  }
  try {
    if (path === "-") await pipeline(text, process.stdout, { end: false });
    else if (!isGzip) await replaceFile(path, (out) => pipeline(text, out));
    // A low level keeps compression from being the slowest step.
    else
      await replaceFile(path, (out) =>
        pipeline(text, createGzip({ level: 2, chunkSize: 2 ** 18 }), out),
      );
  } catch (error) {
    // A reader such as `head` has seen enough.
    if (path !== "-" || errorCode(error) !== "EPIPE") throw explainSystemError(error, path);
  }
  return rowCount;
}
