import { describe, expect, it } from "vitest";
import { accepted, cluster, statuses } from "./rigs/cluster.ts";
import { abilities, GiB, sum, times } from "./rigs/parts.ts";

const tiny = { cpuMilli: 10, memoryMiB: 10 };
const spread = (counts) => Math.max(...counts) - Math.min(...counts);
const labelled = (count) => times(count, (id) => ({ labels: { id: String(id) } }));
const on = (id, fields) => ({ nodeLabels: { id: String(id) }, ...fields });

describe("placement policies", () => {
  function countsUnder(placement) {
    const it = cluster(10, { placement });
    it.createMany(400, tiny);
    return it.counts;
  }

  it("power-of-k evens out a burst between two reports, by counting its own picks", () => {
    expect(spread(countsUnder({ name: "power-of-k" }))).toBeLessThanOrEqual(3);
  });

  it("random reaches every node, and ignores load", () => {
    const counts = countsUnder({ name: "random" });
    expect(Math.min(...counts)).toBeGreaterThan(20);
    expect(spread(counts)).toBeGreaterThan(8);
  });

  it("round robin takes nodes in turn, and skips a full one", () => {
    const it = cluster([{}, { maxSandboxes: 1 }, {}], { placement: { name: "round-robin" } });
    expect(it.createMany(6).map((request) => request.node)).toEqual([0, 1, 2, 0, 2, 0]);
  });

  it.each([
    ["least-allocated", 2],
    ["best-fit", 1],
  ])("%s ranks nodes by what is requested of them", (name, node) => {
    const it = cluster(labelled(3), { placement: { name } });
    [2000, 5000, 1000].forEach((cpuMilli, id) => it.create(on(id, { cpuMilli })));
    expect(it.create().node).toBe(node);
  });

  it("e2b adds half the measured CPU to the requested, and ignores memory", () => {
    const it = cluster(labelled(2), { placement: { name: "e2b" } });
    it.create(on(0, { cpuMilli: 2000, memoryMiB: 1 }));
    it.create(on(1, { cpuMilli: 2600, memoryMiB: 7 * GiB }));
    const nodeAt = (cpuMilli) => {
      it.nodes[0].setUse(1, { cpuMilli });
      it.nextReport();
      return it.create(tiny).node;
    };
    expect([nodeAt(1000), nodeAt(1400)]).toEqual([0, 1]);
  });

  it("layer affinity puts each base layer on fewer nodes, and still evens out the load", () => {
    const copiesUnder = (name) => {
      const it = cluster(20, { placement: { name } });
      const on = (base) => ({ ...tiny, layers: [{ id: `${base}`, diskMiB: 1, memoryMiB: 0 }] });
      const nodesOf = (base) => new Set(it.createMany(20, on(base)).map(({ node }) => node));
      return { copies: sum(times(100, nodesOf), ({ size }) => size), counts: it.counts };
    };
    const [plain, affine] = ["power-of-k", "layer-affinity"].map(copiesUnder);
    expect(affine.copies).toBeLessThan(0.6 * plain.copies);
    expect(Math.max(...affine.counts)).toBeLessThan(1.5 * 100);
  });

  it("layer locality prefers a node with the layers, until it is too much fuller", () => {
    const it = cluster(4, { placement: { name: "layer-locality", weight: 0.3 } });
    it.nodes[2].cachedLayers = ["base"];
    it.nextReport();
    const requests = it.createMany(4, { layers: [{ id: "base", diskMiB: 100, memoryMiB: 0 }] });
    expect(requests.map((request) => request.node === 2)).toEqual([true, true, true, false]);
  });
});

