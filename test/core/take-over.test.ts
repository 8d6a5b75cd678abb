import { describe, expect, it } from "vitest";
import { cluster, statuses } from "./rigs/cluster.ts";
import { oneNode } from "./rigs/node.ts";
import { coreOf, GiB } from "./rigs/parts.ts";

/** As a live daemon does it. */
function change(hosts, policy, own = {}, hasNewModule = false) {
  const core = coreOf({ overcommit: { name: "none" }, ...policy }, own);
  for (const host of hosts) {
    Object.assign(host, { core, machine: core.takeOver(host.machine, hasNewModule) });
    host.hear({ _tag: "Tick" });
    host.clock.pass(0);
  }
}

describe("a placer under new rules", () => {
  const full = (policy, options) => {
    const rig = cluster([{ maxSandboxes: 1 }], policy, options);
    return [rig, rig.create()];
  };

  it.each([
    ["10m", "1m"],
    ["40s", "1m"],
  ])("times those who wait from their arrival, when %s becomes %s", (before, after) => {
    const [rig] = full({ queueTimeout: before });
    const early = rig.create();
    rig.pass(30_000);
    change(rig.placers, { queueTimeout: after });
    const late = rig.create();
    rig.pass(29_999);
    expect(statuses([early, late])).toEqual(["waiting", "waiting"]);
    rig.pass(1);
    expect(statuses([early, late])).toEqual(["queue-timeout", "waiting"]);
  });

  it("turns out nobody for a lower queueLimit, but takes no more", () => {
    const [rig] = full({});
    const waiting = rig.createMany(3);
    change(rig.placers, { queueLimit: 1 });
    expect(statuses([...waiting, rig.create()])).toEqual([
      ...["waiting", "waiting", "waiting"],
      "queue-full",
    ]);
  });

  it("lets no newcomer overtake when the lanes are drawn anew", () => {
    const rig = cluster(1);
    const first = rig.create();
    const large = rig.create({ memoryMiB: 8 * GiB });
    change(rig.placers, { userIsolation: true });
    const small = rig.create();
    expect(statuses([large, small])).toEqual(["waiting", "waiting"]);
    rig.stop(first);
    expect(statuses([large, small])).toEqual(["accepted", "waiting"]);
  });

  it("offers at once what the old filter held back", () => {
    const placement = { name: "shut", sampleSize: 1, filter: () => false, score: () => 0 };
    const rig = cluster(1, {}, { own: { placement } });
    const waiting = rig.create();
    expect(waiting.status).toBe("waiting");
    change(rig.placers, {});
    expect(waiting.status).toBe("accepted");
  });

  it("keeps a module's state, but hands none to new code of the same name", () => {
    const seen = [];
    const own = (start) => ({
      placement: {
        ...{ name: "mine", sampleSize: 1, initialState: () => ({ picks: start }) },
        score: (_, __, state) => seen.push(state.picks++),
      },
    });
    const rig = cluster(1, {}, { own: own(0) });
    rig.create();
    change(rig.placers, { queueLimit: 9 }, own(0));
    rig.create();
    change(rig.placers, {}, own(100), true);
    rig.create();
    expect(seen).toEqual([0, 1, 100]);
  });
});

describe("a node under new rules", () => {
  it("ends a pause at the new limit", () => {
    const node = oneNode();
    const serial = node.run();
    node.ask(serial, "pause");
    node.pass(10_000);
    change([node.host], { pauseLimit: "1m" });
    node.pass(49_999);
    expect(node.outcomeOf(serial)).toBeUndefined();
    node.pass(1);
    expect(node.outcomeOf(serial)).toBe("expired");
  });

  it("starts more at once without waiting for a start to end", () => {
    const node = oneNode({ maxConcurrentStarts: 1 });
    node.slow.add("start");
    for (let made = 0; made < 3; made++) node.run();
    change([node.host], { maxConcurrentStarts: 3 });
    expect(node.sent("Start")).toHaveLength(1);
    node.sample();
    expect(node.sent("Start")).toHaveLength(3);
  });

  it("shortens the warm-ups that are under way", () => {
    const overcommit = { name: "pooled" };
    const node = oneNode({ overcommit, warmUp: { period: "1h" } });
    node.run({ memoryMiB: 4 * GiB }, { cpuMilli: 100, memoryMiB: 100 });
    node.pass(20_000);
    const charged = node.report.memoryPeakMiB;
    change([node.host], { overcommit, warmUp: { period: "10s" } });
    node.sample();
    expect([charged > 3 * GiB, node.report.memoryPeakMiB < GiB]).toEqual([true, true]);
  });
});
