import { describe, expect, it } from "vitest";
import { cluster, statuses } from "./rigs/cluster.ts";
import { oneNode } from "./rigs/node.ts";
import { GiB, times } from "./rigs/parts.ts";

function fail() {
  throw new Error("oops");
}

const failures = [
  [fail, /threw Error: oops \(at .*policy-faults.test.ts:\d+\)$/],
  [() => NaN, /returned NaN, not/],
  [() => undefined, /returned undefined, not/],
  [() => "3", /returned "3", not/],
  [async () => fail(), /returned a promise/],
  [
    () => {
      throw Object.create(null);
    },
    /threw an object/,
  ],
];

function listener() {
  const said = [];
  return { said, onFault: ({ subject, cause }) => said.push(`${subject} ${cause}`) };
}

describe("a placement that fails", () => {
  /** Left to itself, it fills the first node. */
  function place(fields) {
    const { said, onFault } = listener();
    const placement = { name: "mine", sampleSize: Infinity, score: (node) => node.id, ...fields };
    const it = cluster(3, {}, { own: { placement }, onFault });
    it.placers[0].restoresNow = () => true;
    it.createMany(6);
    return { counts: it.counts, said };
  }

  it.each(failures)("in score gives way to the least loaded node (%#)", (score, cause) => {
    const { counts, said } = place({ score });
    expect([counts, said.length]).toEqual([[2, 2, 2], 6]);
    expect(said[0]).toMatch(/^placement policy "mine": score /);
    expect(said[0]).toMatch(cause);
  });

  it("on one node has none of that pick's scores count, and is asked again for the next", () => {
    const score = (node) => (node.id === 2 && node.sandboxes === 0 ? fail() : node.id - 9);
    const { counts, said } = place({ score });
    expect(counts[2]).toBe(1);
    expect(counts[0]).toBeGreaterThanOrEqual(4);
    expect(said.length).toBeLessThanOrEqual(3);
  });

  it.each(failures)("in filter keeps the node (%#)", (filter, cause) => {
    const { counts, said } = place({ filter });
    expect(counts).toEqual([6, 0, 0]);
    expect(said[0]).toMatch(cause);
  });

  it.each([fail, async () => fail()])("in picked keeps the pick (%#)", (picked) => {
    const { counts, said } = place({ picked });
    expect([counts, said.length]).toEqual([[6, 0, 0], 6]);
  });

  it.each([
    [fail, "initialState threw Error: oops"],
    [() => ({ next: fail }), "state.next is not plain data"],
  ])("in initialState is never asked (%#)", (initialState, cause) => {
    const { counts, said } = place({ initialState });
    expect(counts).toEqual([2, 2, 2]);
    expect(said.at(-1)).toContain(cause);
  });

  it("by spoiling its state starts anew, so that checkpoints go on", () => {
    const { counts, said } = place({
      initialState: () => ({ picks: 0 }),
      score: (node, _, { picks }) => Math.abs(node.id - picks),
      picked: (_, state) => void (++state.picks === 2 && (state.next = fail)),
    });
    expect([counts, said.length]).toEqual([[3, 3, 0], 3]);
  });

  it("by writing to its arguments changes nothing in the core", () => {
    expect(place({ score: (node) => (node.id = 0) }).counts.reduce((a, b) => a + b)).toBe(6);
    expect(place({ score: (node) => (node.spec.cpuMilli = 0) }).counts).toEqual([2, 2, 2]);
  });
});

it.each([
  ...failures.map(([predictPeak, cause]) => [{ predictPeak }, cause]),
  [{ initialState: fail, predictPeak: () => 0 }, /initialState threw/],
  [{ initialState: () => ({}), predictPeak: (_, it) => ((it.f = fail), 0) }, /state.f is not/],
])("counts requests in full when a predictor fails (%#)", (fields, cause) => {
  const { said, onFault } = listener();
  const overcommit = { memory: { name: "mine", ...fields } };
  const node = oneNode({ warmUp: { period: "0s" } }, {}, { overcommit }, onFault);
  node.host.restoresNow = () => true;
  node.run({ memoryMiB: 4 * GiB }, { memoryMiB: GiB });
  node.pass(5000);
  expect(node.report.memoryPeakMiB).toBe(4 * GiB);
  expect(said[0]).toMatch(cause);
});

it.each([
  ...failures,
  [() => [null], /returned null in its array/],
  [(_, all) => [...all, { serial: 99 }], /none of the candidates/],
  [(_, all) => (all.splice(0), fail()), /threw/],
])("lets the ladder choose when a pressure policy fails (%#)", (choose, cause) => {
  const { said, onFault } = listener();
  const own = { pressure: { name: "mine", choose } };
  const overcommit = { name: "static", ratio: 9 };
  const node = oneNode({ overcommit }, { memoryMiB: 1000 }, own, onFault);
  for (const memoryMiB of [50, 900, 40]) node.run({ memoryMiB: 1000 }, { memoryMiB });
  node.pass(5000);
  expect(node.operations).toEqual(["stop 2"]);
  expect(said[0]).toMatch(cause);
});

it.each(failures)("goes by priority when a queue policy fails (%#)", (compare, cause) => {
  const { said, onFault } = listener();
  const it = cluster(1, {}, { own: { queueing: { name: "mine", compare } }, onFault });
  const [first, ...rest] = times(3, (priority) => it.create({ cpuMilli: 8000, priority }));
  it.stop(first);
  expect(statuses(rest)).toEqual(["waiting", "accepted"]);
  expect(said[0]).toMatch(cause);
});