describe("filters", () => {
  it("matches backends and labels, with alternatives", () => {
    const it = cluster([
      { labels: { gpu: "a100" } },
      { labels: { gpu: "h100" } },
      { backends: { vm: abilities() } },
    ]);
    expect(it.create({ backend: "vm" }).node).toBe(2);
    expect(it.create({ nodeLabels: { gpu: "h100|b200" } }).node).toBe(1);
    expect(it.create({ nodeLabels: { gpu: "t4" } }).status).toBe("unplaceable");
    expect(it.create({ backend: "microvm" }).status).toBe("unplaceable");
  });

  it.each([
    ["GPUs", { gpuMilli: 2000 }, { gpuMilli: 500 }],
    ["disk", { diskMiB: 40 * GiB }, { diskMiB: 10 * GiB }],
    ["sandboxes", { maxSandboxes: 4 }, {}],
  ])("counts %s, whatever the overcommit", (_, node, fields) => {
    const it = cluster([node], { overcommit: { name: "static", ratio: 100 } });
    const requests = it.createMany(5, fields);
    expect(accepted(requests)).toHaveLength(4);
    expect(it.nodes[0].offer(fields)).toBeNull();
    it.stop(requests[0]);
    expect(requests[4].status).toBe("accepted");
  });

  it.each([
    ["CPU", { cpuMilli: 8001 }],
    ["memory", { memoryMiB: 8 * GiB + 1 }],
    ["layers", { layers: [{ id: "huge", diskMiB: 101 * GiB, memoryMiB: 0 }] }],
  ])("rejects at once a sandbox whose %s no node could hold", (_, fields) => {
    const it = cluster(3);
    expect(it.create(fields).status).toBe("unplaceable");
  });
});

describe("stale views", () => {
  it("offers no more than the report and its own picks leave room for", () => {
    const it = cluster(2);
    expect(accepted(it.createMany(20))).toHaveLength(16);
    expect(it.sent("Offer")).toHaveLength(16);
  });

  it("does not count a pick twice once a report holds it", () => {
    const it = cluster(1);
    it.createMany(4);
    it.nextReport();
    expect(accepted(it.createMany(5))).toHaveLength(4);
  });

  it("tries elsewhere when a node that another placer filled refuses", () => {
    const it = cluster(labelled(2), { placement: { name: "round-robin" } });
    it.create(on(0, { cpuMilli: 8000 }), { placer: 1 });
    expect(it.create().node).toBe(1);
    expect(it.nodes[0].sent("Refuse")).toHaveLength(1);
  });

  it("tries elsewhere when a node does not answer", () => {
    const it = cluster(2, { placement: { name: "round-robin" } });
    it.loses = (message) => message._tag === "Offer" && message.node === 0;
    const request = it.create();
    it.pass(1000);
    expect(request.node).toBe(1);
  });

  it("takes a node whose report is overdue for full", () => {
    const it = cluster(1);
    it.loses = (message) => message._tag === "Report";
    it.pass(29_999);
    expect(it.create().status).toBe("accepted");
    it.pass(1);
    const request = it.create();
    expect(request.status).toBe("waiting");
    it.loses = () => false;
    it.pass(20_000);
    expect(request.status).toBe("accepted");
  });

  it("hears of small changes on a roomy node only now and then, and of large ones at once", () => {
    const it = cluster([{ cpuMilli: 1_000_000, memoryMiB: 1_000_000, maxSandboxes: 1000 }]);
    const reportsIn = (spanMs) => {
      const before = it.nodes[0].log.length;
      it.pass(spanMs);
      return it.nodes[0].log.slice(before).filter(({ _tag }) => _tag === "Report").length;
    };
    it.createMany(200);
    expect(reportsIn(5000)).toBe(1);
    it.create();
    expect(reportsIn(15_000)).toBe(0);
    expect(reportsIn(5000)).toBe(1);
    it.createMany(550);
    expect(reportsIn(15_000)).toBe(3);
  });

  it("takes a node whose sampler is stuck for full, and goes on hearing from it", () => {
    const it = cluster(1);
    it.nodes[0].samples = false;
    it.pass(100_000);
    const { sequence } = it.nodes[0].report;
    it.pass(20_000);
    expect(it.nodes[0].report.sequence).toBeGreaterThan(sequence);
    expect(it.create().status).toBe("waiting");
    expect(it.nodes[0].offer()).toBeNull();
  });
});

