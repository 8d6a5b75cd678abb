import { detectFormat, formatNamed, mainFile } from "./detect.ts";
import type { Reading } from "./formats/format.ts";
import { Notes } from "./notes.ts";
import { roundToMicroseconds } from "./numbers.ts";
import { fileError } from "./problems.ts";
import type { TraceRow } from "./row.ts";
import { SortedRows } from "./sorted-rows.ts";
import { openTextFile, type TextFile } from "./text-file.ts";

export interface Trace {
  readonly format: string;
  /** At least one. */
  readonly rowCount: number;
  /** The last arrival. */
  readonly spanSeconds: number;
  /** Every row has a use curve. */
  readonly hasUse: boolean;
  /** Assumptions made and lines skipped, for the user to see. */
  readonly notes: readonly string[];
  /** By ascending arrival, ties in file order. May be called more than once. */
  batches(): AsyncIterable<readonly TraceRow[]>;
  close(): Promise<void>;
}

export interface OpenOptions {
  /** Detected from the content if absent. */
  readonly format?: string | undefined;
}

async function readInto(store: SortedRows, path: string, options: OpenOptions): Promise<Trace> {
  const named = options.format === undefined ? undefined : formatNamed(options.format);
  const files: TextFile[] = [];
  const notes = new Notes();
  let startsAtEarliest = false;
  const reading: Reading = {
    notes,
    open: async (filePath) => {
      const file = await openTextFile(filePath, notes);
      files.push(file);
      return file;
    },
    startAtEarliest: () => (startsAtEarliest = true),
  };
  try {
    const file = await reading.open(await mainFile(path, named));
    const format = named ?? detectFormat(file);
    let [rowCount, rowsWithUse, earliestSeconds, latestSeconds] = [0, 0, Infinity, -Infinity];
    for await (const rows of format.read(file, reading)) {
      for (const row of rows) {
        earliestSeconds = Math.min(earliestSeconds, row.arrivalSeconds);
        latestSeconds = Math.max(latestSeconds, row.arrivalSeconds);
        if (row.use !== undefined) rowsWithUse++;
      }
      rowCount += rows.length;
      await store.add(rows);
    }
    if (rowCount === 0) {
      const skips = notes.list().filter((note) => note.startsWith("skipped"));
      throw fileError(file.path, ["no rows", ...skips].join("; "));
    }
    await store.finish();
    const originSeconds = startsAtEarliest ? earliestSeconds : 0;
    return {
      format: format.name,
      rowCount,
      spanSeconds: roundToMicroseconds(latestSeconds - originSeconds),
      hasUse: rowsWithUse === rowCount,
      notes: notes.list(),
      batches: () => store.batches(originSeconds),
      close: () => store.close(),
    };
  } finally {
    await Promise.all(files.map((file) => file.close()));
  }
}

/**
 * Reads and checks the whole trace, so a bad row is an `InputError` here and never later.
 * The caller must close the result.
 */
export async function openTrace(path: string, options: OpenOptions = {}): Promise<Trace> {
  const store = new SortedRows();
  try {
    return await readInto(store, path, options);
  } catch (error) {
    await store.close();
    throw error;
  }
}
