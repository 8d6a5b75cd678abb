import { describe, expect, it } from "vitest";
import { oneNode } from "./rigs/node.ts";
import { abilities, GiB, times } from "./rigs/parts.ts";

const minuteMs = 60_000;
const learners = ["percentile-sum", "n-sigma", "max"];
const atWork = { cpuMilli: 100 };
const roomy = { cpuMilli: 1e6, memoryMiB: 64 * GiB };

/** A node that has watched 40 sandboxes, each of which asked for 1 GiB. */
function taught(overcommit, useMiBAt, policy) {
  const node = oneNode({ overcommit, ...policy }, roomy);
  const serials = times(40, () => node.run());
  for (let step = 0; step < 120; step++) {
    serials.forEach((serial, index) => node.setUse(serial, { memoryMiB: useMiBAt(step, index) }));
    node.pass(5000);
  }
  return node;
}

describe("fixed overcommit", () => {
  it.each([
    [{ name: "none" }, 8],
    [{ name: "static", ratio: 3 }, 24],
    [{ name: "per-resource", cpu: { name: "static", ratio: 4 }, memory: { name: "static" } }, 16],
    [{ name: "per-resource", cpu: { name: "none" }, memory: { name: "static" } }, 8],
  ])("%j admits %i", (overcommit, count) => {
    expect(oneNode({ overcommit }).fill()).toHaveLength(count);
  });

  it("never discounts a backend's overhead", () => {
    const backends = { container: abilities({ overheadMiB: 512 }) };
    expect(oneNode({ overcommit: { name: "static" } }, { backends }).fill()).toHaveLength(8);
  });
});

describe("predictors", () => {
  it.each(learners)("%s learns that sandboxes use a quarter of what they ask for", (name) => {
    const node = taught({ name }, () => 256);
    expect(node.report.memoryPeakMiB).toBeCloseTo(40 * 256, 0);
    const admitted = times(200, (job) => node.run({ job: String(job) })).filter(Boolean);
    expect(admitted.length).toBeGreaterThan(150);
    expect(admitted.length).toBeLessThan(200);
  });

  const peakMiB = (name, useMiBAt) => taught({ name }, useMiBAt).report.memoryPeakMiB;

  it("where bursts take turns, the sum of percentiles is the higher, and max follows it", () => {
    const inTurn = (step, index) => ((step + index) % 10 === 0 ? 1000 : 100);
    const expected = [40 * 1000, 40 * 190, 40 * 1000];
    expect(learners.map((name) => Math.round(peakMiB(name, inTurn)))).toEqual(expected);
  });

  it("where bursts coincide, mean plus five sigma is the higher, and max follows it", () => {
    const together = (step) => (step % 2 === 0 ? 300 : 100);
    const [percentiles, sigma, max] = learners.map((name) => peakMiB(name, together) / 40);
    expect(percentiles).toBeCloseTo(300);
    expect(sigma).toBeCloseTo(200 + 5 * 100, -1);
    expect(max).toBe(sigma);
  });

  it("pooled adds the root of the summed squares of each one's percentile", () => {
    const inTurn = (step, index) => ((step + index) % 10 === 0 ? 1000 : 100);
    const node = taught({ name: "pooled", n: 2 }, inTurn);
    expect(node.report.memoryPeakMiB).toBeCloseTo(40 * 190 + 2 * Math.sqrt(40) * 1000);
  });

  it("leaves out a spike that is rarer than the percentile", () => {
    const once = (step) => (step === 50 ? 1000 : 100 + (step % 2));
    const peakAt = (percentile) =>
      taught({ name: "percentile-sum", percentile }, once).report.memoryPeakMiB;
    expect([peakAt(95), peakAt(100)].map(Math.round)).toEqual([40 * 101, 40 * 1000]);
  });

  it("counts memory that belongs to no sandbox", () => {
    const node = oneNode({ overcommit: { name: "max" } });
    node.uses.set("the system", { cpuMilli: 0, memoryMiB: 3 * GiB });
    node.pass(5000);
    expect(node.fill()).toHaveLength(5);
  });
});

describe("a burst of sandboxes that have not grown", () => {
  it.each(learners)("does not look cheap to %s", (name) => {
    const node = oneNode({ overcommit: { name } }, roomy);
    const burst = node.fill();
    expect(burst).toHaveLength(64);
    for (const serial of burst) node.setUse(serial, { memoryMiB: 10 });
    node.pass(2 * minuteMs - 5000);
    expect(node.offer()).toBeNull();
    node.pass(5000);
    expect(node.offer()).not.toBeNull();
  });

  it("gets room for one job to use all it asked for, whatever the node has learned", () => {
    const burstUnder = (coverLargestJob) =>
      taught({ name: "max" }, () => 256, { warmUp: { coverLargestJob } }).fill({ job: "new" });
    expect(burstUnder(true)).toHaveLength(54);
    expect(burstUnder(false).length).toBeGreaterThan(150);
  });

  it("is not taken to have grown while it was paused", () => {
    const node = oneNode({ overcommit: { name: "max" } }, roomy);
    const serial = node.run({}, { memoryMiB: 10 });
    node.pass(5000);
    node.ask(serial, "pause");
    node.pass(10 * minuteMs);
    node.ask(serial, "resume");
    node.pass(minuteMs);
    expect(node.report.memoryPeakMiB).toBe(GiB);
  });

  it("settles even behind one that keeps pausing", () => {
    const node = oneNode({ overcommit: { name: "max" }, warmUp: { perJob: false } }, roomy);
    const restless = node.run({ memoryMiB: 1 });
    node.run({}, { memoryMiB: 10 });
    times(5, () => {
      node.ask(restless, "pause");
      node.ask(restless, "resume");
      node.pass(minuteMs);
    });
    expect(node.report.memoryPeakMiB).toBeCloseTo(11);
  });
});

