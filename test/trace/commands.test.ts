import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { readCommandLine } from "../../src/cli/command-line.ts";
import { commands } from "../../src/cli/commands.ts";
import { InputError } from "../../src/core/errors.ts";
import { fileWith, folderWith, read } from "./helpers.ts";

async function run(...args: string[]): Promise<{ out: string; err: string; failure: string }> {
  const result = { out: "", err: "", failure: "" };
  const spies = [
    vi.spyOn(process.stdout, "write").mockImplementation((text) => !!(result.out += text)),
    vi.spyOn(process.stderr, "write").mockImplementation((text) => !!(result.err += text)),
  ];
  await readCommandLine(commands, "0", ["trace", ...args])
    .then(({ definition, values }) => definition.run(values))
    .catch((error) => {
      if (!(error instanceof InputError)) throw error;
      result.failure = error.message;
    })
    .finally(() => spies.forEach((spy) => spy.mockRestore()));
  return result;
}

// The first sandbox ends exactly as the third arrives, so the three never overlap.
const day =
  "arrival,duration,cpu,memory,gpu,backend,colour\n" +
  "0.1,0.2,4,1G,1,vm,\n0.2,10,1,2G,,vm,\n0.3,20,2,4G,0.5,,\n30,1,1,1G,,fncall,\n";

it("stats --json prints one value, and its notes on stderr", async () => {
  const { out, err } = await run("stats", "--json", fileWith(day));
  expect(JSON.parse(out)).toMatchObject({
    rows: 4,
    spanSeconds: 30,
    peakConcurrent: 2,
    peakArrivalsPerSecond: 3,
    peakRequested: { cpuCores: 5, memoryGiB: 6, gpus: 1 },
    durationSeconds: { mean: 7.8, max: 20 },
    cpuCores: { p50: expect.closeTo(1), max: 4 },
    memoryMiB: { mean: 2048 },
    backends: { vm: 2, fncall: 1, unspecified: 1 },
  });
  expect(err).toBe('note: ignored the unknown column "colour"\n');
});

it("stats prints a summary", async () => {
  const { out } = await run("stats", fileWith(day));
  expect(out).toContain("Peak requested  5 cores, 6 GiB, 1 GPUs\n");
  expect(out).toMatch(/^Memory \(MiB\) +2,048 +1,024 +4,096 +4,096 +4,096$/m);
});

it("convert can replace its own input", async () => {
  const path = fileWith(day);
  const { rows } = await read(path);
  expect((await run("convert", path, path)).err).toContain(`Wrote 4 rows to ${path}\n`);
  expect(readFileSync(path, "utf8")).toContain("dsec_version");
  expect((await read(path)).rows).toEqual(rows);
});

it("convert obeys --format, and fails with the reader's message", async () => {
  const [path, output] = [fileWith(day), join(folderWith(), "out.jsonl")];
  const { failure } = await run("convert", "--format", "swf", path, output);
  expect(failure).toBe(`${path}:1: expected 18 fields, got 1`);
});
