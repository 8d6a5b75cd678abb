import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { describeLive } from "./machine.ts";
import { collect, drivers, readUntil, useRig } from "./rig.ts";

const hasSwap = () => readFileSync("/proc/swaps", "utf8").trim().includes("\n");

/** A shell with a secret in its memory, and a connection to an echo server over the loopback. */
const talker = `nc -l -p 7000 -e cat & sleep 0.2
  secret=$(head -c 100000 /dev/urandom | base64)
  exec 3<>/dev/tcp/127.0.0.1/7000
  while read word; do
    echo $word >&3; read back <&3; echo "$back $$ $(echo "$secret" | md5sum)"
  done`;

async function pauseStepsOf(box) {
  const types = (await collect(box.trajectory())).map(({ type }) => type);
  return types.filter((it) => it === "paused" || it === "resumed");
}

for (const name of ["crun", "docker"]) {
  describeLive(`a paused container on ${name}`, drivers[name].programs, () => {
    const rig = useRig(drivers[name]);

    it("keeps its processes, memory and sockets, and its timeouts stand still", async () => {
      const box = await rig.create();
      const talk = await box.start(talker, { openStdin: true, timeoutMs: 60_000 });
      await talk.write("one\n");
      const first = await readUntil(talk, /\n/);
      const timed = await box.start("read line", { openStdin: true, timeoutMs: 2000 });
      expect((await box.pause()).state).toBe("paused");
      await sleep(2200);
      await timed.write("in time\n");
      expect(await timed.wait()).toMatchObject({ outcome: "exited", exitCode: 0 });
      await talk.write("two\n");
      await talk.closeStdin();
      expect(first).toMatch(/^one \d+ \w{32}/);
      expect((await talk.wait()).stdout).toBe(first + first.replace("one", "two"));
      expect((await box.inspect()).pause).toBeNull();
    });

    it("says what stays without swap, also after kill -9, and is removed as it is", async ({
      skip,
    }) => {
      if (hasSwap()) skip("this machine has swap");
      const box = await rig.create({ memoryMiB: 128 });
      await box.run(`head -c 20000000 /dev/urandom > /dev/shm/held
        cp /dev/shm/held /file; sync /file; for n in 1 2 3; do dd if=/file of=/dev/null bs=1M; done`);
      const cli = (...args) =>
        promisify(execFile)(process.execPath, ["dist/cli/main.js", ...args], {
          env: rig.daemon.env,
        });
      const { stdout, stderr } = await cli("pause", box.id);
      expect(stdout).toBe(`${box.id}\n`);
      expect(stderr).toMatch(/MiB kept: the node has no swap, so (19|2[0-5]) MiB/);
      const { pause } = await box.inspect();
      expect(pause.freedMiB).toBeGreaterThan(15);
      expect(pause.residentMiB).toBeGreaterThan(19);
      expect(pause.residentMiB).toBeLessThan(27);
      await rig.daemon.kill();
      await rig.daemon.start();
      await expect.poll(async () => (await box.inspect()).pause?.reason).toBe(pause.reason);
      expect((await box.inspect()).pause.freedMiB).toBeCloseTo(pause.freedMiB, -0.5);
      expect((await box.remove()).outcome).toBe("stopped");
    });

    it("records a pause and a resume that kill -9 kept from the journal, each once", async () => {
      const [pausing, resuming] = await Promise.all([rig.create(), rig.create({ job: "j" })]);
      await rig.dsec.job("j").pause();
      const crashBeforeJournaling = rig.daemon.rememberJournal();
      await Promise.all([pausing.pause(), resuming.resume()]);
      await crashBeforeJournaling();
      for (const restart of ["first", "second"]) {
        await rig.daemon.kill();
        await rig.daemon.start();
        expect((await pausing.inspect()).state, restart).toBe("paused");
        expect(await pauseStepsOf(pausing), restart).toEqual(["paused"]);
        expect((await resuming.inspect()).state, restart).toBe("running");
        expect(await pauseStepsOf(resuming), restart).toEqual(["paused", "resumed"]);
      }
    });

    it("is whole after kill -9 amid pauses and resumes", async () => {
      const boxes = await Promise.all([0, 1, 2].map(() => rig.create()));
      const cats = await Promise.all(boxes.map((it) => it.start(["cat"], { openStdin: true })));
      let isKilled = false;
      let steps = 0;
      const churns = boxes.map(async (box) => {
        for (let at = 0; !isKilled; at++, steps++) await (at % 2 ? box.resume() : box.pause());
      });
      await expect.poll(() => steps, { timeout: 30_000 }).toBeGreaterThan(6);
      isKilled = true;
      const ended = Promise.allSettled(churns);
      await rig.daemon.kill();
      await rig.daemon.start();
      await ended;
      for (const cat of cats) {
        await cat.write("whole");
        await cat.closeStdin();
        expect(await cat.wait()).toMatchObject({ outcome: "exited", stdout: "whole" });
      }
      for (const box of boxes) {
        expect((await pauseStepsOf(box)).join(" ")).toMatch(/^(paused resumed ?)*$/);
      }
    });
  });
}