describe("a job that the node has measured", () => {
  const afterFirstWave = (use, warmUp = { growth: 4 }) => {
    const node = oneNode({ overcommit: { name: "percentile-sum" }, warmUp }, roomy);
    for (const serial of node.fill()) node.setUse(serial, use);
    node.pass(5000);
    return node;
  };

  it("is charged what its newcomers may grow to, before any has settled", () => {
    // Four times an eighth, for 64 of 65 parts, and all of the last part.
    const charge = (64 / 65) * 0.5 + 1 / 65;
    const node = afterFirstWave({ ...atWork, memoryMiB: 128 });
    expect(node.report.jobs).toMatchObject([{ job: "job", charge: expect.closeTo(charge) }]);
    expect(64 + node.fill().length).toBe(Math.floor(64 / charge));
  });

  it("is not made of sandboxes that name no job", () => {
    const node = oneNode({ overcommit: { name: "percentile-sum" }, warmUp: { growth: 4 } }, roomy);
    for (const serial of node.fill({ job: "" })) node.setUse(serial, { ...atWork, memoryMiB: 1 });
    node.pass(5000);
    expect(node.fill({ job: "" })).toEqual([]);
  });

  it.each([
    ["worked", atWork, 4],
    ["never worked", {}, 1],
  ])("whose settled sandboxes %s may ask for that many times the room", (_, use, multiple) => {
    const node = oneNode({ overcommit: { name: "percentile-sum" } }, roomy);
    times(20, () => node.run({}, { ...use, memoryMiB: 1 }));
    node.pass(3 * minuteMs);
    expect(node.fill().length / 64).toBeCloseTo(multiple, 0);
  });

  it("speaks for no other job", () => {
    expect(afterFirstWave({ ...atWork, memoryMiB: 128 }).fill({ job: "other" })).toHaveLength(31);
  });

  it.each([
    ["its sandboxes have done no work yet", { memoryMiB: 128 }, { growth: 4 }],
    ["they could grow to their whole request", { ...atWork, memoryMiB: 256 }, { growth: 4 }],
    ["perJob is off", { ...atWork, memoryMiB: 128 }, { growth: 4, perJob: false }],
    ["nothing limits their growth", { ...atWork, memoryMiB: 1 }, {}],
  ])("gets no more room if %s", (_, use, warmUp) => {
    expect(afterFirstWave(use, warmUp).fill()).toEqual([]);
  });

  it("is charged more than the node's usual, if it is heavier", () => {
    const admittedUnder = (perJob) => {
      const node = taught({ name: "max" }, () => 64, {
        warmUp: { perJob, coverLargestJob: false },
      });
      times(20, () => node.run({ job: "heavy" }, { ...atWork, memoryMiB: 900 }));
      node.pass(5000);
      return node.fill({ job: "heavy" }).length;
    };
    expect(admittedUnder(true) * 900).toBeLessThan(64 * GiB - 20 * 900);
    expect(admittedUnder(false) * 900).toBeGreaterThan(64 * GiB);
  });

  it("teaches an empty node its use of CPU at the first sample", () => {
    const node = oneNode({ overcommit: { name: "per-resource" } }, { memoryMiB: 1000 * GiB });
    const first = node.fill();
    for (const serial of first) node.setUse(serial, { ...atWork, memoryMiB: 1 });
    node.pass(5000);
    // Of 8 cores: (0.8 used + 0.4 of prior) over (8 asked for + 0.4) makes a seventh each.
    expect([first.length, first.length + node.fill().length]).toEqual([8, 56]);
  });
});

describe("shared layers", () => {
  it("count once on a node, until their last user ends", () => {
    const node = oneNode();
    const serials = node.fill({ layers: [{ id: "base", diskMiB: 60 * GiB, memoryMiB: 2 * GiB }] });
    expect(serials).toHaveLength(6);
    const other = { layers: [{ id: "other", diskMiB: 60 * GiB, memoryMiB: 0 }] };
    for (const serial of serials.slice(1)) node.ask(serial, "stop");
    expect(node.offer(other)).toBeNull();
    node.ask(serials[0], "stop");
    expect(node.offer({ ...other, memoryMiB: 8 * GiB })).not.toBeNull();
  });
});

describe("the start cap", () => {
  it("starts a few at a time, in order, and refuses past the backlog", () => {
    const node = oneNode({ maxConcurrentStarts: 2, maxStartBacklog: 5 });
    const started = () => node.sent("Start").map((it) => it.sandbox.serial);
    node.slow.add("start");
    expect([node.fill().length, started()]).toEqual([5, [1, 2]]);
    node.finish();
    node.failing.add("start");
    node.finish();
    expect([started(), node.fill().length]).toEqual([[1, 2, 3, 4], 2]);
  });

  it("never starts one that was stopped while it waited", () => {
    const node = oneNode({ maxConcurrentStarts: 1 });
    node.slow.add("start");
    const [, second] = [node.run(), node.run()];
    node.ask(second, "stop");
    node.finish();
    expect([node.sent("Start").length, node.outcomeOf(second)]).toEqual([1, "stopped"]);
  });
});
