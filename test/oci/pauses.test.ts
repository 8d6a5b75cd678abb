import { readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, it } from "vitest";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { attach, blueprintOf, buildGuestPrograms, clearSite, imageFolder } from "./rig.ts";
import { leftovers, makeSite, nothing, openDriver } from "./rig.ts";

describeLive("a container's pause and jack", ["crun"], () => {
  let site, driver;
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

  it("stops its processes, lets them run on, and removes it while paused", async () => {
    const { instance, run, text } = await attach(await driver.start(blueprintOf()));
    await run("(while :; do echo >>/ticks; usleep 5000; done) >/dev/null 2>&1 &");
    await instance.pause();
    const { cpuMs } = await instance.measure();
    await sleep(200);
    expect([instance.isPaused(), (await instance.measure()).cpuMs]).toEqual([true, cpuMs]);
    await instance.resume();
    const ticks = Number(await text("wc -l </ticks"));
    await expect.poll(async () => Number(await text("wc -l </ticks"))).toBeGreaterThan(ticks);
    await instance.pause();
    await instance.remove();
    expect(leftovers(site)).toEqual(nothing);
  });

  it.each(["container", "fncall"])("gives the network namespace of a %s", async (backend) => {
    const { instance, text } = await attach(await driver.start(blueprintOf({ backend })));
    const { namespace } = await instance.jack();
    expect(readlinkSync(namespace)).toBe(await text("readlink /proc/self/ns/net"));
    await instance.remove();
    await expect(instance.jack()).rejects.toThrow("has ended");
  });
});
