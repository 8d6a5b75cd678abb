import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { isSlow, slowIf } from "../../tiers.ts";
import { attachedTo, isAlive, pidsWith, plant } from "../host.ts";
import { readUntil } from "../rig.ts";
import { driverFolderOf } from "../vm-host.ts";

async function countContainers(rig) {
  if (rig.isVm) {
    const folder = driverFolderOf(rig.daemon.folder, rig.box.info.driver);
    // Each has a folder, and a keeper whose command line names that.
    return readdirSync(join(folder, "vms")).length + pidsWith(`folder=${folder}/`).length;
  }
  if (rig.engine === undefined) return attachedTo(rig.daemon.folder).length;
  const { default: Docker } = await import("dockerode");
  const docker = new Docker({ socketPath: rig.engine.host.replace("unix://", "") });
  return (await docker.listContainers({ all: true })).length;
}

export function restartTests(rig, driver) {
  it("adopts sandboxes after kill -9, with results that came while it was down", async () => {
    const [box, doomed] = await Promise.all([rig.create({ labels: { a: "b" } }), rig.create()]);
    const victim = await plant(doomed);
    const shell = box.shell();
    await shell.run("cd /etc");
    const { mark, end } = await plant(box, { lifeMs: 4000 });
    const short = await box.start(
      `echo before; while pidof sleep >/dev/null; do usleep 20000; done; echo after; exit 7 # ${mark}`,
    );
    const long = await box.start(["cat"], { openStdin: true });
    await long.write("one ");
    await readUntil(short, /before/);

    await rig.daemon.kill();
    const waiting = long.wait();
    await end();
    process.kill(victim.agent, "SIGKILL");
    await expect
      .poll(() => [pidsWith(mark), isAlive(victim.agent)], { timeout: 20_000 })
      .toEqual([[], false]);
    await rig.daemon.start();

    expect(await short.wait()).toMatchObject({ exitCode: 7, stdout: "before\nafter\n" });
    await long.write("two");
    await long.closeStdin();
    expect((await waiting).stdout).toBe("one two");
    expect((await shell.run("pwd")).stdout).toBe("/etc\n");
    expect(await box.inspect()).toMatchObject({ state: "running", labels: { a: "b" } });
    await expect
      .poll(() => doomed.inspect(), { timeout: 60_000 })
      .toMatchObject({ state: "ended", outcome: "lost" });
  });

  // runc has the same driver as crun.
  const test = slowIf(driver === "runc" && !process.env.DSEC_KILLS);
  test("loses nothing, repeats nothing and leaves nothing when it is killed again and again", async () => {
    const before = await countContainers(rig);
    const labels = { test: "chaos" };
    let isOver = false;
    const rollOut = async () => {
      const ids = [];
      while (!isOver) {
        const box = await rig.dsec.create({ image: "busybox", backend: rig.backend, labels });
        for (let step = 1; step <= 5; step++) {
          expect((await box.run("echo >> /steps; wc -l < /steps")).stdout.trim()).toBe(
            String(step),
          );
        }
        await box.files.write("/file", box.id);
        expect(await box.files.readText("/file")).toBe(box.id);
        expect((await box.remove()).outcome).toBe("stopped");
        ids.push(box.id);
      }
      return ids;
    };
    const rollouts = Promise.all(Array.from({ length: rig.isVm ? 2 : 4 }, rollOut));
    rollouts.catch(() => (isOver = true));
    const usualKills = isSlow || driver === "crun" ? 4 : 2;
    for (let kills = Number(process.env.DSEC_KILLS ?? usualKills); kills > 0 && !isOver; kills--) {
      await sleep(700 + ((kills * 617) % 1000));
      await rig.daemon.kill();
      await rig.daemon.start();
    }
    isOver = true;
    const ids = (await rollouts).flat();
    const recorded = await rig.dsec.list({ labels, ended: true });
    expect(recorded.map((it) => `${it.id} ${it.outcome}`).sort()).toEqual(
      ids.map((it) => `${it} stopped`).sort(),
    );
    await expect.poll(() => countContainers(rig), { timeout: 60_000 }).toBe(before);
    expect((await rig.box.run("echo still here")).stdout).toBe("still here\n");
  });
}
