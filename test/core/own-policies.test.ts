import { describe, expect, it } from "vitest";
import { cluster, statuses } from "./rigs/cluster.ts";
import { oneNode } from "./rigs/node.ts";
import { GiB, times } from "./rigs/parts.ts";

describe("a user's own policy", () => {
  it("filters and ranks nodes, with state that survives checkpoints", () => {
    const placement = {
      name: "two-at-a-time",
      sampleSize: Infinity,
      initialState: () => ({ picks: 0 }),
      filter: (node) => node.id !== 1,
      score: (node, _, { picks }) => (picks % 4 < 2 ? node.id : -node.id),
      picked: (_, state) => void state.picks++,
    };
    const it = cluster([{}, {}, { maxSandboxes: 3 }], {}, { own: { placement } });
    it.placers[0].restoresNow = () => true;
    const nodes = it.createMany(12).map((request) => request.node);
    expect(nodes).toEqual([0, 0, 2, 2, 0, 0, 2, 0, 0, 0, 0, undefined]);
  });

  it.each([
    ["half", (seen) => seen.requested / 2, 2 * GiB],
    ["less than is in use", () => -1, GiB],
    ["more than was asked for", () => Infinity, 4 * GiB],
  ])("predicts a peak of %s, within bounds", (name, predictPeak, peakMiB) => {
    const overcommit = { cpu: { name: "none", ratio: 1 }, memory: { name, predictPeak } };
    const node = oneNode({ warmUp: { period: "0s" } }, {}, { overcommit });
    node.run({ memoryMiB: 4 * GiB }, { memoryMiB: GiB });
    node.pass(5000);
    expect(node.report.memoryPeakMiB).toBe(peakMiB);
  });

  it("chooses victims, of whom the core takes each once and only as many as it needs", () => {
    const choose = (_, candidates) =>
      candidates.sort((a, b) => a.memoryMiB - b.memoryMiB).flatMap((it) => [it, it]);
    const own = { pressure: { name: "smallest first", choose } };
    const node = oneNode({ overcommit: { name: "static", ratio: 9 } }, { memoryMiB: 1000 }, own);
    for (const memoryMiB of [900, 50, 40]) node.run({ memoryMiB: 1000 }, { memoryMiB });
    node.pass(5000);
    expect(node.operations).toEqual(["stop 3", "stop 2"]);
  });

  it("orders the queue", () => {
    const queueing = { name: "newest first", compare: (a, b) => b.order - a.order };
    const it = cluster(1, {}, { own: { queueing } });
    const [first, ...rest] = times(3, (n) => it.create({ cpuMilli: 8000, project: `p${n}` }));
    it.stop(first);
    expect(statuses(rest)).toEqual(["waiting", "accepted"]);
  });
});
