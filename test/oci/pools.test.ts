import { closeSync, existsSync, openSync, readdirSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeAll, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { attach, blueprintOf, buildGuestPrograms, clearSite, imageFolder } from "./rig.ts";
import { leftovers, makeSite, nothing, openDriver, processesOf, runtimes } from "./rig.ts";
import { topCgroups } from "./rig.ts";

for (const runtime of runtimes) {
  describeLive(`pools on ${runtime}`, [runtime], () => {
    let site, driver;
    const boxes = () => leftovers(site).boxes;
    const expectBoxes = (count) => expect.poll(boxes, { timeout: 20_000 }).toHaveLength(count);
    const start = async (changes) =>
      attach(await driver.start(blueprintOf({ backend: "fncall", ...changes })));
    async function call(script, changes) {
      const { instance, run } = await start(changes);
      const result = await run(script);
      await instance.remove();
      return result;
    }

    beforeAll(buildGuestPrograms);
    beforeEach(async () => {
      site = makeSite(runtime);
      makeBusyboxRoot(imageFolder(site), { bash: false });
      driver = await openDriver(site);
      await driver.recover([]);
    });
    afterEach(async () => {
      vi.useRealTimers();
      await driver.close();
      await clearSite(site);
    });

    it("shows a call nothing of the one before it in the same container", async () => {
      const look = `
        find /tmp /dev/shm /dev/mqueue /root /dev/note /bin/vi 2>&1; ps -o comm; echo $$
        netstat -tan; grep lo: /proc/net/dev; cat /sys/class/net/lo/statistics/tx_packets`;
      const clean = await call(look);
      const [box] = boxes();
      const litter = await call(`set -e
        touch /tmp/a /dev/shm/a /dev/mqueue/a /root/a /dev/note; rm /bin/vi
        httpd -p 80; wget -q -O - 127.0.0.1/etc/hosts; setsid sleep 60 >/dev/null 2>&1 &`);
      expect(litter).toMatchObject({ exitCode: 0, text: expect.stringMatching(/localhost/) });
      expect((await call(look)).text).toBe(clean.text);
      expect(boxes()).toEqual([box]);
    });

    it.each([
      ["true", true],
      ["httpd -p 80", true],
      ["timeout 0.2 nslookup name 127.0.0.1", false],
      ["nc 127.0.0.1 9", false],
    ])("after `%s`, keeps the network namespace: %s", async (script, isKept) => {
      const look = "cd /proc/net; cat dev snmp snmp6 netstat tcp udp unix; head -1 sockstat";
      const clean = await call(look);
      // Held open, as the kernel would give a freed namespace's number to the next.
      const supervisor = processesOf(site).find((it) => it.command.endsWith("supervise"));
      const fds = readdirSync(`/proc/${supervisor.pid}/fd`).map(
        (it) => `/proc/${supervisor.pid}/fd/${it}`,
      );
      const held = fds.find((it) => existsSync(it) && readlinkSync(it).startsWith("net:"));
      const [name, fd] = [readlinkSync(held), openSync(held)];
      onTestFinished(() => closeSync(fd));
      await call(script);
      expect((await call("readlink /proc/self/ns/net")).text === name).toBe(isKept);
      expect((await call(look)).text).toBe(clean.text);
    });

    it("does not charge a call for memory that the one before it has left", async () => {
      const small = { memoryMiB: 32 };
      const allocate = "dd if=/dev/zero of=/dev/null bs=24M count=1";
      for (let turn = 0; turn < 5; turn++) {
        expect((await call("dd if=/dev/zero of=/a bs=1M count=24", small)).exitCode).toBe(0);
        expect((await call(allocate, small)).exitCode).toBe(0);
      }
      expect((await call("find /sys/fs/cgroup -type f | grep -vE 'limit|max|high'")).text).toBe("");
    });

    it("gives each call its own limits and counters", async () => {
      const allocate = "dd if=/dev/zero of=/dev/null bs=40M count=1";
      const fill = "dd if=/dev/zero of=/a bs=1M count=20";
      expect((await call(allocate, { memoryMiB: 16 })).cause).toBe("oom");
      expect((await call(`${allocate} && kill -9 $$`)).cause).toBe("signalled");
      expect((await call(fill, { diskMiB: 8 })).text).toMatch(/No space left/);
      expect((await call(fill)).exitCode).toBe(0);
      const { instance } = await start();
      expect((await instance.measure()).memoryMiB).toBeLessThanOrEqual(2);
      expect(boxes()).toHaveLength(1);
    });

    it("lets the handle of an ended call do nothing to the next", async () => {
      const first = await start();
      await first.instance.remove();
      const second = await start();
      await second.run("dd if=/dev/zero of=/a bs=1M count=4");
      await first.instance.remove();
      await expect(first.instance.connect()).rejects.toThrow(/removed/);
      expect((await first.instance.measure()).memoryMiB).toBe(0);
      expect(await second.text("ls /a")).toBe("/a");
    });

    it("hides the supervisor from a call", async () => {
      const { text } = await start();
      expect(await text("cat /proc/[0-9]*/cmdline")).not.toMatch(/supervise/);
      expect(await text("tail -n +2 /proc/net/unix; ls -d /image /store 2>/dev/null")).toBe("");
    });

    it("never shares a container between projects, or between roots", async () => {
      await call("true", { project: "a" });
      await call("true", { project: "b" });
      const before = boxes();
      expect(before).toHaveLength(2);
      makeBusyboxRoot(imageFolder(site, "newer"), { bash: false });
      writeFileSync(join(imageFolder(site, "newer"), "version"), "2");
      const root = { layers: [{ digest: "newer", bytes: 0 }] };
      expect((await call("cat /version", { project: "a", root })).text).toBe("2");
      await expectBoxes(2);
      expect(boxes().filter((it) => before.includes(it))).toHaveLength(1);
    });

    it("keeps as many containers as it is told, busy ones included", async () => {
      const busy = await start();
      driver.sizePool("default", "busybox", 3);
      await expectBoxes(3);
      driver.sizePool("default", "busybox", 2);
      await expectBoxes(2);
      const more = await Promise.all([start(), start(), start()]);
      await Promise.all(more.map(({ instance }) => instance.remove()));
      await expectBoxes(2);
      driver.sizePool("default", "busybox", 0);
      await expectBoxes(1);
      expect(await busy.text("echo still here")).toBe("still here");
      await busy.instance.remove();
      expect(leftovers(site)).toEqual(nothing);
    });

    it("drops its spares if no order comes within a minute", async () => {
      vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
      await call("true");
      expect(boxes()).toHaveLength(1);
      vi.advanceTimersByTime(60_000);
      vi.useRealTimers();
      await expectBoxes(0);
    });

    it("replaces a spare that has died", async () => {
      await call("true");
      const supervisor = processesOf(site).find((it) => it.command.endsWith("supervise"));
      process.kill(supervisor.pid, "SIGKILL");
      expect((await call("echo ran")).text).toBe("ran");
      expect(boxes()).toHaveLength(1);
    });

    it("removes its spares and its cgroups at close", async () => {
      await call("true");
      driver.sizePool("default", "busybox", 4);
      await driver.close();
      expect(processesOf(site)).toEqual([]);
      expect(topCgroups(site)).toEqual([]);
      expect(boxes()).toEqual([]);
    });
  });
}
