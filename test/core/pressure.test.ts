import { describe, expect, it } from "vitest";
import { oneNode } from "./rigs/node.ts";
import { abilities, times } from "./rigs/parts.ts";

const overcommit = { name: "static", ratio: 10 };
const spec = { memoryMiB: 1000 };

/** Of its 1000 MiB, it refuses above 850, reclaims above 880, pauses above 920, evicts above 960. */
function pressed(sandboxes, { policy, backend, slow = [] } = {}) {
  const node = oneNode(
    { overcommit, pressure: { reclaimAt: 0.88 }, ...policy },
    { ...spec, backends: { container: abilities(backend) } },
  );
  for (const { priority = 0, qos = "latency-sensitive", ...use } of sandboxes) {
    node.run({ ...spec, priority, qos }, use);
  }
  node.slow = new Set(slow);
  node.pass(5000);
  return node;
}

describe("the pressure ladder", () => {
  it.each([
    [850, true, []],
    [880, false, []],
    [900, false, ["reclaim 1"]],
    [950, false, ["reclaim 1", "pause 2"]],
    [990, false, ["reclaim 1", "pause 2", "stop 3"]],
  ])("at %i MiB, admits: %s, and orders %j", (usedMiB, admits, operations) => {
    const sandboxes = [
      { memoryMiB: usedMiB - 110, coldMiB: 10 },
      { memoryMiB: 10, idle: true },
      { memoryMiB: 100, priority: -1 },
    ];
    const node = pressed(sandboxes, { slow: ["reclaim", "pause", "stop"] });
    expect([node.offer(spec) !== null, node.operations]).toEqual([admits, operations]);
  });

  it("reclaims before it refuses, if its thresholds are in that order", () => {
    const sandboxes = times(3, (n) => ({ memoryMiB: 260, coldMiB: 50 + n }));
    const node = pressed(sandboxes, { policy: { pressure: { reclaimAt: 0.7 } } });
    expect([node.offer(spec) !== null, node.operations]).toEqual([
      true,
      ["reclaim 3", "reclaim 2"],
    ]);
  });

  it("goes no further than it must", () => {
    const node = pressed(times(3, (n) => ({ memoryMiB: 330, coldMiB: 70 + n, idle: true })));
    expect(node.operations).toEqual(["reclaim 3", "reclaim 2"]);
  });

  it.each([
    ["reclaim", { coldMiB: 200 }],
    ["pause", { idle: true }],
    ["stop", { priority: -1 }],
  ])("counts on a %s in flight, however many samples come", (operation, use) => {
    const node = pressed([{ memoryMiB: 330, ...use }, { memoryMiB: 330 }, { memoryMiB: 330 }], {
      slow: [operation],
    });
    node.pass(20_000);
    expect(node.operations).toEqual([`${operation} 1`]);
  });

  it("pauses a sandbox only once its reclaim is done, and evicts nobody meanwhile", () => {
    const node = pressed([{ memoryMiB: 500, coldMiB: 10, idle: true }, { memoryMiB: 490 }], {
      slow: ["reclaim"],
    });
    expect(node.operations).toEqual(["reclaim 1"]);
    node.finish();
    expect(node.operations).toEqual(["reclaim 1", "pause 1"]);
  });

  it("no longer counts on a stop that failed", () => {
    const node = pressed(
      [0, 1, 2].map((priority) => ({ memoryMiB: 330, priority })),
      {
        slow: ["stop"],
      },
    );
    node.failing.add("stop");
    node.finish();
    node.pass(5000);
    expect(node.operations.toSorted()).toEqual(["stop 1", "stop 1", "stop 2"]);
  });

  it("evicts by priority, and best-effort first within one", () => {
    const small = [
      { priority: 1, qos: "best-effort" },
      {},
      { qos: "best-effort" },
      { priority: -1 },
    ];
    const node = pressed([
      ...small.map((it) => ({ ...it, memoryMiB: 25 })),
      { memoryMiB: 890, priority: 2 },
    ]);
    expect(node.operations).toEqual(["stop 4", "stop 3", "stop 2"]);
    expect(node.outcomeOf(4)).toBe("evicted");
  });

  it("pauses nobody that has only just gone idle", () => {
    const policy = { pressure: { minIdle: "8s" } };
    const node = pressed([{ memoryMiB: 950, idle: true }, {}], { policy });
    expect(node.operations).toEqual([]);
    node.pass(5000);
    expect(node.operations).toEqual(["pause 1"]);
  });

  it("skips the steps that a backend does not declare", () => {
    const backend = { pause: false, reclaim: false };
    const node = pressed([{ memoryMiB: 990, coldMiB: 500, idle: true }, {}], { backend });
    expect(node.operations).toEqual(["stop 1"]);
  });

  it("only refuses under the policy none", () => {
    const node = pressed([{ memoryMiB: 990 }, {}], { policy: { pressure: { name: "none" } } });
    expect([node.offer(spec), node.operations]).toEqual([null, []]);
  });

  it("leaves alone sandboxes that could all have what they asked for", () => {
    expect(pressed([{ memoryMiB: 1000, coldMiB: 500, idle: true }]).operations).toEqual([]);
  });
});

describe("a resume that no longer fits", () => {
  const half = { memoryMiB: 4096 };

  it("waits, ahead of new sandboxes", () => {
    const node = oneNode();
    const sleeper = node.run(half);
    node.ask(sleeper, "pause");
    const [large] = [node.run(half), node.run()];
    node.ask(sleeper, "resume");
    expect([node.operations, node.offer()]).toEqual([["pause 1"], null]);
    node.ask(large, "stop");
    expect(node.operations).toEqual(["pause 1", "stop 2", "resume 1"]);
    expect(node.offer()).not.toBeNull();
  });

  it("holds nothing up once it is called off", () => {
    const node = oneNode();
    node.ask(node.run(half), "pause");
    node.run({ memoryMiB: 5000 });
    node.ask(1, "resume");
    node.ask(1, "pause");
    expect(node.offer()).not.toBeNull();
  });

  it("with no overcommit, lets a smaller one go first when what the paused hold is in its way", () => {
    const node = oneNode();
    node.ask(node.run({ memoryMiB: 8192 }), "pause");
    node.ask(node.run(half, { residualMiB: 1000 }), "pause");
    node.ask(1, "resume");
    node.ask(2, "resume");
    node.ask(2, "stop");
    expect(node.operations.slice(2)).toEqual(["resume 2", "stop 2", "resume 1"]);
  });
});

describe("a disk that has run short", () => {
  it.each([
    [-100, ["stop 2"]],
    [-350, ["stop 2", "stop 1"]],
    [-9000, ["stop 2", "stop 1"]],
  ])("by %i MiB gets %j, once, and spares what is small", (diskFreeMiB, operations) => {
    const node = pressed([{}, {}, {}], { slow: ["stop"] });
    const disks = [200, 300, 5].map((diskMiB, at) => ({ serial: at + 1, diskMiB }));
    const { nowMs } = node.clock;
    const use = { cpuMilli: 0, memoryMiB: 0, changed: [], cachedLayers: null };
    const sample = { _tag: "Sample", atMs: nowMs, nextDueMs: nowMs + 5000, ...use };
    for (let repeat = 0; repeat < 2; repeat++) node.hear({ ...sample, diskFreeMiB, disks });
    expect(node.operations).toEqual(operations);
    expect(node.sent("Operate").map((it) => it.outcome)).toEqual(operations.map(() => "evicted"));
    expect(node.offer({ ...spec, diskMiB: 1 })).toBeNull();
  });
});
