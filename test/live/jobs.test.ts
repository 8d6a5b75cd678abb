import { expect, it, onTestFinished } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";
import { describeLive } from "./machine.ts";
import { collect, drivers, failureOf, useRig } from "./rig.ts";

const patiently = { timeout: 30_000, interval: 50 };

describeLive("a job", ["crun"], () => {
  const rig = useRig(drivers.crun);
  const stateOf = async (it) => (await it.inspect()).state;
  const statesOf = (boxes) => Promise.all(boxes.map(stateOf));

  async function jobWith(name, count, options = {}) {
    const job = rig.dsec.job(name);
    const boxes = await rig.dsec.createMany(count, { image: "busybox", job: name, ...options });
    onTestFinished(() => job.remove());
    return { job, boxes };
  }

  it("pauses and resumes in one call, and no other job with it", async () => {
    const { job, boxes } = await jobWith("a job/with ü?", 3);
    const { boxes: others } = await jobWith("other", 1);
    expect(await job.pause()).toMatchObject({
      state: "paused",
      sandboxes: { running: 0, paused: 3 },
      unchanged: [],
    });
    expect(await statesOf([...boxes, ...others])).toEqual([
      "paused",
      "paused",
      "paused",
      "running",
    ]);

    expect((await boxes[0].run("echo awake")).stdout).toBe("awake\n");
    expect((await job.inspect()).sandboxes).toEqual({ running: 1, paused: 2 });
    expect(await job.resume()).toMatchObject({ state: "running", sandboxes: { running: 3 } });
    expect((await rig.dsec.jobs()).map((it) => it.name)).toEqual([job.name, "other"]);
  });

  it("keeps a command's timeout from running in a pause, and tells how long that was", async () => {
    const { job, boxes } = await jobWith("stalled", 1);
    const command = await boxes[0].start("read line; echo $line", {
      openStdin: true,
      timeoutMs: 3000,
    });
    await job.pause();
    await new Promise((resolve) => setTimeout(resolve, 3200));
    await command.write("on\n");
    const result = await command.wait();
    expect(result).toMatchObject({ outcome: "exited", stdout: "on\n" });
    expect(result.stalledMs).toBeGreaterThanOrEqual(3200);
    expect(await boxes[0].run("true")).not.toHaveProperty("stalledMs");
  });

  it("names the sandboxes that cannot pause, and pauses the rest", async () => {
    const { job } = await jobWith("mixed", 1);
    const call = await rig.create({ backend: "fncall", job: "mixed" });
    expect(await job.pause()).toMatchObject({
      sandboxes: { running: 1, paused: 1 },
      unchanged: [{ sandbox: call.id, reason: expect.stringContaining("cannot pause") }],
    });
  });

  it("is paused when its lease lapses, and resumed by the next trainer, which fences the old one", async () => {
    const { job, boxes } = await jobWith("lapsing", 2);
    const old = await job.lease({ leaseMs: 2000 });
    const { renewedAtMs } = (await job.inspect()).lease;
    await expect
      .poll(async () => (await job.inspect()).lease.renewedAtMs, patiently)
      .toBeGreaterThan(renewedAtMs);
    const next = await job.lease({ leaseMs: 300 });
    next.release();
    await expect.poll(() => old.signal.reason?.code, patiently).toBe("conflict");
    await expect.poll(() => statesOf(boxes), patiently).toEqual(["paused", "paused"]);
    expect(await stateOf(job)).toBe("lapsed");

    const third = await job.lease();
    await expect.poll(() => statesOf(boxes), patiently).toEqual(["running", "running"]);
    expect([await stateOf(job), third.signal.aborted]).toEqual(["running", false]);
    third.release();
  });

  it("is safe from the clean-ups of a trainer that has lost it", async () => {
    const old = new Dsec({ url: rig.daemon.url, apiKey: rig.daemon.apiKey });
    const job = old.job("taken");
    const { signal } = await job.lease({ leaseMs: 400 });
    const box = await old.create({ image: "busybox", job: job.name });
    const step = (it, options) => it.run("mkfifo /gate; cat /gate", { key: "step", ...options });
    const fenced = failureOf(step(box, { signal }));
    await expect.poll(() => box.commands(), patiently).toHaveLength(1);
    const next = await rig.dsec.job(job.name).lease();
    const taken = { code: "conflict", field: "holder" };
    expect(await fenced).toMatchObject(taken);
    await box[Symbol.asyncDispose]();
    for (const end of [() => box.remove(), () => job.pause(), () => job.remove()]) {
      expect(await failureOf(end())).toMatchObject(taken);
    }
    const same = rig.dsec.sandbox(box.id);
    await same.run("echo through >/gate", { timeoutMs: 10_000 });
    expect((await step(same)).stdout).toBe("through\n");

    next.release();
    (await job.lease()).release();
    expect((await job.remove()).state).toBe("removed");
  });

  it("is resumed by a late renewal, unless its pause was asked for", async () => {
    const { job, boxes } = await jobWith("late", 1);
    const send = (method, path, body) =>
      fetch(`${rig.daemon.url}/v1/jobs/late/${path}`, {
        method,
        headers: { authorization: `Bearer ${rig.daemon.apiKey}` },
        body: JSON.stringify({ holder: "slow", ...body }),
      });
    const steps = async () => (await collect(boxes[0].trajectory())).map(({ type }) => type);
    await send("PUT", "lease", { leaseMs: 500 });
    await expect.poll(() => stateOf(boxes[0]), patiently).toBe("paused");
    expect((await send("POST", "lease/renew")).status).toBe(204);
    await expect.poll(steps, patiently).toContain("resumed");

    await job.pause();
    await expect.poll(() => stateOf(job), patiently).toBe("lapsed");
    const before = await steps();
    await send("POST", "lease/renew");
    await expect.poll(() => stateOf(job), patiently).toBe("lapsed");
    expect(await steps()).toEqual(before);
  });

  it("finishes the resume that a lease began, after kill -9", async () => {
    const { job } = await jobWith("half-resumed", 12);
    await job.pause();
    const lease = await job.lease();
    await rig.daemon.kill();
    await rig.daemon.start();
    await expect.poll(async () => (await job.inspect()).sandboxes.paused, patiently).toBe(0);
    lease.release();
  });

  it("is reclaimed later, also if the daemon was killed meanwhile, and its records stay", async () => {
    const { job, boxes } = await jobWith("forsaken", 2);
    const command = await boxes[0].start("sleep 1000");
    (await job.lease({ leaseMs: 200, reclaimAfterMs: 2500 })).release();
    await expect.poll(() => stateOf(job), patiently).not.toBe("running");
    await rig.daemon.kill();
    await rig.daemon.start();
    await expect.poll(() => statesOf(boxes), patiently).toEqual(["ended", "ended"]);
    expect(await boxes[1].inspect()).toMatchObject({
      outcome: "expired",
      reason: "its job's lease was not renewed",
    });
    expect(await command.wait()).toMatchObject({ outcome: "expired", platformFault: false });
    await expect
      .poll(() => job.inspect(), patiently)
      .toMatchObject({ state: "reclaimed", lease: null });
    const entries = await collect(job.trajectories());
    expect(entries.filter(({ type }) => type === "ended").map((it) => it.sandbox)).toEqual(
      boxes.map(({ id }) => id),
    );
  });

  it("refuses what is wrong by name", async () => {
    const job = rig.dsec.job("never");
    for (const asking of [job.inspect(), job.pause(), job.remove()].map(failureOf)) {
      expect(await asking).toMatchObject({ code: "not-found" });
    }
    expect(await failureOf(job.lease({ leaseMs: 1 }))).toMatchObject({ field: "leaseMs" });
    expect(await failureOf(job.lease({ lease: 1 }))).toMatchObject({ field: "lease" });
    expect(rig.daemon.log).not.toMatch(/warning/i);
  });
});
