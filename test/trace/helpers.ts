import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { InputError } from "../../src/core/errors.ts";
import { openTrace, type Trace } from "../../src/sim/trace/open.ts";
import type { TraceRow } from "../../src/sim/trace/row.ts";

/** A folder with these files, removed when the test ends. */
export function folderWith(files: Record<string, string | Uint8Array> = {}): string {
  const folder = mkdtempSync(join(tmpdir(), "dsec-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function fileWith(content: string | Uint8Array): string {
  return join(folderWith({ "day.csv": content }), "day.csv");
}

export async function collect(batches: AsyncIterable<readonly TraceRow[]>): Promise<TraceRow[]> {
  const all: (readonly TraceRow[])[] = [];
  for await (const batch of batches) all.push(batch);
  return all.flat();
}

export async function read(path: string, format?: string): Promise<Trace & { rows: TraceRow[] }> {
  const trace = await openTrace(path, { format });
  try {
    return { ...trace, rows: await collect(trace.batches()) };
  } finally {
    await trace.close();
  }
}

export async function rowsOf(content: string | Uint8Array): Promise<TraceRow[]> {
  return (await read(fileWith(content))).rows;
}

/** The message of the `InputError` that a promise must reject with, without its folder. */
export async function refusal(promise: Promise<unknown>): Promise<string> {
  const error = await promise.then(
    () => "no error",
    (reason: unknown) => reason,
  );
  expect(error).toBeInstanceOf(InputError);
  return (error as InputError).message.replace(/\S*dsec-test-\w+[\\/]?/g, "");
}

export function row(
  arrivalSeconds: number,
  durationSeconds: number,
  cpuMilli: number,
  memoryMiB: number,
  rest: Partial<TraceRow> = {},
): TraceRow {
  return { arrivalSeconds, durationSeconds, cpuMilli, memoryMiB, ...rest };
}
