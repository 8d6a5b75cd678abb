import { mkdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { freeze, thaw } from "../../src/runtime/backends/cgroups/freezer.ts";
import { hierarchyOf } from "../../src/runtime/backends/cgroups/hierarchy.ts";
import { Reclaimer } from "../../src/runtime/backends/cgroups/reclaimer.ts";
import { deferred } from "../../src/runtime/promises.ts";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { attach, blueprintOf, buildGuestPrograms, clearSite, imageFolder } from "./rig.ts";
import { leftovers, makeSite, nothing, openDriver, processesOf } from "./rig.ts";

let site, driver;

const markOf = ({ id }) => join(site.folder, "boxes", id, "paused");

function cgroupOf(controller, { id }) {
  const { version, mountPoint } = hierarchyOf(controller);
  return [version, join(mountPoint, `dsec-${site.edgeName}`, "sandboxes", id)];
}

async function start(changes) {
  const blueprint = blueprintOf(changes);
  const box = await attach(await driver.start(blueprint));
  onTestFinished(() => box.instance.remove());
  return Object.assign(box, { blueprint });
}

async function startTicking(changes) {
  const box = await start(changes);
  await box.run("(while :; do usleep 2000; done) >/dev/null 2>&1 &");
  return box;
}

async function expectPaused(instance, isPaused) {
  expect(instance.isPaused()).toBe(isPaused);
  const cpuMs = async () => (await instance.measure()).cpuMs;
  const before = await cpuMs();
  if (!isPaused) return expect.poll(cpuMs).toBeGreaterThan(before);
  await sleep(60);
  // The last of them may still have been on its way off the CPU.
  expect((await cpuMs()) - before).toBeLessThan(1);
}

async function restart(box, meanwhile) {
  box.session.close();
  await driver.close();
  await meanwhile();
  driver = await openDriver(site);
  return (box.instance = (await driver.recover([box.blueprint])).get(box.blueprint.id));
}

function pauseTests() {
  it("stops its processes, lets them run on, and removes it while paused", async () => {
    const { instance } = await startTicking();
    await instance.pause();
    await expectPaused(instance, true);
    await instance.resume();
    await expectPaused(instance, false);
    await instance.pause();
    await instance.remove();
    expect(leftovers(site)).toEqual(nothing);
  });

  it("runs on after a pause that fails, and stays paused after a resume that does", async () => {
    const { instance, blueprint } = await startTicking();
    const mark = markOf(blueprint);
    mkdirSync(mark);
    await expect(instance.pause()).rejects.toThrow("EISDIR");
    await expectPaused(instance, false);
    rmSync(mark, { recursive: true });
    await instance.pause();
    rmSync(mark);
    mkdirSync(mark);
    await expect(instance.resume()).rejects.toThrow("EISDIR");
    await expectPaused(instance, true);
    rmSync(mark, { recursive: true });
    await instance.resume();
    await expectPaused(instance, false);
  });

  it("is not thawed by a snapshot, before or after the pause was asked for", async () => {
    const { instance } = await startTicking();
    await Promise.all([instance.packChanges(join(site.base, "before.tar")), instance.pause()]);
    await expectPaused(instance, true);
    await instance.packChanges(join(site.base, "after.tar"));
    await expectPaused(instance, true);
  });

  it.each([
    ["as the mark was made", "", false, true],
    ["before the freeze, or after the thaw", "1 5", false, true],
    ["while it was paused", "1 5", true, true],
    ["amid a snapshot", null, true, false],
  ])("is adopted whole after a crash %s", async (_, mark, isFrozen, isPaused) => {
    const box = await startTicking();
    const instance = await restart(box, async () => {
      if (mark !== null) writeFileSync(markOf(box.blueprint), mark);
      await (isFrozen ? freeze : thaw)(...cgroupOf("freezer", box.blueprint));
    });
    await expectPaused(instance, isPaused);
    await instance.resume();
    await expectPaused(instance, false);
  });

  it("is removed by recovery if it is paused and unwanted, or has lost its agent", async () => {
    const box = await startTicking();
    await box.instance.pause();
    const [agent] = processesOf(site).filter((it) => it.command.includes("dsec-agent"));
    const unwanted = await driver.start(blueprintOf());
    await (await attach(unwanted)).run("sleep 999 >/dev/null 2>&1 &");
    await unwanted.pause();
    const instance = await restart(box, () => process.kill(agent.pid, "SIGKILL"));
    await instance.remove();
    expect(leftovers(site)).toEqual(nothing);
  });
}

function memoryTests() {
  const warmCache =
    "head -c 20000000 /dev/urandom > /file; sync /file; for n in 1 2 3; do dd if=/file of=/dev/null bs=1M; done";

  it("gives back page cache, written or not, and reports what is left", async () => {
    const { instance, run, text } = await start();
    await run(`${warmCache}; head -c 6000000 /dev/urandom > /dirty; md5sum /file /dirty > /sums`);
    await instance.pause();
    const [version, folder] = cgroupOf("memory", { id: leftovers(site).boxes[0] });
    const file = version === 1 ? "memory.usage_in_bytes" : "memory.current";
    expect(readFileSync(join(folder, file), "utf8") / 2 ** 20).toBeLessThan(4);
    const { freedMiB, residentMiB, reason } = instance.describePause();
    expect([freedMiB > 15, residentMiB < 4, reason]).toEqual([true, true, null]);
    await instance.resume();
    expect(await text("md5sum -c /sums")).toBe("/file: OK\n/dirty: OK");
  });

  it("takes cold cache from a running one, and none of its own memory", async () => {
    const { instance, run } = await start();
    await run(`${warmCache}; head -c 10000000 /dev/urandom > /dev/shm/held`);
    await expect
      .poll(async () => (await run("true"), (await instance.measure()).coldMiB))
      .toBeGreaterThan(15);
    await instance.reclaim();
    const { memoryMiB, coldMiB } = await instance.measure();
    expect(coldMiB).toBeLessThan(3);
    expect(memoryMiB).toBeGreaterThan(9);
    expect(memoryMiB).toBeLessThan(14);
  });

  it("pauses a crowd at once, and with DSEC_SLOW freezes far ahead of the reclaims", async () => {
    const boxes = [];
    for (let count = process.env.DSEC_SLOW ? 1000 : 24; count > 0; count--) {
      boxes.push(await start());
      // Or there would be nothing to reclaim.
      await boxes.at(-1).run("head -c 500000 /dev/zero > /file");
    }
    let [answers, mostWaiting] = [0, 0];
    const noteAnswer = () => {
      const frozen = boxes.filter(({ instance }) => instance.isPaused()).length;
      mostWaiting = Math.max(mostWaiting, frozen - ++answers);
    };
    await Promise.all(boxes.map(({ instance }) => instance.pause().then(noteAnswer)));
    // The reclaims of a few can keep up with their freezes.
    if (process.env.DSEC_SLOW) expect(mostWaiting).toBeGreaterThan(boxes.length / 10);
    expect(boxes.map(({ instance }) => instance.describePause().reason)).toEqual(
      boxes.map(() => null),
    );
  }, 600_000);

  it("answers before the reclaim when it is hurried, and reclaims all the same", async () => {
    const { instance, run } = await start();
    await run(warmCache);
    const paused = instance.pause();
    instance.hurryPause();
    await paused;
    expect(instance.describePause().reason).toContain("still being reclaimed");
    await expect.poll(() => instance.describePause().reason).toBeNull();
    expect(instance.describePause().residentMiB).toBeLessThan(4);
  });
}

describeLive("an oci container", ["crun"], () => {
  beforeAll(async () => {
    buildGuestPrograms();
    site = makeSite("crun");
    makeBusyboxRoot(imageFolder(site), { bash: false });
    driver = await openDriver(site);
  });
  afterAll(async () => {
    await driver.close();
    await clearSite(site);
  });

  pauseTests();
  memoryTests();

  it.each(["container", "fncall"])("gives the network namespace of a %s", async (backend) => {
    const { instance, text } = await start({ backend });
    const { namespace } = await instance.jack();
    expect(readlinkSync(namespace)).toBe(await text("readlink /proc/self/ns/net"));
    await instance.remove();
    await expect(instance.jack()).rejects.toThrow("has ended");
  });
});

it("runs few of a thousand reclaims at once, and none that has left the queue", async () => {
  const reclaimer = new Reclaimer(() => Promise.reject(new Error("not used")));
  const gate = deferred();
  const stoppers = Array.from({ length: 1000 }, () => new AbortController());
  const started = [];
  const turns = stoppers.map(({ signal }, at) =>
    reclaimer.inTurn(signal, () => (started.push(at), gate.promise)),
  );
  stoppers[500].abort();
  await turns[500];
  expect(started.length).toBeLessThanOrEqual(16);
  gate.resolve();
  await Promise.all(turns);
  expect(started).toEqual([...stoppers.keys()].filter((at) => at !== 500));
});
