import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { isAlive } from "../live/host.ts";
import { failureOf } from "../live/rig.ts";
import { cgroupOfVm, processesOfVm } from "../live/vm-host.ts";
import { bootIdPath, expectRightClock, folderOf, sh, slow } from "./tools.ts";

/** Returns a check that memory, the disk and a running process are as they were left. */
export async function leaveTraces(box) {
  const look = `md5sum /dev/shm/kept /kept; cat ${bootIdPath}`;
  const write = "head -c 999999 /dev/urandom | tee /dev/shm/kept > /kept; sync";
  const seen = await sh(box, `${write}; ${look}`);
  const command = await box.start("word=remembered; read rest; echo $word $rest", {
    openStdin: true,
  });
  return async () => {
    await command.write("still\n");
    expect((await command.wait()).stdout).toBe("remembered still\n");
    expect(await sh(box, look)).toBe(seen);
  };
}

async function until(isSo) {
  for (const deadlineMs = Date.now() + 60_000; !isSo(); await sleep(1)) {
    expect(Date.now()).toBeLessThan(deadlineMs);
  }
}

export function pauseTests(rig) {
  const has = (box, name) => existsSync(folderOf(rig, "vms", box.id, name));

  it("end the process, and keep all else, with the clock right and timeouts standing still", async () => {
    const box = await rig.create();
    const expectTraces = await leaveTraces(box);
    const uptimeMs = async () => 1000 * parseFloat(await sh(box, "cat /proc/uptime"));
    const timed = await box.start(["cat"], { openStdin: true, timeoutMs: 8000 });
    const [{ keeper, vmm }, beforeMs] = [processesOfVm(box.id), await uptimeMs()];
    await box.pause();
    expect([isAlive(keeper), isAlive(vmm), cgroupOfVm(box.id)]).toEqual([false, false, undefined]);
    await sleep(8000);
    await box.resume();
    await timed.closeStdin();
    expect(await timed.wait()).toMatchObject({ outcome: "exited", exitCode: 0 });
    expect((await uptimeMs()) - beforeMs).toBeLessThan(8000);
    await expectRightClock(box);
    await expectTraces();
    expect([has(box, "snapshot"), has(box, "draft")]).toEqual([false, false]);
    const open = execFileSync("ls", ["-l", `/proc/${processesOfVm(box.id).vmm}/fd`]);
    expect(String(open)).not.toContain("/state (deleted)");
  });

  const moments = {
    "while it saves": ["pause", (box) => has(box, "draft/state")],
    "once it has saved": ["pause", (box) => has(box, "snapshot")],
    "while it loads": ["resume", (box) => cgroupOfVm(box.id) !== undefined],
    "once it has loaded": ["resume", (box) => !has(box, "snapshot")],
  };
  for (const [at, [moment, [action, hasCome]]] of Object.entries(moments).entries()) {
    (at === 0 ? it : slow)(`leave a VM whole if the daemon dies ${moment}`, async () => {
      const box = await rig.create();
      const expectTraces = await leaveTraces(box);
      if (action === "resume") await box.pause();
      const request = box[action]().catch(() => {});
      await until(() => hasCome(box));
      await rig.daemon.kill();
      await rig.daemon.start();
      await request;
      const { state } = await box.inspect();
      expect([state, cgroupOfVm(box.id) === undefined, has(box, "draft")]).toEqual(
        has(box, "snapshot") ? ["paused", true, false] : ["running", false, false],
      );
      await expectTraces();
      await expectRightClock(box);
    });
  }

  it("outlast a resume whose VMM cannot start, and then resume whole", async () => {
    const box = await rig.create();
    const expectTraces = await leaveTraces(box);
    const limit = join(cgroupOfVm(box.id, "pids"), "../pids.max");
    await box.pause();
    const digest = () =>
      String(execFileSync("cksum", [folderOf(rig, "vms", box.id, "snapshot/state")]));
    const [before, saved] = [readFileSync(limit), digest()];
    onTestFinished(() => writeFileSync(limit, before));
    writeFileSync(limit, "1");
    // The client would try again by itself.
    const refusal = await fetch(`${rig.daemon.url}/v1/sandboxes/${box.id}/resume`, {
      method: "POST",
      headers: { authorization: `Bearer ${rig.daemon.env.DSEC_API_KEY}` },
    });
    expect([refusal.status, await refusal.text()]).toEqual([
      503,
      expect.stringMatching(/stays paused.*cannot clone/),
    ]);
    expect(await box.inspect()).toMatchObject({ state: "paused", pausedBy: "request" });
    expect([cgroupOfVm(box.id), digest()]).toEqual([undefined, saved]);
    writeFileSync(limit, before);
    await expectTraces();
  });

  it("roll back when the snapshot cannot be written, and last across a restart", async () => {
    const box = await rig.create();
    const expectTraces = await leaveTraces(box);
    const { vmm } = processesOfVm(box.id);
    rig.daemon.limitFileSize(16 * 2 ** 20);
    expect((await failureOf(box.pause())).message).toMatch(/runs on.*EFBIG/);
    expect(await sh(box, "echo alive")).toBe("alive\n");
    expect([processesOfVm(box.id).vmm, has(box, "draft")]).toEqual([vmm, false]);

    rig.daemon.limitFileSize("unlimited");
    await box.pause();
    await rig.daemon.kill();
    // A paused VM needs no template. This is the last test, as the next start would have to boot.
    rmSync(folderOf(rig, "templates"), { recursive: true });
    await rig.daemon.start();
    expect((await box.inspect()).state).toBe("paused");
    await expectTraces();
  });
}
