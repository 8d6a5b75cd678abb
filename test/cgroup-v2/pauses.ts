/** Pauses on a machine with swap, and the classes of CPU service. */
import { afterAll, beforeAll, expect, it } from "vitest";
import { ownKernel } from "./guest.ts";

export function pauseTests(guest) {
  beforeAll(() =>
    guest.run(async ({ kept, create, useSwap, read }) => {
      useSwap("lzo-rle");
      const { box, cgroup } = await create({ backend: "container" });
      // A program's code: neither zeros nor noise. dd holds its one block until the pipe is read.
      await box.run(`cd /dev/shm; cat $(yes /bin/busybox | head -6) > file
        mkfifo /go /sum; (cat file file | dd bs=20M count=1 iflag=fullblock |
          (cat /go; md5sum > /sum)) >/dev/null 2>&1 &`);
      const mib = (file) => read(`${cgroup}/memory.${file}`) / 2 ** 20;
      const state = () => ({
        ramMiB: mib("current"),
        swapMiB: mib("swap.current"),
        maxMiB: mib("max"),
        swapMaxMiB: mib("swap.max"),
      });
      kept.paused = { box, state };
    }),
  );
  afterAll(() =>
    guest.run(async ({ kept, useSwap }) => {
      await kept.paused.box.remove();
      useSwap("disk");
    }),
  );

  it("moves memory to zram, and counts what that takes", async () => {
    const { before, after, pause, zramMiB } = await guest.run(async ({ kept, until, read }) => {
      const { box, state } = kept.paused;
      const before = await until(state, (it) => it.ramMiB > 31);
      const { pause } = await box.pause();
      const zramMiB = read("/sys/block/zram0/mm_stat").split(/\s+/)[2] / 2 ** 20;
      return { before, after: state(), pause, zramMiB };
    });
    expect(after.ramMiB).toBeLessThan(before.ramMiB / 5);
    expect(after.swapMiB).toBeGreaterThan(28);
    expect(zramMiB).toBeGreaterThan(10);
    expect(Math.abs(pause.residentMiB - after.ramMiB - zramMiB)).toBeLessThan(1.5);
    expect(pause.freedMiB).toBeGreaterThan(3);
    expect(pause.reason).toMatch(/^swap is in RAM, where its \d+ MiB compress only to/);
  });

  it("forbids swap again, and lets all come back intact", async () => {
    const seen = await guest.run(async ({ kept }) => {
      const { box, state } = kept.paused;
      await box.resume();
      const resumed = state();
      const { stdout, outcome } = await box.run(`: > /go; cat /sum
        cat $(yes /bin/busybox | head -12) | dd bs=1M count=20 iflag=fullblock | md5sum`);
      return { resumed, outcome, sums: stdout.trim().split("\n") };
    });
    expect(seen.resumed).toMatchObject({ maxMiB: 48, swapMaxMiB: 0 });
    expect(seen.outcome).toBe("exited");
    expect(seen.sums).toEqual([expect.stringMatching(/^\w{32}/), seen.sums[0]]);
  });

  it("holds the limit on memory and swap together", async () => {
    const seen = await guest.run(async ({ kept, until }) => {
      const { box, state } = kept.paused;
      await box.pause();
      // The file is in swap, so 40 MiB more fit in RAM, but not in the limit.
      const hold = "mkfifo /full; exec dd if=/dev/zero bs=40M count=1 1<>/full";
      const { outcome, platformFault } = await box.run(hold, { timeoutMs: 30_000 });
      const after = await until(state, (it) => it.maxMiB === 48);
      const check = `[ "$(cat $(yes /bin/busybox | head -6) | md5sum)" = "$(md5sum < /dev/shm/file)" ]`;
      return { outcome, platformFault, after, exitCode: (await box.run(check)).exitCode };
    });
    expect(seen).toMatchObject({ outcome: "oom", platformFault: false, exitCode: 0 });
    expect(seen.after.maxMiB).toBe(48);
  });

  it("fetches from swap on a disk ahead of any use", async () => {
    const { paused, resumed } = await guest.run(async ({ kept, until, useSwap }) => {
      const { box, state } = kept.paused;
      // Not zeros, as on Linux 6.12 a prefetch brings none of those back.
      await box.run(`rm /dev/shm/file; (cat $(yes /bin/busybox | head -12) |
        dd bs=16M count=1 iflag=fullblock 1<>/full) >/dev/null 2>&1 &`);
      useSwap("disk");
      await until(state, (it) => it.ramMiB > 16);
      await box.pause();
      const paused = state();
      await box.resume();
      return { paused, resumed: await until(state, (it) => it.ramMiB > 16) };
    });
    expect(paused.ramMiB).toBeLessThan(4);
    expect(resumed.ramMiB).toBeGreaterThan(16);
  });
}

export function qosTests(guest) {
  it("gives a best-effort container idle priority, also after a pause", async () => {
    const seen = await guest.run(async ({ create, read }) => {
      const { box, cgroup } = await create({ backend: "container", qos: "best-effort" });
      const before = read(`${cgroup}/cpu.idle`);
      await box.pause();
      await box.resume();
      const after = read(`${cgroup}/cpu.idle`);
      await box.pause();
      return [before, after, (await box.remove()).outcome];
    });
    expect(seen).toEqual(["1", "1", "stopped"]);
  });

  it("keeps best-effort work off a latency-sensitive sandbox's core", async ({ skip }) => {
    if (!ownKernel) skip("needs DSEC_CGROUP_KERNEL: a kernel with CONFIG_SCHED_CORE");
    const { besideIdle, besideEqual } = await guest.run(async ({ create, read, sleep, shell }) => {
      const spinner = async (options, cpu) => {
        const { box, cgroup } = await create({ cpu: 2, ...options });
        await box.start("while :; do :; done");
        shell(`for pid in $(cat ${cgroup}/cgroup.procs); do taskset -p ${1 << cpu} $pid; done`);
        return { box, usedUs: () => Number(/\d+/.exec(read(`${cgroup}/cpu.stat`))[0]) };
      };
      const first = await spinner({ backend: "container" }, 0);
      // Each has a thread of the one core to itself, so only core scheduling can hold it back.
      const shareOf = async (options) => {
        const second = await spinner(options, 1);
        const before = [first.usedUs(), second.usedUs()];
        await sleep(3000);
        const share = (second.usedUs() - before[1]) / (first.usedUs() - before[0]);
        await second.box.remove();
        return share;
      };
      const besideIdle = await shareOf({ backend: "container", qos: "best-effort" });
      const besideEqual = await shareOf({ backend: "fncall" });
      await first.box.remove();
      return { besideIdle, besideEqual };
    });
    expect(besideIdle).toBeLessThan(0.5);
    expect(besideEqual).toBeGreaterThan(0.7);
  });
}
