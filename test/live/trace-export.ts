/** `dsec trace export`, on a node with room for three whose samples are 250 ms apart. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { openTrace } from "../../src/sim/trace/open.ts";
import { bin, simJson } from "../cli/bin.ts";
import { tempFolder } from "../sim/run.ts";
import { collect } from "./rig.ts";

// Until it has had so many ticks of 10 ms, however busy the host is.
const burn = (ticks) =>
  `until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ < /proc/$$/stat; [ $((u + s)) -ge ${ticks} ]; do :; done`;

function cpuSecondsOf({ use, durationSeconds }) {
  const endOf = (at) => use[at + 1]?.atSeconds ?? durationSeconds;
  return use.reduce((sum, it, at) => sum + (it.cpuMilli / 1000) * (endOf(at) - it.atSeconds), 0);
}

export function traceExportCases(rig) {
  const run = (...args) =>
    new Promise((resolve) => {
      execFile(bin, ["trace", "export", ...args], { env: rig.daemon.env }, (error, out, err) =>
        resolve({ code: error?.code ?? 0, out, err }),
      );
    });
  const exported = async (...args) => {
    const file = join(tempFolder(), "trace.csv.gz");
    const { code, err } = await run("--out", file, ...args);
    expect(code, err).toBe(0);
    const trace = await openTrace(file);
    const rows = (await collect(trace.batches())).flat();
    await trace.close();
    return { file, rows, err };
  };
  const untilSampled = (box, leastMiB = 0) =>
    expect
      .poll(async () => (await box.inspect()).usage?.memoryMiB, { timeout: 10_000 })
      .toBeGreaterThanOrEqual(leastMiB);

  it("exports what a sandbox used, over a pause and a restart, for the simulator", async () => {
    const asked = { job: "used", cpu: 1.5, memoryMiB: 200, diskMiB: 50, priority: 3 };
    const box = await rig.create(asked);
    await box.run(`${burn(40)}; head -c ${60 * 2 ** 20} /dev/zero > /dev/shm/held`);
    await untilSampled(box, 60);
    await sleep(1200);
    await box.run("rm /dev/shm/held");
    await box.pause();
    await sleep(1000);
    await box.resume();
    // No daemon sees a part of this.
    const burning = await box.start(burn(40));
    await rig.daemon.kill();
    await rig.daemon.start();
    await burning.wait();
    await box.remove();

    const { file, rows } = await exported("--job", "used");
    expect(rows).toMatchObject([
      {
        ...{ arrivalSeconds: 0, cpuMilli: 1500, memoryMiB: 200, diskMiB: 50, priority: 3 },
        ...{ job: "used", image: "busybox", backend: "container", qos: "latency-sensitive" },
      },
    ]);
    const [{ use, durationSeconds }] = rows;
    const { createdAtMs, endedAtMs, ...info } = await box.inspect();
    expect(info).not.toHaveProperty("past");
    expect(durationSeconds).toBeLessThanOrEqual((endedAtMs - createdAtMs) / 1000 - 1);
    expect(cpuSecondsOf(rows[0])).toBeGreaterThan(0.78);
    expect(cpuSecondsOf(rows[0])).toBeLessThan(1.4);
    expect(use.some((it) => it.idle && it.memoryMiB >= 60 && it.memoryMiB < 70)).toBe(true);
    expect(use.filter((it) => it.idle && it.cpuMilli > 100)).toEqual([]);
    expect(use.at(-1).memoryMiB).toBeLessThan(30);
    const result = await simJson(".", "--trace", file, "--set", "costs=ideal");
    expect(result.sandboxes.completed).toBe(1);
    expect(result.lifetimeSeconds.mean).toBeCloseTo(durationSeconds, 1);
  });

  it("exports a group as of its request, though it queued, and says what is left out", async () => {
    const labels = { traced: "yes" };
    const startMs = Date.now();
    const blocker = await rig.create({ labels });
    const queued = rig.dsec.createMany(2, { image: "busybox", labels });
    await expect.poll(() => rig.dsec.waiting()).toHaveLength(1);
    const queuedBySeconds = (Date.now() - startMs) / 1000;
    await sleep(500);
    await blocker.remove();
    await Promise.all((await queued).map((it) => it.remove()));
    await rig.create({ labels });

    const { rows, err } = await exported("--label", "traced=yes", "--since", "1h");
    const [first, one, other] = rows;
    expect([rows.length, first.group, one.group]).toEqual([3, undefined, expect.any(String)]);
    expect(other).toMatchObject({ group: one.group, arrivalSeconds: one.arrivalSeconds });
    expect(one.arrivalSeconds).toBeLessThan(queuedBySeconds + 0.01);
    expect(err).toContain("note: 1 still running");
    const none = await run("--label", "traced", "--since", "1ms");
    expect(none).toMatchObject({ code: 2, out: "", err: expect.stringContaining("no record") });
  });

  it("exports a function call without the CPU time of those before it in its container", async () => {
    const call = { image: "busybox", job: "calls" };
    await rig.dsec.call({ ...call, command: burn(40) });
    await rig.dsec.call({ ...call, command: "sleep 0.8" });
    const { rows } = await exported("--job", "calls");
    expect(rows.map(({ backend }) => backend)).toEqual(["fncall", "fncall"]);
    expect(cpuSecondsOf(rows[1])).toBeLessThan(0.2);
    expect(rows[1].use.some(({ idle }) => idle)).toBe(false);
  });
}
