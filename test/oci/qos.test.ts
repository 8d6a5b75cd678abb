import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { limitsWithQos } from "../../src/runtime/backends/cgroups/qos.ts";
import { checkOci } from "../../src/runtime/backends/oci/check.ts";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { attach, blueprintOf, buildGuestPrograms, clearSite, imageFolder } from "./rig.ts";
import { makeSite, openDriver } from "./rig.ts";

describeLive("QoS on oci", ["crun"], () => {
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

  /** On the first CPU that it may use, which is the same for all. */
  async function spin(changes) {
    const box = await attach(await driver.start(blueprintOf(changes)));
    onTestFinished(() => box.instance.remove());
    await box.run(`cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
      taskset -c $cpu sh -c 'while :; do :; done' >/dev/null 2>&1 &`);
    return box;
  }

  /** The CPU time of the first for each second of the other's, once that has had 200 ms. */
  async function shareOf(...boxes) {
    const used = () => Promise.all(boxes.map(async (it) => (await it.instance.measure()).cpuMs));
    const before = await used();
    for (;;) {
      await sleep(50);
      const [first, second] = (await used()).map((it, at) => it - before[at]);
      if (second > 200) return first / second;
    }
  }

  it("has a best-effort container yield, and freezes and resumes it under load", async () => {
    const yielding = await spin({ qos: "best-effort" });
    const raises = await yielding.text(`for way in "renice -n -20 $$" "chrt -f -p 1 $$" \
      "tee /sys/fs/cgroup/cpu/cpu.idle" "tee /sys/fs/cgroup/cpu.idle"; do
        echo 0 | $way >/dev/null 2>&1 && echo $way; done`);
    expect(raises).toBe("");
    const sensitive = await spin();
    expect(await shareOf(yielding, sensitive)).toBeLessThan(0.1);
    await yielding.instance.pause();
    await yielding.instance.resume();
    expect(await shareOf(yielding, sensitive)).toBeLessThan(0.1);
  });

  it("gives each call its own class, in a pooled container that has served the other", async () => {
    const shares = [];
    for (const qos of ["best-effort", "latency-sensitive", "best-effort"]) {
      const boxes = [await spin({ backend: "fncall", qos }), await spin()];
      shares.push((await shareOf(...boxes)) < 0.1);
      for (const { instance } of boxes) await instance.remove();
    }
    expect(shares).toEqual([true, false, true]);
  });

  it("has doctor say what applies", async () => {
    const found = new Map((await checkOci()).map((it) => [it.subject, it]));
    expect(found.get("QoS").detail).toMatch(/idle priority.*get (core|no core scheduling, as)/);
    const { detail, remedy } = found.get("pauses");
    expect(remedy ?? detail).toMatch(detail.includes("no swap") ? /zramctl/ : /GiB free/);
  });
});

it.each([
  [1, "cpu.shares=2"],
  [2, "cpu.weight=1"],
])("falls back to the least weight on cgroup v%i without cpu.idle", (version, weight) => {
  const sizes = { cpuMilli: 4000, memoryMiB: 64, pids: 8, qos: "best-effort" };
  const settings = limitsWithQos({ version, countsSwap: true, hasIdle: false }, sizes)
    .filter(({ file }) => /shares|weight|idle/.test(file))
    .map(({ file, value }) => `${file}=${value}`);
  expect(settings).toEqual([weight]);
});
