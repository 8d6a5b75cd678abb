import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { build } from "vite";
import { afterAll, afterEach, beforeAll, beforeEach, expect, it } from "vitest";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { attach, blueprintOf, buildGuestPrograms, clearSite, imageFolder } from "./rig.ts";
import { leftovers, makeSite, nothing, openDriver, processesOf, runtimes } from "./rig.ts";
import { topCgroups } from "./rig.ts";

for (const runtime of runtimes) {
  describeLive(`recovery on ${runtime}`, [runtime], () => {
    // Two folders deep, from where the bundle finds the guest programs.
    const outDir = resolve("build", `oci-daemon-${process.pid}`);
    let site;

    beforeAll(async () => {
      buildGuestPrograms();
      await build({
        configFile: false,
        logLevel: "error",
        ssr: { noExternal: true },
        build: { ssr: "test/oci/daemon.ts", outDir, target: "node20" },
      });
    });
    afterAll(() => rmSync(outDir, { recursive: true, force: true }));
    beforeEach(() => {
      site = makeSite(runtime);
      makeBusyboxRoot(imageFolder(site), { bash: false });
    });
    afterEach(() => clearSite(site));

    /** Kills the daemon's whole process group in the midst of its work. */
    async function runAndKill(wanted, delayMs) {
      const args = [join(outDir, "daemon.js"), JSON.stringify({ site, wanted })];
      const daemon = spawn(process.execPath, args, { detached: true, stdio: [0, "pipe", 2] });
      const exited = once(daemon, "exit");
      const [line] = await Promise.race([once(daemon.stdout, "data"), exited]);
      await sleep(delayMs);
      process.kill(-daemon.pid, "SIGKILL");
      await exited;
      return JSON.parse(line);
    }

    it("adopts the wanted and removes all else, after kill -9 at any point", async () => {
      const wanted = [];
      for (let round = 0; round < 4; round++) {
        const delayMs = randomInt(150);
        wanted.push(...(await runAndKill(wanted, delayMs)));
        const driver = await openDriver(site);
        const adopted = await driver.recover([...wanted, blueprintOf()]);
        const left = leftovers(site);
        const note = `killed after ${delayMs} ms`;
        expect([...adopted.keys()].sort(), note).toEqual(wanted.map((it) => it.id).sort());
        expect(left.boxes, note).toHaveLength(wanted.length);
        await expect.poll(() => leftovers(site).loops, note).toHaveLength(wanted.length / 2);
        const supervisors = left.processes.filter((it) => it.endsWith("supervise"));
        expect(supervisors, note).toHaveLength(wanted.length / 2);
        for (const [id, instance] of adopted) {
          const { text, session } = await attach(instance);
          expect(await text("cat /mine; pidof sleep | wc -w")).toBe(`${id}\n1`);
          expect((await instance.measure()).memoryMiB).toBeGreaterThan(0);
          session.close();
        }
        if (round === 3) {
          await Promise.all([...adopted.values()].map((it) => it.remove()));
          expect(leftovers(site)).toEqual(nothing);
        }
        await driver.close();
      }
      expect(processesOf(site)).toEqual([]);
      expect(topCgroups(site)).toEqual([]);
    });

    it("returns a dead sandbox, and spares the stranger that has its pid", async () => {
      const blueprint = blueprintOf();
      const stranger = spawn("sleep", ["60"]);
      try {
        const ticks = readFileSync(`/proc/${stranger.pid}/stat`, "utf8").split(" ")[21];
        const box = join(site.folder, "boxes", blueprint.id);
        mkdirSync(box, { recursive: true });
        writeFileSync(join(box, "started"), `1 ${stranger.pid} ${ticks}\n`);
        const driver = await openDriver(site);
        const instance = (await driver.recover([blueprint])).get(blueprint.id);
        await expect(instance.connect()).rejects.toThrow(/does not answer/);
        expect(await instance.measure()).toEqual({ cpuMs: 0, memoryMiB: 0 });
        expect((await instance.explainEnd()).outcome).toBe("lost");
        await instance.remove();
        expect(leftovers(site)).toEqual(nothing);
        await driver.close();
        expect(stranger.signalCode).toBeNull();
      } finally {
        stranger.kill();
      }
    });

    it("starts another launcher when its own is killed", async () => {
      const driver = await openDriver(site);
      const before = await driver.start(blueprintOf());
      const server = processesOf(site).find((it) => it.command.endsWith("serve"));
      process.kill(server.pid, "SIGKILL");
      await expect.poll(() => before.remove().then(() => "removed", String)).toBe("removed");
      const after = await attach(await driver.start(blueprintOf()));
      expect(await after.text("echo works")).toBe("works");
      await after.instance.remove();
      expect(leftovers(site)).toEqual(nothing);
      await driver.close();
    });
  });
}
