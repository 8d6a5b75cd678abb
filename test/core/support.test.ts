import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { changeLevel, makePercentile } from "../../src/core/node/percentile.ts";
import * as Deadlines from "../../src/core/support/deadlines.ts";
import * as Fifo from "../../src/core/support/fifo.ts";
import { integerBelow, makeRandom, reseed, uniform } from "../../src/core/support/random.ts";
import * as Table from "../../src/core/support/serial-table.ts";
import { runs, sum, times } from "./rigs/parts.ts";

const listOf = (...fields) => fc.array(fc.tuple(...fields), { maxLength: 150, size: "max" });
const check = (...args) => fc.assert(fc.property(...args), runs(100));

describe("against a naive twin", () => {
  it("the queue is an array", () => {
    const steps = fc.constantFrom("pushBack", "pushBack", "pushFront", "popFront", "popBack");
    check(listOf(steps, fc.nat(50)), (script) => {
      const [fifo, twin] = [Fifo.makeFifo(), []];
      for (const [step, item] of script) {
        if (step === "pushBack") twin.push(item);
        if (step === "pushFront") {
          const place = twin.findIndex((other) => other >= item);
          twin.splice(place < 0 ? twin.length : place, 0, item);
        }
        if (step.startsWith("push")) Fifo[step](fifo, item, (other) => other < item);
        else if (twin.length > 0) {
          expect(Fifo[step](fifo)).toBe(step === "popBack" ? twin.pop() : twin.shift());
        }
        expect(times(fifo.size, (at) => Fifo.itemAt(fifo, at)).join()).toBe(twin.join());
      }
      expect(fifo.items.filter((item) => item !== undefined)).toHaveLength(twin.length);
    });
  });

  it("the heap is a map of deadlines", () => {
    check(listOf(fc.nat(30), fc.option(fc.nat(40))), (script) => {
      const [heap, twin] = [Deadlines.makeDeadlines(), new Map()];
      const items = times(31, () => ({ heapIndex: -1 }));
      const apply = (item, atMs) => {
        if (atMs === null) Deadlines.clearDeadline(heap, item);
        else Deadlines.setDeadline(heap, item, atMs);
        twin.set(item, atMs ?? Infinity);
        expect(Deadlines.earliestMs(heap)).toBe(Math.min(...twin.values()));
        expect([...twin].every(([it, ms]) => Deadlines.deadlineMs(heap, it) === ms)).toBe(true);
      };
      for (const [index, atMs] of script) apply(items[index], atMs);
      while (heap.items.length > 0) {
        expect(twin.get(heap.items[0])).toBe(Deadlines.earliestMs(heap));
        apply(heap.items[0], null);
      }
    });
  });

  it("the serial table is a map that never reuses a key", () => {
    check(listOf(fc.constantFrom("next", "next", "remove", "skip"), fc.nat(200)), (script) => {
      const [table, twin] = [Table.makeTable(), new Map()];
      let lastSerial = 0;
      for (const [step, number] of script) {
        if (step === "remove" && twin.size > 0) {
          const serial = [...twin.keys()][number % twin.size];
          Table.remove(table, serial);
          twin.delete(serial);
          continue;
        }
        if (step === "skip") table.lastSerial += number;
        const item = { serial: Table.nextSerial(table) };
        expect(item.serial).toBeGreaterThan(lastSerial);
        Table.insert(table, item);
        twin.set((lastSerial = item.serial), item);
      }
      const found = times(lastSerial + 50, (serial) => Table.find(table, serial)).filter(Boolean);
      expect([table.size, found]).toEqual([twin.size, [...twin.values()]]);
      expect(Table.itemsOf(table).sort((a, b) => a.serial - b.serial)).toEqual(found);
    });
  });

  it("the serial table stays small around an old item, past 32 bits too", () => {
    const table = Table.makeTable();
    table.lastSerial = 2 ** 32 - 500;
    const [old] = times(1000, (count) => {
      const item = { serial: Table.nextSerial(table) };
      Table.insert(table, item);
      if (count > 0) Table.remove(table, item.serial);
      return item;
    });
    expect([table.slots.length, Table.find(table, old.serial)]).toEqual([16, old]);
  });
});

describe("the percentile", () => {
  /** The lowest level that use exceeds for no more than its share of the time. */
  function exact(spells, rank) {
    const allowedMs = (1 - rank) * sum(spells, ([, ms]) => ms);
    const msAbove = (level) => sum(spells, ([other, ms]) => (other > level ? ms : 0));
    return Math.min(...spells.map(([level]) => level).filter((it) => msAbove(it) <= allowedMs));
  }

  function eachBound(spells, rank, verify) {
    const percentile = makePercentile();
    let atMs = 0;
    spells.forEach(([level, ms], index) => {
      changeLevel(percentile, rank, spells[index - 1]?.[0] ?? 0, level, atMs);
      verify(percentile.bound, spells.slice(0, index), level, ms);
      atMs += ms;
    });
  }

  const ranks = fc.constantFrom(0.5, 0.9, 0.99, 1);
  const spellsUpTo = (top) =>
    fc.array(fc.tuple(fc.nat(top), fc.constantFrom(1, 7, 100, 5000)), {
      maxLength: 25,
      size: "max",
    });

  it("lies between the true percentile and the maximum, however long a level lasts", () => {
    check(spellsUpTo(20), ranks, (spells, rank) =>
      eachBound(spells, rank, (bound, past, level, ms) => {
        expect(bound).toBeGreaterThanOrEqual(exact([...past, [level, ms]], rank));
        expect(bound).toBeLessThanOrEqual(Math.max(level, ...past.map(([it]) => it)));
      }),
    );
  });

  it("is exact for up to three levels", () => {
    check(spellsUpTo(2), ranks, (spells, rank) =>
      eachBound(spells, rank, (bound, past, level) => {
        expect(bound).toBe(Math.max(level, past.length > 0 ? exact(past, rank) : 0));
      }),
    );
  });
});

describe("the generator", () => {
  it("is sfc32, as written with big integers", () => {
    check(fc.integer(), fc.integer(), (seed, stream) => {
      const random = makeRandom(seed, stream);
      const word = (value) => BigInt.asUintN(32, BigInt(value));
      let [a, b, c, counter] = [random.a, random.b, random.c, random.counter].map(word);
      const twin = times(20, () => {
        const result = word(a + b + counter++);
        [a, b, c] = [b ^ (b >> 9n), word(c * 9n), word(((c << 21n) | (c >> 11n)) + result)];
        return Number(result) / 2 ** 32;
      });
      expect(times(20, () => uniform(random))).toEqual(twin);
      expect(reseed(random, seed, stream)).toEqual(makeRandom(seed, stream));
    });
  });

  it.each([
    ["streams", (number) => makeRandom(1, number)],
    ["seeds", (number) => makeRandom(number, 1)],
  ])("gives neighbouring %s unrelated first draws", (_, make) => {
    const cells = times(64, () => 0);
    for (let number = 0; number < 64_000; number += 2) {
      cells[integerBelow(make(number), 8) * 8 + integerBelow(make(number + 1), 8)]++;
    }
    // The 99.9th percentile of chi-squared with 63 degrees of freedom.
    expect(sum(cells, (count) => (count - 500) ** 2 / 500)).toBeLessThan(103.4);
  });
});
