import { describe, expect, it } from "vitest";
import { isPlatformFault, Outcome } from "../../src/core/model.ts";
import { oneNode } from "./rigs/node.ts";
import { abilities, GiB, times } from "./rigs/parts.ts";

function expectEndIn(node, spanMs, ended) {
  node.pass(spanMs - 1);
  expect(node.sent("Ended")).toEqual([]);
  node.pass(1);
  expect(node.sent("Ended")).toMatchObject([ended]);
}

describe("time limits", () => {
  it("counts the TTL from when the sandbox is ready", () => {
    const node = oneNode();
    node.slow.add("start");
    node.run({ ttlMs: 7000 });
    node.pass(20_000);
    node.finish();
    expectEndIn(node, 7000, { outcome: "expired", stalledMs: 0 });
  });

  it("counts the idle TTL from the last use, and never while a command runs", () => {
    const node = oneNode();
    const serial = node.run({ idleTtlMs: 12_000 }, { idle: true });
    node.pass(11_000);
    node.ask(serial, "use");
    node.pass(60_000);
    node.setUse(serial, { idle: true });
    expectEndIn(node, 12_000, { outcome: "expired" });
  });

  it.each(["ttlMs", "idleTtlMs"])("holds %s still in a pause, and reports the stall", (limit) => {
    const node = oneNode();
    const serial = node.run({ [limit]: 30_000 }, { idle: true });
    node.pass(11_000);
    node.ask(serial, "pause");
    node.pass(100_000);
    node.ask(serial, "resume");
    node.setUse(serial, {});
    expectEndIn(node, 19_000, { outcome: "expired", stalledMs: 100_000 });
  });

  it("counts a new TTL from now, or in a pause from the resume", () => {
    const node = oneNode();
    const serial = node.run({ ttlMs: 7000 });
    const setTtl = (leftMs, onlyLonger = false) =>
      node.hear({ _tag: "SetTtl", serial, leftMs, onlyLonger });
    setTtl(null);
    setTtl(5000, true);
    node.pass(60_000);
    node.ask(serial, "pause");
    node.pass(100_000);
    setTtl(9000);
    setTtl(8000, true);
    node.pass(100_000);
    node.ask(serial, "resume");
    expectEndIn(node, 9000, { outcome: "expired" });
    expect(node.sent("NewTtl").map((it) => it.ttlMs)).toEqual([0, 69_000]);
  });

  it("pauses at its TTL if it was asked to, each time anew, but ends at its idle TTL", () => {
    const node = oneNode();
    const serial = node.run({ ttlMs: 7000, ttlAfterPauseMs: 5000, idleTtlMs: 2000 });
    const pauses = () => node.sent("Operate").filter((it) => it.operation === "pause").length;
    for (const [count, spanMs] of [7000, 5000].entries()) {
      node.pass(spanMs - 1);
      expect(pauses()).toBe(count);
      node.pass(60_000);
      expect(pauses()).toBe(count + 1);
      node.ask(serial, "use");
    }
    node.setUse(serial, { idle: true });
    node.pass(4999);
    expect(node.outcomeOf(serial)).toBe("expired");
  });

  it("hears of idleness that is sampled during a pause that then fails", () => {
    const node = oneNode();
    const serial = node.run({ idleTtlMs: 30_000 }, { idle: true });
    node.slow.add("pause");
    node.failing.add("pause");
    node.ask(serial, "pause");
    node.pass(6000);
    node.finish();
    expectEndIn(node, 30_000, { outcome: "expired" });
  });

  it("ends a pause at its own limit", () => {
    const node = oneNode({ pauseLimit: "1m" });
    node.ask(node.run(), "pause");
    expectEndIn(node, 60_000, { outcome: "expired", stalledMs: 60_000 });
  });

  it("spares a sandbox whose resume has begun by then", () => {
    const node = oneNode({ pauseLimit: "1m" });
    node.ask(node.run(), "pause");
    node.pass(59_000);
    node.slow.add("resume");
    node.ask(1, "resume");
    node.pass(2000);
    node.finish();
    expect(node.operations).toEqual(["pause 1", "resume 1"]);
  });
});

