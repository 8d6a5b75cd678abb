import * as Effect from "effect/Effect";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { simulate } from "../../src/index.ts";

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), "dsec-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function tempFile(name, content) {
  const path = join(tempFolder(), name);
  writeFileSync(path, content);
  return path;
}

/** Every run must account for every sandbox. */
export async function runWith(options) {
  const result = await Effect.runPromise(simulate(options));
  const { requested, completed, rejected, killed, lost } = result.sandboxes;
  expect(completed + rejected + killed + lost).toBe(requested);
  return result;
}

export const run = (value, ...set) => runWith({ value, set });
export const runFile = (name, ...set) => runWith({ file: `scenarios/${name}.yaml`, set });

/** Rows default to one core and 1 GiB for 100 s from time zero, on one ideal node. */
export function replay(rows, value = {}, ...set) {
  const filled = rows.map((row) => ({ arrival: 0, duration: 100, cpu: 1, memory: 1024, ...row }));
  const trace = tempFile("trace.jsonl", filled.map((row) => JSON.stringify(row)).join("\n"));
  const defaults = { costs: "ideal", cluster: { nodes: 1 }, policy: { overcommit: "none" } };
  return run({ ...defaults, ...value, workload: { trace, ...value.workload } }, ...set);
}

export const times = (count, row = {}) => Array.from({ length: count }, () => row);

export function expectWithin(measured, expected, tolerance) {
  expect(measured).toBeGreaterThanOrEqual(expected * (1 - tolerance));
  expect(measured).toBeLessThanOrEqual(expected * (1 + tolerance));
}