describe("groups", () => {
  it("starts none until all fit", () => {
    const it = cluster(2);
    const first = it.create({ cpuMilli: 5000 });
    const group = it.create(times(4, () => ({ cpuMilli: 4000 })));
    expect([group.status, it.counts.toSorted()]).toEqual(["waiting", [0, 1]]);
    it.stop(first);
    expect([group.status, it.counts]).toEqual(["accepted", [2, 2]]);
  });

  it("rejects at once a group that the empty cluster could not hold", () => {
    expect(cluster(2).create(times(17, () => ({}))).status).toBe("unplaceable");
  });

  it("gives its reservations back when a member is refused", () => {
    const it = cluster(labelled(2));
    it.create(on(1, { cpuMilli: 8000 }), { placer: 1 });
    expect(it.create([on(0), on(1)]).status).toBe("waiting");
    expect(it.nodes[0].offer({ cpuMilli: 8000 })).not.toBeNull();
  });

  it("takes back the members that started when one cannot be confirmed", () => {
    const it = cluster(labelled(2), { protocol: { maxResends: 2 } });
    it.loses = (message) => message._tag === "Commit" && message.node === 1;
    const group = it.create([on(0), on(1)]);
    expect(it.counts).toEqual([1, 0]);
    it.pass(3000);
    expect([group.status, it.counts]).toEqual(["unconfirmed", [0, 0]]);
    expect(it.nodes[0].outcomeOf(1)).toBe("failed");
  });

  it("does not spin when a node refuses for a reason that its report does not show", () => {
    const it = cluster([{ diskMiB: 100 }], {}, { reportsEveryChange: true });
    const withLayer = (id) => ({ layers: [{ id, diskMiB: 60, memoryMiB: 0 }] });
    const first = it.create(withLayer("one"));
    const group = it.create([{}, withLayer("two")]);
    it.pass(10_000);
    expect(it.sent("Offer").length).toBeLessThan(30);
    it.stop(first);
    expect(group.status).toBe("accepted");
  });
});

describe("user isolation", () => {
  it("keeps each user to nodes of their own, and frees a node once it is empty", () => {
    const it = cluster(2, { userIsolation: true });
    const [anns, bobs] = ["ann", "bob"].map((user) => it.createMany(3, { user }));
    const cat = it.create({ user: "cat" });
    expect(new Set(anns.map((request) => request.node))).toEqual(new Set([1 - bobs[0].node]));
    expect(cat.status).toBe("waiting");
    expect(it.create({ user: "bob" }).node).toBe(bobs[0].node);
    it.stop(...anns);
    expect(cat.node).toBe(anns[0].node);
  });

  it("holds when two placers pick the same empty node", () => {
    const it = cluster(1, { userIsolation: true });
    const requests = [it.create({ user: "ann" }), it.create({ user: "bob" }, { placer: 1 })];
    expect(statuses(requests)).toEqual(["accepted", "waiting"]);
  });
});

describe("cloud bursting", () => {
  const nodes = [{}, { cloud: true }];

  it("sends eligible sandboxes out once own nodes pass the threshold", () => {
    const it = cluster(nodes, { cloudThreshold: "50%" });
    it.createMany(7, { cloudEligible: true });
    expect(it.counts).toEqual([4, 3]);
  });

  it("comes home when the cloud is full", () => {
    const it = cluster(nodes, { cloudThreshold: "50%" });
    expect(accepted(it.createMany(16, { cloudEligible: true }))).toHaveLength(16);
  });

  it("never sends out the others, whose wait holds up no eligible one", () => {
    const it = cluster(nodes);
    it.createMany(9);
    expect(it.counts).toEqual([8, 0]);
    expect(it.create({ cloudEligible: true }).node).toBe(1);
  });
});
