import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { readFileSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { attach, blueprintOf, buildGuestPrograms, clearSite, imageFolder } from "./rig.ts";
import { leftovers, makeSite, nothing, openDriver, processesOf, runtimes } from "./rig.ts";

for (const runtime of runtimes) {
  describeLive(`a sandbox on ${runtime}`, [runtime], () => {
    describe.each(["container", "fncall"])("as a %s", (backend) => {
      let site, driver;
      const started = [];
      async function start(changes) {
        const blueprint = blueprintOf({ backend, ...changes });
        const instance = await driver.start(blueprint);
        started.push({ instance, blueprint });
        return attach(instance);
      }
      async function removeAll() {
        await Promise.all(started.splice(0).map(({ instance }) => instance.remove()));
      }

      beforeAll(async () => {
        buildGuestPrograms();
        site = makeSite(runtime);
        makeBusyboxRoot(imageFolder(site), { bash: false });
        driver = await openDriver(site);
        await driver.recover([]);
      });
      afterEach(removeAll);
      afterAll(async () => {
        await driver.close();
        await clearSite(site);
      });

      it("has its own namespaces, and only a loopback", async () => {
        const { text } = await start();
        for (const name of ["pid", "mnt", "ipc", "uts", "net", "cgroup"]) {
          const own = await text(`readlink /proc/self/ns/${name}`);
          expect(own).toMatch(new RegExp(`^${name}:`));
          expect(own).not.toBe(readlinkSync(`/proc/self/ns/${name}`));
        }
        expect(await text("ip -o link | cut -d' ' -f2,3")).toBe("lo: <LOOPBACK,UP,LOWER_UP>");
        expect(await text("hostname; hostname -i")).toBe("sandbox\n127.0.1.1");
      });

      it("gives commands seccomp, few capabilities and none of our descriptors", async () => {
        const { text } = await start();
        const status = await text("cat /proc/self/status");
        expect(status).toMatch(/^Seccomp:\t2$/m);
        expect(status).toMatch(/^NoNewPrivs:\t1$/m);
        expect(status).toMatch(/^CapEff:\t00000000a00404fb$/m);
        expect(status).toMatch(/^CapBnd:\t00000000a00404fb$/m);
        expect(await text("ls /proc/self/fd | xargs")).toBe("0 1 2 3");
        expect(await text("mknod /dev/second-null c 1 3")).toMatch(/not permitted/);
        expect(await text("readlink /proc/1/fd/3 || echo closed")).toBe("closed");
      });

      it("masks and seals the kernel's files", async () => {
        const { text } = await start();
        const masked = "/proc/kcore /proc/keys /proc/kpageflags /proc/kpagecgroup /proc/timer_list";
        expect(await text(`cat ${masked} 2>/dev/null | head -c 9; ls /sys/firmware`)).toBe("");
        const mounts = (await text("cat /proc/mounts")).split("\n").map((it) => it.split(" "));
        const optionsOf = (path) => mounts.findLast((it) => it[1] === path)[3].split(",");
        const cgroups = mounts.map((it) => it[1]).filter((it) => it.startsWith("/sys/fs/cgroup"));
        for (const path of [backend === "fncall" ? "/proc" : "/proc/sys", "/sys", ...cgroups]) {
          expect(optionsOf(path), path).toContain("ro");
        }
        expect(optionsOf("/")).toContain("nodev");
        if (backend === "container") expect(optionsOf("/dev/dsec-agent")).toContain("ro");
        const limit = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes";
        expect(await text(`${limit} 2>/dev/null`)).toBe(String(64 * 2 ** 20));
      });

      it("has the usual devices", async () => {
        const { text, run } = await start();
        const names = (await text("ls /dev")).split("\n");
        const usual =
          "fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero";
        expect(names.filter((it) => !["core", "dsec-agent"].includes(it)).join(" ")).toBe(usual);
        const asWorker = await run("echo >/dev/null && touch /dev/shm/a", { user: "worker" });
        expect(asWorker).toMatchObject({ exitCode: 0, text: "" });
        expect((await run("tty", { pty: { cols: 80, rows: 24 } })).text).toBe("/dev/pts/0");
      });

      it("cannot open a device file of its image", async () => {
        const folder = makeBusyboxRoot(imageFolder(site, "device"), { bash: false });
        execFileSync("busybox", ["mknod", join(folder, "null"), "c", "1", "3"]);
        const { text } = await start({ image: "device" });
        expect(await text("cat /null")).toMatch(/Permission denied/);
      });

      it("writes neither to its image nor to a neighbour", async () => {
        const [one, other] = await Promise.all([start(), start()]);
        expect(await one.text("rm /bin/vi && echo x >/etc/group && rm -r /home; echo $?")).toBe(
          "0",
        );
        expect(await other.text("ls -d /bin/vi /home; wc -l </etc/group")).toBe(
          "/bin/vi\n/home\n3",
        );
        expect(readdirSync(join(imageFolder(site), "etc"))).toEqual(["group", "passwd"]);
      });

      it("starts in an empty image, and keeps the mode and owner of the root", async () => {
        mkdirSync(imageFolder(site, "empty"));
        const { launch } = await start({ image: "empty" });
        expect((await launch({ kind: "read-file", path: "/etc/hosts" })).text).toMatch(/localhost/);
        const folder = makeBusyboxRoot(imageFolder(site, "owned"), { bash: false });
        chownSync(folder, 1000, 50);
        chmodSync(folder, 0o751);
        const { text } = await start({ image: "owned" });
        expect(await text("stat -c '%a %u %g' /")).toBe("751 1000 50");
      });

      it("follows none of an image's links out of its root", async () => {
        const outside = join(site.base, "outside");
        mkdirSync(outside);
        writeFileSync(join(outside, "hosts"), "untouched");
        const links = { a: ["proc", "dev", "sys", "etc"], b: ["etc/hosts"] };
        for (const [image, paths] of Object.entries(links)) {
          const folder = makeBusyboxRoot(imageFolder(site, image), { bash: false });
          for (const path of paths) {
            rmSync(join(folder, path), { recursive: true, force: true });
            symlinkSync(image === "a" ? outside : join(outside, "hosts"), join(folder, path));
          }
          const { text } = await start({ image });
          expect(await text("ls /proc/self/stat /dev/null")).toBe("/dev/null\n/proc/self/stat");
        }
        expect(readdirSync(outside)).toEqual(["hosts"]);
        expect(readFileSync(join(outside, "hosts"), "utf8")).toBe("untouched");
      });

      it("fills only its own disk", async () => {
        const [full, neighbour] = await Promise.all([start({ diskMiB: 16 }), start()]);
        expect(await full.text("dd if=/dev/zero of=/big bs=1M count=40")).toMatch(/No space left/);
        const writtenMiB = Number(await full.text("stat -c %s /big")) / 2 ** 20;
        expect(writtenMiB).toBeGreaterThan(14);
        expect(writtenMiB).toBeLessThanOrEqual(16);
        expect((await neighbour.run("dd if=/dev/zero of=/big bs=1M count=20")).exitCode).toBe(0);
      });

      it("is killed at its memory limit, and its agent is not", async () => {
        const [greedy, neighbour] = await Promise.all([start({ memoryMiB: 16 }), start()]);
        const allocate = "dd if=/dev/zero of=/dev/null bs=40M count=1";
        expect((await greedy.run(allocate)).cause).toBe("oom");
        expect(await greedy.text("echo alive")).toBe("alive");
        expect((await neighbour.run(allocate)).exitCode).toBe(0);
      });

      it("runs within the smallest limits that the API allows", async () => {
        const { text } = await start({ memoryMiB: 8, diskMiB: 8, pids: 4, cpuMilli: 100 });
        expect(await text("echo fits >/a; cat /a")).toBe("fits");
      });

      it("is measured, and held to its CPU quota", async () => {
        const { instance, run } = await start({ cpuMilli: 100 });
        await run("dd if=/dev/zero of=/dev/shm/held bs=1M count=8");
        const before = await instance.measure();
        const startedAtMs = performance.now();
        await run("while :; do :; done", { timeoutMs: 500 });
        const after = await instance.measure();
        const allowedMs = 0.1 * (performance.now() - startedAtMs);
        expect(after.cpuMs - before.cpuMs).toBeGreaterThan(0);
        expect(after.cpuMs - before.cpuMs).toBeLessThan(allowedMs + 50);
        expect(after.memoryMiB).toBeGreaterThanOrEqual(8);
        expect(after.memoryMiB).toBeLessThan(16);
      });

      it("calls the death of its agent a loss", async () => {
        const isAgent = (it) => it.command.startsWith("/dev/dsec-agent");
        driver.sizePool("default", "busybox", 0);
        for (const image of readdirSync(join(site.folder, "images"))) {
          driver.sizePool("default", image, 0);
        }
        await expect.poll(() => leftovers(site), { timeout: 20_000 }).toEqual(nothing);
        const { instance, session } = await start();
        for (const { pid } of processesOf(site).filter(isAgent)) process.kill(pid, "SIGKILL");
        await session.closed;
        await expect.poll(() => instance.connect().catch(() => "refused")).toBe("refused");
        expect((await instance.explainEnd()).outcome).toBe("lost");
      });

      it("leaves nothing when removed while it forks without end", async () => {
        const [bomb, neighbour] = await Promise.all([start({ pids: 20, cpuMilli: 200 }), start()]);
        const refused = await bomb.text("for n in $(seq 30); do sleep 60 & done");
        expect(refused).toMatch(/can't fork/);
        expect(await neighbour.text("echo fine | cat")).toBe("fine");
        const second = await start({ pids: 20, cpuMilli: 200 });
        await second.run("f() { while :; do (f &) 2>/dev/null; done; }; f >/dev/null 2>&1 &");
        await removeAll();
        await bomb.instance.remove();
        await expect(bomb.instance.connect()).rejects.toThrow(/removed/);
        driver.sizePool("default", "busybox", 0);
        if (backend === "fncall") await expect.poll(() => leftovers(site).boxes).toEqual([]);
        expect(leftovers(site)).toEqual(nothing);
      });

      it("leaves nothing when it cannot start", async () => {
        writeFileSync(imageFolder(site, "file"), "");
        await expect(start({ image: "file" })).rejects.toThrow(/not a directory/i);
        await expect(start({ id: "../up" })).rejects.toThrow(/letters, digits and dashes/);
        await expect(start({ root: { engineImage: "a" } })).rejects.toThrow(/imported images/);
        expect(leftovers(site)).toEqual(nothing);
        expect(existsSync(join(site.folder, "up"))).toBe(false);
      });
    });
  });
}
