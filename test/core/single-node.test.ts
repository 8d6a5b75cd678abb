/** One node whose placer hears every change at once, as in a daemon that holds both. */
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { cluster, statuses } from "./rigs/cluster.ts";
import { oneNode } from "./rigs/node.ts";
import { abilities, GiB, liveStartMs, runs, times } from "./rigs/parts.ts";

const live = { reportsEveryChange: true, startMs: liveStartMs };
const layer = (id, diskMiB, memoryMiB = 0) => ({ id, diskMiB, memoryMiB });

describe("free disk", () => {
  it("bounds each sandbox's disk, and only while samples give it", () => {
    const node = oneNode();
    node.diskFreeMiB = GiB;
    node.pass(5000);
    const admits = (diskMiB) => node.offer({ diskMiB }) !== null;
    expect([GiB, GiB, GiB + 1].map(admits)).toEqual([true, true, false]);
    node.diskFreeMiB = undefined;
    node.pass(5000);
    expect(admits(GiB + 1)).toBe(true);
  });

  it("rejects at once what would not fit in it, so that it holds up no other create", () => {
    const rig = cluster(1, {}, live);
    rig.nodes[0].diskFreeMiB = 100;
    rig.nextReport();
    const large = [rig.create(times(2, () => ({ diskMiB: GiB }))), rig.create({ diskMiB: GiB })];
    const small = rig.create({ diskMiB: 100 });
    expect(statuses([...large, small])).toEqual(["unplaceable", "unplaceable", "accepted"]);
    rig.nodes[0].diskFreeMiB = GiB;
    rig.nextReport();
    expect(rig.create({ diskMiB: GiB }).status).toBe("accepted");
  });
});

describe("creates that the node refuses for a reason that its report cannot show", () => {
  it("are offered again only when the node reports", () => {
    const rig = cluster([{ cpuMilli: 1e6, memoryMiB: 1e6, diskMiB: 10 * GiB }], {}, live);
    const holder = rig.create({ layers: [layer("first", 6 * GiB)] });
    const waiting = rig.createMany(20, { layers: [layer("second", 6 * GiB)] });
    const [offers, reports] = [rig.sent("Offer").length, rig.nodes[0].sent("Report").length];
    rig.pass(60_000);
    const newReports = rig.nodes[0].sent("Report").length - reports;
    expect(rig.sent("Offer").length - offers).toBeLessThanOrEqual(newReports * waiting.length);
    expect(new Set(statuses(waiting))).toEqual(new Set(["waiting"]));
    rig.stop(holder);
    expect(new Set(statuses(waiting))).toEqual(new Set(["accepted"]));
  });

  const member = fc.record({
    backend: fc.constantFrom("container", "fncall", "microvm"),
    cpuMilli: fc.constantFrom(100, 3000, 5000),
    memoryMiB: fc.constantFrom(100, 3 * GiB, 5 * GiB),
    diskMiB: fc.constantFrom(0, GiB, 3 * GiB),
    layers: fc.subarray([layer("a", 6 * GiB), layer("b", 3 * GiB), layer("c", 0, 3 * GiB)]),
  });
  const request = fc.record({
    members: fc.oneof(fc.tuple(member), fc.array(member, { minLength: 1, maxLength: 3 })),
    priority: fc.constantFrom(0, 1),
    waitMs: fc.constantFrom(0, 0, 0, 700),
  });
  const backends = { container: abilities(), fncall: abilities(), microvm: abilities() };

  it("never keep the placer and the node busy at one instant", () => {
    const requests = fc.array(request, { minLength: 4, maxLength: 24, size: "max" });
    const property = fc.property(requests, (requests) => {
      const rig = cluster([{ diskMiB: 10 * GiB, backends }], { queueTimeout: "12s" }, live);
      rig.nodes[0].host.validates = false;
      for (const placer of rig.placers) placer.validates = false;
      rig.create({ cpuMilli: 0, memoryMiB: 0, layers: [layer("held", 5 * GiB)], ttlMs: 8000 });
      const answers = requests.map(({ members, priority, waitMs }) => {
        rig.pass(waitMs);
        return rig.create(members.map((it) => ({ ...it, priority, ttlMs: 3000 })));
      });
      // The clock throws on a livelock.
      rig.pass(15_000);
      expect(statuses(answers)).not.toContain("waiting");
    });
    fc.assert(property, runs(150));
  });
});
