/** The engine's collections against naive twins. */
import fc from "fast-check";
import { expect, it } from "vitest";
import { addRow, makeIntTable, removeRow, rowOf } from "../../src/core/support/int-table.ts";
import { Engine } from "../../src/sim/engine/engine.ts";

const seeded = { seed: 1, numRuns: 200 };

it("fires every timer at its time and in order, from microseconds to weeks ahead", () => {
  const gapMs = fc.oneof(...[1, 2000, 2e7, 2e9].map((max) => fc.nat(max * 4).map((it) => it / 4)));
  const property = fc.property(fc.array(fc.array(gapMs, { maxLength: 40 })), (batches) => {
    const engine = new Engine();
    const [dueMs, firedMs] = [[], []];
    // Each firing sets the next batch, so that timers are set while the wheel turns.
    const setBatch = () => {
      for (const gap of batches.pop() ?? []) {
        engine.calendar.push(engine.nowMs + gap, dueMs.push(engine.nowMs + gap) - 1);
      }
    };
    engine.onTimer = (timer) => {
      expect(engine.nowMs).toBe(dueMs[timer]);
      firedMs.push(engine.nowMs);
      setBatch();
    };
    engine.at(123_456.5, setBatch);
    engine.at(5e8, setBatch);
    engine.runThrough(Infinity, Infinity);
    expect(firedMs).toEqual(dueMs.toSorted((a, b) => a - b));
  });
  fc.assert(property, seeded);
});

it("delivers each pipe's messages in order, after its delay", () => {
  const engine = new Engine();
  const arrived = [];
  engine.deliver = (message) => arrived.push([engine.nowMs, message]);
  const [slow, quick] = [engine.pipe(50), engine.pipe(0.5)];
  const expected = [];
  for (let atMs = 0; atMs < 100; atMs++) {
    engine.at(atMs, () => [slow, quick].forEach((pipe) => pipe.send(atMs)));
    expected.push([atMs + 50, atMs], [atMs + 0.5, atMs]);
  }
  engine.runThrough(Infinity, Infinity);
  expect(arrived).toEqual(expected.sort((a, b) => a[0] - b[0]));
});

it("keeps an integer table equal to a map", () => {
  const key = fc.integer({ min: -60, max: 60 }).filter((it) => it !== 0);
  const property = fc.property(fc.array(key, { size: "max", maxLength: 400 }), (toggles) => {
    const table = makeIntTable(1);
    const twin = new Map();
    toggles.forEach((key, at) => {
      if (twin.delete(key)) return removeRow(table, rowOf(table, key));
      const row = addRow(table, key);
      table.rows[row + 1] = at + 1;
      twin.set(key, at + 1);
    });
    for (const key of toggles) expect(table.rows[rowOf(table, key) + 1]).toBe(twin.get(key) ?? 0);
  });
  fc.assert(property, seeded);
});