describe("pause and resume", () => {
  it("frees CPU and memory, but not what the sandbox still holds", () => {
    const node = oneNode({}, { gpuMilli: 1000 });
    const serial = node.run({ cpuMilli: 8000, memoryMiB: 8 * GiB, gpuMilli: 1000 });
    node.setUse(serial, { residualMiB: 2 * GiB });
    node.ask(serial, "pause");
    expect([node.offer({ gpuMilli: 1 }), node.fill().length]).toEqual([null, 6]);
  });

  it("resumes on the next request", () => {
    const node = oneNode();
    node.ask(node.run(), "pause");
    node.ask(1, "use");
    node.ask(1, "use");
    expect(node.operations).toEqual(["pause 1", "resume 1"]);
  });

  it("does one thing at a time, and heeds the last wish", () => {
    const node = oneNode();
    node.slow = new Set(["start", "pause"]);
    node.ask(node.run(), "pause");
    expect(node.operations).toEqual([]);
    node.finish();
    for (const action of ["resume", "pause", "use"]) node.ask(1, action);
    expect(node.operations).toEqual(["pause 1"]);
    node.finish();
    expect(node.operations).toEqual(["pause 1", "resume 1"]);
  });

  it("acts on a whole job, and not on its namesake in another project", () => {
    const node = oneNode();
    for (const fields of [{}, { job: "other" }, { project: "other" }, {}]) node.run(fields);
    const actions = ["pause", "resume", "stop"];
    for (const action of actions) {
      node.hear({ _tag: "AskJob", project: "default", job: "job", action });
    }
    expect(node.operations).toEqual(actions.flatMap((action) => [`${action} 1`, `${action} 4`]));
  });

  it("says why it declines, and the sandbox runs on", () => {
    const backends = { container: abilities(), vm: abilities({ pause: false }) };
    const node = oneNode({}, { backends });
    node.failing.add("pause");
    for (const serial of [node.run({ backend: "vm" }), node.run(), 99]) node.ask(serial, "pause");
    expect(node.sent("Decline").map((it) => it.reason)).toEqual([
      "backend-cannot-pause",
      "pause-failed",
      "no-such-sandbox",
    ]);
    expect([node.operations, node.sent("Ended")]).toEqual([["pause 2"], []]);
  });

  it("tries a failed stop again at each sample, and holds the room meanwhile", () => {
    const node = oneNode();
    node.failing.add("stop");
    node.ask(node.run({ cpuMilli: 8000 }), "stop");
    node.pass(10_000);
    expect([node.operations.length, node.offer()]).toEqual([3, null]);
    node.failing.clear();
    expectEndIn(node, 5000, { outcome: "stopped" });
  });
});

