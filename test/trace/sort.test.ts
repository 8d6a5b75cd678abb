import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterEach, expect, it, vi } from "vitest";
import { openTrace } from "../../src/sim/trace/open.ts";
import { SortedRows } from "../../src/sim/trace/sorted-rows.ts";
import { collect, fileWith, folderWith, read, refusal, row } from "./helpers.ts";

afterEach(() => vi.unstubAllEnvs());

it("sorts like a stable sort in memory, at any budget", async () => {
  const arrivals = fc.array(fc.array(fc.nat(20), { maxLength: 6 }), { maxLength: 40, size: "max" });
  const budget = fc.record({
    runBytes: fc.nat(1000),
    fanIn: fc.integer({ min: 2, max: 5 }),
    spoolBytes: fc.nat(2000),
  });
  await fc.assert(
    fc.asyncProperty(arrivals, budget, async (arrivals, budget) => {
      let serial = 0;
      const batches = arrivals.map((batch) => batch.map((at) => row(at, serial++, 1, 1)));
      const store = new SortedRows(budget);
      try {
        for (const batch of batches) await store.add(batch);
        await store.finish();
        const expected = batches.flat().sort((a, b) => a.arrivalSeconds - b.arrivalSeconds);
        const twice = await Promise.all([collect(store.batches(0)), collect(store.batches(0))]);
        expect(twice).toEqual([expected, expected]);
      } finally {
        await store.close();
      }
    }),
  );
});

const rowCount = 400_000;
const arrivalOf = (index: number): number => (index * 7919) % 1000;
const longTrace =
  "arrival,duration,cpu,memory\n" +
  Array.from({ length: rowCount }, (_, index) => `${arrivalOf(index)},${index},1,1\n`).join("");

it("sorts a file that is past the budget, in small batches", async () => {
  const trace = await openTrace(fileWith(longTrace));
  const order: number[] = [];
  for await (const rows of trace.batches()) {
    expect(rows.length).toBeLessThan(10_000);
    order.push(...rows.map((it) => it.durationSeconds));
  }
  await trace.close();
  const indexes = Array.from({ length: rowCount }, (_, index) => index);
  expect(order.join()).toBe(indexes.sort((a, b) => arrivalOf(a) - arrivalOf(b)).join());
});

it("needs a temporary folder only for a long trace", async () => {
  const [short, long] = [fileWith(longTrace.slice(0, 36)), fileWith(longTrace)];
  vi.stubEnv("TMPDIR", join(folderWith(), "missing"));
  expect((await read(short)).rowCount).toBe(1);
  expect(await refusal(read(long))).toMatch(/^temporary folder missing \(set TMPDIR/);
});

it.skipIf(!existsSync("/proc/self/fd"))(
  "leaves no file, named or open, after a bad row",
  async () => {
    const [path, temporary] = [fileWith(`${longTrace}x,1,1,1\n${longTrace}`), folderWith()];
    vi.stubEnv("TMPDIR", temporary);
    const openFiles = (): number => readdirSync("/proc/self/fd").length;
    const before = openFiles();
    expect(await refusal(read(path))).toMatch(/^day.csv:400002: arrival/);
    expect(readdirSync(temporary)).toEqual([]);
    await expect.poll(openFiles, { timeout: 30_000 }).toBe(before);
  },
);
