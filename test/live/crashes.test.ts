/** kill -9 at chosen moments. A stopped agent holds a pause or a removal open for as long as needed. */
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { Journal } from "../../src/runtime/edge/journal.ts";
import { parseId } from "../../src/runtime/link/ids.ts";
import { Dsec } from "../../src/sdk/index.ts";
import { tempFolder } from "../sim/run.ts";
import { isAlive, plant } from "./host.ts";
import { describeLive } from "./machine.ts";
import { drivers, failureOf, useRig } from "./rig.ts";

const patiently = { timeout: 30_000, interval: 20 };
const untilState = (box, state) =>
  expect.poll(async () => (await box.inspect()).state, patiently).toBe(state);

/** Gives what lets it go on. */
async function stopAgentOf(box) {
  const { agent } = await plant(box);
  process.kill(agent, "SIGSTOP");
  const goOn = () => void (isAlive(agent) && process.kill(agent, "SIGCONT"));
  onTestFinished(goOn);
  return goOn;
}

describeLive("a daemon that is killed", ["crun", "prlimit"], () => {
  const rig = useRig(drivers.crun, "node.memory=600MiB", "policy.overcommit.memory=none");
  const small = { memoryMiB: 64 };

  /** Its request is not sent again to the next daemon. */
  function withoutRetries({ id }) {
    const dsec = new Dsec({ url: rig.daemon.url, apiKey: rig.daemon.apiKey, retryMs: 0 });
    onTestFinished(() => dsec.close());
    return dsec.sandbox(id);
  }

  it("still resumes a job's sandbox that waited for room", async () => {
    await rig.box.remove();
    const box = await rig.create({ job: "cramped", memoryMiB: 400 });
    const job = rig.dsec.job("cramped");
    await job.pause();
    const inTheWay = await rig.create({ memoryMiB: 400 });
    expect((await job.resume()).unchanged).toEqual([
      { sandbox: box.id, reason: "it still waits for room" },
    ]);
    await rig.daemon.kill();
    await rig.daemon.start();
    expect(await box.inspect()).toMatchObject({ state: "paused", pausedBy: "platform" });
    await inTheWay.remove();
    await untilState(box, "running");
  });

  it("leaves paused what was paused anew while its resume waited", async () => {
    const box = await rig.create({ job: "recalled", memoryMiB: 400 });
    await box.pause();
    const inTheWay = await rig.create({ memoryMiB: 400 });
    const resuming = failureOf(box.resume());
    await expect.poll(async () => (await box.inspect()).pausedBy, patiently).toBe("platform");
    await rig.dsec.job("recalled").pause();
    expect(await resuming).toMatchObject({ code: "conflict" });
    await inTheWay.remove();
    await rig.daemon.kill();
    await rig.daemon.start();
    // Nothing new is admitted while a resume waits.
    await rig.create(small);
    expect((await box.inspect()).state).toBe("paused");
  });

  it("amid a TTL's pause keeps that as the cause, and the new TTL", async () => {
    const box = await rig.create({ ...small, ttlMs: 600_000, onTtl: "pause" });
    const goOn = await stopAgentOf(box);
    await box.setTtl(1);
    await untilState(box, "pausing");
    const crashBeforeJournaling = rig.daemon.rememberJournal();
    goOn();
    await untilState(box, "paused");
    await crashBeforeJournaling();
    await rig.daemon.start();
    expect(await box.inspect()).toMatchObject({ state: "paused", pausedBy: "ttl" });
    const { state, expiresAtMs } = await box.resume();
    expect(state).toBe("running");
    expect(expiresAtMs - Date.now()).toBeGreaterThan(500_000);
  });

  it("before a pause has frozen anything finishes that pause", async () => {
    const box = await rig.create(small);
    const goOn = await stopAgentOf(box);
    const pausing = failureOf(withoutRetries(box).pause());
    await untilState(box, "pausing");
    await rig.daemon.kill();
    await pausing;
    goOn();
    await rig.daemon.start();
    await untilState(box, "paused");
    expect((await box.inspect()).pausedBy).toBe("request");
  });

  it("does not pause again what was resumed while its journal took no writes", async () => {
    const box = await rig.create(small);
    await box.pause();
    rig.daemon.limitFileSize(1);
    await box.resume().finally(() => rig.daemon.limitFileSize("unlimited"));
    expect(rig.daemon.log).toContain(`cannot journal the pause of ${box.id}`);
    await rig.daemon.kill("SIGTERM");
    await rig.daemon.start();
    expect((await box.inspect()).state).toBe("running");
  });

  it("amid the end of a busy sandbox does not bring it back", async () => {
    const box = await rig.create(small);
    const command = await box.start("sleep 1000");
    await stopAgentOf(box);
    const removal = withoutRetries(box).remove().catch(String);
    await expect.poll(async () => (await box.inspect()).outcome, patiently).toBe("stopped");
    // Past its last reading of use, and within the second in which it asks for the last output.
    await sleep(200);
    await box.inspect();
    await rig.daemon.kill();
    await removal;
    await rig.daemon.start();
    expect(await box.inspect()).toMatchObject({ state: "ended", outcome: "stopped" });
    expect(await command.wait()).toMatchObject({ outcome: "stopped" });
  });

  it("still counts earlier output against the retention", async () => {
    const box = await rig.create(small);
    await box.run("yes | head -c 100000");
    await rig.daemon.kill();
    await rig.daemon.start();
    await box.remove();
    await rig.daemon.kill("SIGTERM");
    // A copy, as this process would keep its lock.
    const copy = join(tempFolder(), "journal.db");
    copyFileSync(join(rig.daemon.folder, "edge/journal.db"), copy);
    await rig.daemon.start();
    const journal = await Journal.open(copy);
    const { outputBytes } = await journal.find(parseId(box.id).serial);
    await journal.close();
    expect(outputBytes).toBeGreaterThanOrEqual(100_000);
    expect(outputBytes).toBeLessThan(101_000);
  });
});
