import { describe, expect, it } from "vitest";
import { accepted, cluster, statuses } from "./rigs/cluster.ts";
import { times } from "./rigs/parts.ts";

describe("quotas", () => {
  it.each([{ sandboxes: 3 }, { cpu: 3.5 }, { memory: "3GiB" }])("holds %o", (limit) => {
    const it = cluster(2, { projects: { a: limit } });
    const requests = it.createMany(5, { project: "a" });
    it.nextReport();
    expect(accepted(requests)).toHaveLength(3);
    it.stop(requests[0]);
    it.pass(1000);
    expect(accepted(requests)).toHaveLength(4);
  });

  it("covers subprojects together, and each within its own limit", () => {
    const it = cluster(2, { projects: { a: { sandboxes: 5 }, "a/x": { sandboxes: 2 } } });
    const requests = ["a/x/deep", "a/y", "ab"].map((project) => it.createMany(6, { project }));
    expect(requests.map((mine) => accepted(mine).length)).toEqual([2, 3, 6]);
  });

  it("is shared between placers, and one gets what the other left unspent", () => {
    const it = cluster(8, { projects: { a: { sandboxes: 40 } } });
    it.create({ project: "a" });
    const requests = it.createMany(50, { project: "a" }, { placer: 1 });
    expect(accepted(requests).length).toBeLessThan(39);
    it.pass(50_000);
    expect(accepted(requests)).toHaveLength(39);
  });

  it("gets a dead placer's lease back once it expires", () => {
    const it = cluster(8, { projects: { a: { sandboxes: 40 } } });
    it.create({ project: "a" });
    it.placers[0].alive = false;
    const requests = it.createMany(50, { project: "a" }, { placer: 1 });
    it.pass(59_000);
    expect(accepted(requests).length).toBeLessThan(39);
    it.pass(40_000);
    expect(accepted(requests)).toHaveLength(39);
  });

  it("gets a lost node's share back", () => {
    const it = cluster(2, { projects: { a: { sandboxes: 1 } } });
    const [first, second] = it.createMany(2, { project: "a" });
    it.nextReport();
    it.nodes[first.node].host.alive = false;
    it.pass(60_000);
    expect(second.status).toBe("waiting");
    it.declareLost(first.node, 1);
    it.pass(60_000);
    expect(second.node).toBe(1 - first.node);
  });

  it("leases nothing twice while every node has dated its word ahead, as for a restart", () => {
    const it = cluster(1, { projects: { a: { sandboxes: 2 } } });
    const usage = { node: 0, epoch: 1, sequence: 1e9, atMs: 600_000, live: [], started: [] };
    it.ledger.hear({ _tag: "NodeUsage", ...usage });
    const requests = [0, 1].flatMap((placer) => it.createMany(3, { project: "a" }, { placer }));
    it.pass(5000);
    expect(accepted(requests)).toHaveLength(2);
  });

  it("leases in blocks", () => {
    const it = cluster(8, { projects: { a: { sandboxes: 10_000 } }, protocol: { leaseBlock: 19 } });
    expect(accepted(it.createMany(60, { project: "a" }))).toHaveLength(60);
    expect(it.sent("AskLease")).toHaveLength(3);
  });

  it("waits for the ledger even with no queue timeout, and names the quota as the cause", () => {
    const it = cluster(1, { projects: { a: { sandboxes: 1 } }, queueTimeout: "0s" });
    expect(statuses(it.createMany(2, { project: "a" }))).toEqual(["accepted", "quota"]);
  });

  it("rejects at once a group that is larger than the quota", () => {
    const it = cluster(1, { projects: { a: { sandboxes: 2 } } });
    expect(it.create(times(3, () => ({ project: "a/x" }))).status).toBe("quota");
  });

  it("does not pass one lease back and forth between projects that wait for room", () => {
    const it = cluster(1, { projects: { a: { sandboxes: 1 } } });
    const blocker = it.create({ cpuMilli: 8000 });
    const requests = [it.create({ project: "a/x" }), it.create({ project: "a/y", priority: 1 })];
    it.pass(3000);
    expect(it.sent("AskLease").length).toBeLessThan(10);
    it.stop(blocker);
    expect(accepted(requests)).toHaveLength(1);
  });
});
