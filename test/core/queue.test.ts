import { describe, expect, it } from "vitest";
import { accepted, cluster, statuses } from "./rigs/cluster.ts";

const whole = { cpuMilli: 8000 };

describe("the queue", () => {
  it("rejects at once with no timeout, and otherwise when it is up", () => {
    expect(statuses(cluster(1, { queueTimeout: "0s" }).createMany(2, whole))).toEqual([
      "accepted",
      "queue-timeout",
    ]);
    const it = cluster(1, { queueTimeout: "7s" });
    const [, request] = it.createMany(2, whole);
    it.pass(6999);
    expect(request.status).toBe("waiting");
    it.pass(1);
    expect(request.status).toBe("queue-timeout");
  });

  it("past its limit, drops the newest of the least important", () => {
    const it = cluster(1, { queueLimit: 3 });
    it.create(whole);
    const requests = [0, 0, 0, 1, 0].map((priority) => it.create({ priority }));
    expect(statuses(requests)).toEqual([
      "waiting",
      "waiting",
      "queue-full",
      "waiting",
      "queue-full",
    ]);
  });

  it.each([
    ["fair-share", ["waiting", "accepted", "waiting"]],
    ["priority", ["waiting", "accepted", "waiting"]],
    ["fifo", ["accepted", "waiting", "waiting"]],
  ])("under %s, gives the next room to the right request", (name, expected) => {
    const it = cluster(1, { queueing: { name } });
    const first = it.create(whole);
    const requests = [0, 1, 1].map((priority) => it.create({ ...whole, priority }));
    it.stop(first);
    expect(statuses(requests)).toEqual(expected);
  });

  it("lets no small request overtake a large one, until that one gives up", () => {
    const it = cluster(1, { queueTimeout: "7s" });
    it.create();
    const large = it.create(whole);
    it.pass(3000);
    const small = it.create();
    expect(small.status).toBe("waiting");
    it.pass(4000);
    expect(statuses([large, small])).toEqual(["queue-timeout", "accepted"]);
  });

  it("drops a cancelled request, wherever it waits, and lets those behind it go", () => {
    const it = cluster(1);
    const requests = [it.create(), it.create(whole), it.create(whole), it.create()];
    const cancel = (request) => {
      it.placers[0].hear({ _tag: "Cancel", request });
      it.pass(0);
      return statuses(requests);
    };
    const [first, second, third] = [...it.requests.keys()];
    expect(cancel(first)).toEqual(["accepted", "waiting", "waiting", "waiting"]);
    expect(cancel(third)).toEqual(["accepted", "waiting", "queue-timeout", "waiting"]);
    expect(cancel(second)).toEqual(["accepted", "queue-timeout", "queue-timeout", "accepted"]);
  });

  it("does not hold up CPU work behind a wait for GPUs", () => {
    const it = cluster([{ gpuMilli: 1000 }, {}]);
    it.createMany(2, { gpuMilli: 1000 });
    expect(it.create().status).toBe("accepted");
  });

  it("holds requests until it has heard of a node", () => {
    const it = cluster([]);
    expect(it.create().status).toBe("waiting");
  });
});

describe("fair share", () => {
  /** Each project asks for the whole of a full cluster. Returns what each gets once 12 are free. */
  function sharesOf(names, policy, before = () => undefined) {
    const it = cluster([{ cpuMilli: 16_000, memoryMiB: 1e6 }], policy);
    before(it);
    const blocker = it.create({ cpuMilli: 12_000, project: "blocker" });
    it.create({ cpuMilli: 4000 - 1000 * (it.counts[0] - 1), project: "rest" });
    const requests = names.map((project) => it.createMany(12, { project }));
    // One period for the nodes to tell the ledger, and one for the placer to ask it.
    it.pass(10_000);
    it.stop(blocker);
    return requests.map((mine) => accepted(mine).length);
  }

  it("splits room evenly, whoever came first", () => {
    expect(sharesOf(["a", "b", "c"])).toEqual([4, 4, 4]);
    expect(sharesOf(["a", "b", "c"], { queueing: { name: "priority" } })).toEqual([12, 0, 0]);
  });

  it("follows weights", () => {
    expect(sharesOf(["a", "b"], { projects: { b: { weight: 3 } } })).toEqual([3, 9]);
  });

  it("gives a team nothing for splitting into subprojects", () => {
    expect(sharesOf(["a/x", "a/y", "a/z", "b"])).toEqual([2, 2, 2, 6]);
  });

  it("splits a team's share between its own work and a subproject", () => {
    expect(sharesOf(["a", "a/x", "b"])).toEqual([3, 3, 6]);
  });

  it("splits a weighted team's share in the same way", () => {
    expect(sharesOf(["a", "a/x", "b"], { projects: { a: { weight: 2 } } })).toEqual([4, 4, 4]);
  });

  it("splits a team's share evenly between its own work and two subprojects", () => {
    expect(sharesOf(["a", "a/x", "a/y"])).toEqual([4, 4, 4]);
  });

  it("counts what a project started through another placer", () => {
    const before = (it) => it.createMany(4, { project: "a" }, { placer: 1 });
    expect(sharesOf(["a", "b"], {}, before)).toEqual([4, 8]);
  });
});
