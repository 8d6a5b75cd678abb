import { describe, expect, it } from "vitest";
import { cluster } from "./rigs/cluster.ts";
import { oneNode } from "./rigs/node.ts";
import { sandbox } from "./rigs/parts.ts";

const whole = { cpuMilli: 8000 };

describe("reserve, then commit", () => {
  it("holds room on an offer, and starts once however often it is committed", () => {
    const node = oneNode();
    const serial = node.offer(whole);
    expect([node.sent("Start"), node.offer()]).toEqual([[], null]);
    const verdicts = [node.commit(serial), node.commit(serial)];
    node.ask(serial, "stop");
    expect([...verdicts, node.commit(serial)]).toEqual(["committed", "committed", "committed"]);
    expect(node.sent("Start")).toHaveLength(1);
  });

  it("lets a reservation lapse, and then never starts it", () => {
    const node = oneNode({ protocol: { reservationTtl: "2s" } });
    const [late, forgotten] = [node.offer({ cpuMilli: 4000 }), node.offer({ cpuMilli: 4000 })];
    node.pass(2000);
    expect(node.commit(late)).toBe("lapsed");
    node.pass(3000);
    expect(node.offer(whole)).not.toBeNull();
    expect([node.commit(forgotten), node.sent("Start")]).toEqual(["lapsed", []]);
  });

  it("starts nothing under an expired lease", () => {
    const node = oneNode();
    const serial = node.offer({}, { id: "0.1", expiresAtMs: 1000 });
    node.pass(1000);
    expect(node.commit(serial)).toBe("lapsed");
  });

  it("never calls a lapse committed, however long ago it was", () => {
    const node = oneNode();
    node.host.validates = false;
    const release = (serial) =>
      node.hear({ _tag: "Release", node: 0, epoch: 1, placer: 0, serial });
    for (let count = 0; count < 20_000; count++) release(node.offer());
    expect([node.commit(1), node.commit(20_000)]).toEqual(["gone", "lapsed"]);
  });
});

describe("idempotency keys", () => {
  it("gives a second try the first one's sandbox, and frees its own reservation", () => {
    const it = cluster(2);
    const [first, second] = [0, 1].map((placer) => it.create({}, { placer, key: "key" }));
    expect(second.sandboxes).toEqual(first.sandboxes);
    it.nextReport();
    expect(it.nodes.map((node) => node.report.sandboxes).toSorted()).toEqual([0, 1]);
  });

  it("needs no room or quota for a second try that carries the key's row", () => {
    const it = cluster(1, { projects: { default: { sandboxes: 1 } } });
    it.loses = (message) => message._tag === "Commit" && message.placer === 0;
    it.create(whole, { key: "key" });
    it.placers[0].alive = false;
    const second = it.create(whole, { placer: 1, key: "key", bound: it.rows.get("key") });
    expect([second.status, it.counts]).toEqual(["accepted", [1]]);
  });

  it("binds anew when the first try's reservation has lapsed", () => {
    const it = cluster(1);
    it.loses = (message) => message._tag === "Commit" && message.placer === 0;
    it.create({}, { key: "key" });
    it.placers[0].alive = false;
    it.pass(20_000);
    const second = it.create({}, { placer: 1, key: "key" });
    expect(it.rows.get("key")).toEqual({ version: 2, sandboxes: second.sandboxes });
    expect(it.counts).toEqual([1]);
  });

  it("rejects a key that was used for another number of sandboxes, and leaves those alone", () => {
    const it = cluster(1);
    it.create({}, { key: "key" });
    expect([it.create([{}, {}], { key: "key" }).status, it.counts]).toEqual(["unconfirmed", [1]]);
  });
});

describe("fencing", () => {
  it("ignores the reports of a node that is declared lost", () => {
    const it = cluster(1);
    it.declareLost(0, 1);
    const request = it.create();
    it.nextReport();
    expect(request.status).toBe("waiting");
    it.nodes[0].hear({ _tag: "Fence", epoch: 2 });
    expect(request.sandboxes[0].epoch).toBe(2);
  });

  it("removes the ended epoch's sandboxes before it serves again", () => {
    const node = oneNode();
    const [running, reserved] = [node.run(), node.offer()];
    node.slow.add("stop");
    node.hear({ _tag: "Fence", epoch: 2 });
    expect([node.commit(reserved), node.offer()]).toEqual(["lapsed", null]);
    node.epoch = 2;
    expect(node.offer()).toBeNull();
    node.finish();
    expect(node.sent("Ended")).toMatchObject([
      { sandbox: { epoch: 1, serial: running }, outcome: "lost" },
    ]);
    expect(node.report).toMatchObject({ epoch: 2, sandboxes: 0 });
    expect(node.offer()).not.toBeNull();
  });

  it("heeds no message for another epoch, and no repeated fence", () => {
    const node = oneNode();
    node.hear({ _tag: "Fence", epoch: (node.epoch = 2) });
    const serial = node.offer();
    const old = { epoch: 1, serial };
    expect(node.fromPlacer("Offer", { epoch: 1, spec: sandbox(), lease: null })[0]._tag).toBe(
      "Refuse",
    );
    expect([...node.fromPlacer("Commit", old), ...node.fromPlacer("Abort", old)]).toEqual([]);
    node.hear({ _tag: "Release", node: 0, placer: 0, ...old });
    node.hear({ _tag: "Fence", epoch: 2 });
    expect(node.commit(serial)).toBe("committed");
  });
});