describe("outcomes", () => {
  it("marks exactly three as the platform's fault", () => {
    expect(Outcome.literals.filter(isPlatformFault)).toEqual(["failed", "evicted", "lost"]);
  });

  it.each(Outcome.literals)("passes on %s from the backend, once", (outcome) => {
    const node = oneNode();
    const serial = node.run();
    times(2, () => node.hear({ _tag: "Exited", serial, outcome }));
    expect(node.sent("Ended")).toMatchObject([{ outcome }]);
  });

  it.each(["start", "resume"])("blames the platform for a failed %s", (operation) => {
    const node = oneNode();
    node.failing.add(operation);
    node.ask(node.run(), "pause");
    node.ask(1, "resume");
    expect(node.outcomeOf(1)).toBe("failed");
  });

  it("leaves a sandbox paused when its resume rolls back, until the next request or the limit", () => {
    const node = oneNode({ pauseLimit: "1m" });
    node.ask(node.run(), "pause");
    node.slow.add("resume");
    const rollBack = () =>
      node.hear({
        _tag: "Done",
        ...node.unfinished.shift(),
        ok: false,
        memoryMiB: 0,
        isRolledBack: true,
      });
    node.ask(1, "use");
    expect(rollBack()).toMatchObject([{ _tag: "Decline", reason: "resume-failed" }]);
    node.pass(20_000);
    expect(node.unfinished).toEqual([]);
    node.ask(1, "use");
    rollBack();
    expectEndIn(node, 40_000, { outcome: "expired", stalledMs: 60_000 });
  });

  it("ends as expired a sandbox whose job has lost its lease", () => {
    const node = oneNode();
    node.ask(node.run(), "expire");
    expect(node.outcomeOf(1)).toBe("expired");
  });

  it("blames the platform when a resume finds no room within the pause limit", () => {
    const node = oneNode({ pauseLimit: "1m" });
    node.ask(node.run(), "pause");
    node.fill();
    node.ask(1, "use");
    expectEndIn(node, 60_000, { outcome: "evicted" });
  });

  it("gives no platform fault to a task that drags out its own expiry", () => {
    const node = oneNode();
    node.failing.add("stop");
    const serial = node.run({ ttlMs: 1000 });
    node.pass(20_000);
    node.hear({ _tag: "Fence", epoch: 2 });
    node.hear({ _tag: "Exited", serial, outcome: "evicted" });
    expect(node.outcomeOf(serial)).toBe("expired");
  });

  it("gives no platform fault to a task that crashes its guest during a resume", () => {
    const node = oneNode();
    node.slow.add("resume");
    node.failing.add("resume");
    node.ask(node.run(), "pause");
    node.ask(1, "use");
    node.hear({ _tag: "Exited", serial: 1, outcome: "crashed" });
    node.finish();
    expect(node.sent("Ended")).toMatchObject([{ outcome: "crashed" }]);
  });

  it("does not blame the task for the signal that evicts it", () => {
    const node = oneNode({ overcommit: { name: "static" } });
    node.slow.add("stop");
    times(2, () => node.run({ memoryMiB: 8 * GiB }, { memoryMiB: 4 * GiB }));
    node.pass(5000);
    const [{ serial }] = node.unfinished;
    node.hear({ _tag: "Exited", serial, outcome: "signalled" });
    expect(node.outcomeOf(serial)).toBe("evicted");
  });
});

describe("FnCall pools", () => {
  const call = { backend: "fncall", cpuMilli: 10, memoryMiB: 100 };
  const pooled = (policy) =>
    oneNode(policy, { backends: { fncall: abilities({ pool: true, overheadMiB: 156 }) } });
  const sizes = (node) => node.sent("SizePool").map((it) => it.size);

  it("follow the recent peak with headroom, and empty when calls stop", () => {
    const node = pooled();
    for (const serial of times(8, () => node.run(call))) node.ask(serial, "stop");
    node.pass(115_000);
    expect([sizes(node), node.report.memoryPeakMiB]).toEqual([[10], 10 * 156]);
    node.pass(5000);
    expect([sizes(node), node.report.memoryPeakMiB]).toEqual([[10, 0], 0]);
  });

  it("are kept apart by project and image, each up to its limit", () => {
    const node = pooled({ pool: { maxSize: 3 } });
    times(4, () => node.run(call));
    node.run({ ...call, project: "other" });
    node.run({ ...call, image: "other" });
    node.pass(5000);
    expect(sizes(node)).toEqual([3, 2, 2]);
  });

  it("keep no spare that the node has no memory for", () => {
    const node = pooled();
    expect(node.fill(call)).toHaveLength(32);
    node.pass(5000);
    expect(sizes(node)).toEqual([32]);
  });

  it("give up their spares under pressure", () => {
    const node = pooled({ overcommit: { name: "static", ratio: 10 } });
    const serials = times(4, () => node.run({ ...call, memoryMiB: 4 * GiB }));
    node.pass(5000);
    for (const serial of serials) node.setUse(serial, { memoryMiB: 1760 });
    node.pass(5000);
    expect(sizes(node)).toEqual([5, 4]);
  });
});
