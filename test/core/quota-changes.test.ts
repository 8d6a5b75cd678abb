/** Quotas that appear, shrink, grow and go under running machines. */
import * as Effect from "effect/Effect";
import { describe, expect, it } from "vitest";
import { Core, coreLayer } from "../../src/core/core.ts";
import {
  firstExcess,
  limitsAbove,
  limitsOver,
  withLimits,
} from "../../src/core/quota/delegation.ts";
import { accepted, cluster, statuses } from "./rigs/cluster.ts";
import { coreOf, times } from "./rigs/parts.ts";

const a = { project: "a" };
const mapOf = (limits) => new Map(Object.entries(limits));

/** As a live cluster: only gateways' machines hear of stored quotas, and maybe not all at once. */
function changing(limits, { protocol = {}, ...placerOptions } = {}) {
  const rig = cluster(
    8,
    { queueing: { name: "fair-share" }, protocol },
    { reportsEveryChange: true },
  );
  rig.placers.forEach(
    (host, id) => (host.machine = rig.core.placer({ id, seed: 1, ...placerOptions })),
  );
  rig.nextReport();
  rig.set = (next, hosts = [rig.ledger, ...rig.placers]) => {
    const layer = coreLayer(withLimits(rig.core.settings, mapOf(next)));
    const core = Effect.runSync(Effect.provide(Core, layer));
    for (const host of hosts) host.machine = core.takeOver(host.machine);
    for (const host of hosts) if (host !== rig.ledger) host.hear({ _tag: "Tick" });
    rig.pass(0);
  };
  rig.set(limits);
  return rig;
}

describe("a quota that changes", () => {
  it("counts what ran before it appeared, also what a placer started while it had not heard", () => {
    const it = changing({}, { protocol: { leaseBlock: 0 } });
    const limits = { a: { sandboxes: 9 } };
    it.createMany(2, a);
    it.set(limits, [it.ledger, it.placers[0]]);
    it.create(a);
    it.createMany(4, a, { placer: 1 });
    it.set(limits);
    expect(accepted(it.createMany(5, a, { placer: 1 }))).toHaveLength(2);
  });

  it("takes back at once what was leased under a larger limit, and ends no sandbox", () => {
    const it = changing({ a: { sandboxes: 10_000 } });
    const running = it.createMany(3, a);
    it.set({ a: { sandboxes: 2 } });
    const next = it.create(a);
    it.stop(running[0]);
    expect([next.status, it.counts.reduce((sum, count) => sum + count)]).toEqual(["waiting", 2]);
    it.stop(running[1]);
    expect(next.status).toBe("accepted");
  });

  it("rejects a waiting group that it could never hold, and lets those behind it go", () => {
    const it = changing({ a: { sandboxes: 4 } });
    it.createMany(2, a);
    const waiting = [it.create(times(4, () => a)), it.create(a)];
    expect(statuses(waiting)).toEqual(["waiting", "waiting"]);
    it.set({ a: { sandboxes: 3 } });
    expect(statuses(waiting)).toEqual(["quota", "accepted"]);
  });

  it.each([
    ["grows", { a: { sandboxes: 3 } }, 3],
    ["goes", {}, 5],
    ["goes while another stays", { b: { sandboxes: 1 } }, 5],
  ])("lets waiting requests go at once when it %s", (_, limits, count) => {
    const it = changing({ a: { sandboxes: 1 } });
    const requests = it.createMany(5, a);
    it.set(limits);
    expect(accepted(requests)).toHaveLength(count);
  });

  it("leaves other projects' leases alone", () => {
    const it = changing({ a: { sandboxes: 10_000 } });
    it.create(a);
    it.set({ a: { sandboxes: 10_000 }, b: { sandboxes: 1 } });
    expect(it.sent("Surrender")).toEqual([]);
  });
});

it("gives one placer, within seconds, what another has left idle of a small quota", () => {
  const rig = changing({ a: { sandboxes: 40 } }, { returnsIdleLeases: true });
  rig.create(a);
  const requests = rig.createMany(50, a, { placer: 1 });
  expect(accepted(requests).length).toBeLessThan(39);
  rig.pass(3000);
  expect(accepted(requests)).toHaveLength(39);
  rig.pass(5000);
  const settled = rig.sent("Surrender").length;
  rig.pass(20_000);
  expect(rig.sent("Surrender")).toHaveLength(settled);
});

it("holds a project to the tightest of all limits above it, from the policy and the store", () => {
  const { settings } = coreOf({ projects: { a: { cpu: 8, sandboxes: 5, weight: 3 } } });
  const both = withLimits(
    settings,
    mapOf({ a: { cpu: 4000, sandboxes: 9 }, "a/b": { memory: 64 } }),
  );
  expect(both.projects.a).toEqual({ cpu: 4000, sandboxes: 5, weight: 3 });
  expect(limitsOver(both, "a/b/c")).toEqual({ cpu: 4000, memory: 64, sandboxes: 5 });
  expect(limitsOver(both, "ab")).toEqual({});
  const bound = limitsAbove(both, "a/b");
  expect(firstExcess({ cpu: 4000, memory: 1e6 }, bound)).toBeUndefined();
  expect(firstExcess({ cpu: 1, sandboxes: 6 }, bound)).toBe("sandboxes");
});
