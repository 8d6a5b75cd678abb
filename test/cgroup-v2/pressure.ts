/** The ladder with swap, and with `memory.high`. Each test starts the daemon again. */
import { expect, it } from "vitest";

export function pressureTests(guest) {
  it("pauses an idle container into swap, and evicts nobody", async (test) => {
    test.skip(!process.env.DSEC_SLOW, "set DSEC_SLOW=1");
    const seen = await guest.run(async ({ daemon, create, read, until }) => {
      await daemon.kill("SIGTERM");
      await daemon.start(
        "policy.pressure={name: ladder, reclaimAt: 0.2, refuseAt: 0.2, pauseAt: 0.25, evictAt: 0.4}",
        "policy.overcommit={name: static, ratio: 100}",
      );
      const [idle, busy] = [await create({ memoryMiB: 500 }), await create({ memoryMiB: 500 })];
      const hold = "yes | dd of=/dev/shm/held bs=1M count=80 iflag=fullblock 2>/dev/null";
      const sum = "md5sum < /dev/shm/held";
      const before = (await idle.box.run(`${hold}; ${sum}`)).stdout;
      const work = await busy.box.start(`${hold}; cat; ${sum}`, { openStdin: true });
      const { state, pause } = await until(
        () => idle.box.inspect(),
        (it) => it.state === "paused",
      );
      const swapMiB = read(`${idle.cgroup}/memory.swap.current`) / 2 ** 20;
      await work.closeStdin();
      const busySum = (await work.wait()).stdout;
      await busy.box.remove();
      const after = (await idle.box.run(sum)).stdout;
      await idle.box.remove();
      return { state, pause, swapMiB, before, busySum, after };
    });
    expect(seen).toMatchObject({ state: "paused", busySum: seen.before, after: seen.before });
    expect(seen.before).toMatch(/^\w{32}/);
    expect(seen.swapMiB).toBeGreaterThan(75);
    expect(seen.pause.residentMiB).toBeLessThan(8);
  });

  it("slows a burst near the node's limit, until the ladder evicts or, with no daemon, the kernel", async (test) => {
    test.skip(!process.env.DSEC_SLOW, "set DSEC_SLOW=1");
    const seen = await guest.run(async ({ daemon, create, read, shell, until }) => {
      await daemon.kill("SIGTERM");
      await daemon.start(
        ...["node.headroom=64MiB", "policy.pressure.name=ladder", "policy.pressure.minIdle=1h"],
        ...["policy.overcommit={name: static, ratio: 100}", "policy.protocol.samplePeriod=1h"],
      );
      const holder = await create({ memoryMiB: 500, priority: 1 });
      const common = `${holder.cgroup}/..`;
      const count = (name) =>
        Number(shell(`awk '$1 == "${name}" { print $2 }' ${common}/memory.events.local`));
      await holder.box.run("dd if=/dev/zero of=/dev/shm/held bs=1M count=200");
      const burst = "exec dd if=/dev/zero of=/dev/null bs=400M count=1";
      const before = { high: count("high"), oom: count("oom") };

      // The daemon stands still until the brake has taken hold, so nothing else can have won.
      const first = await create({ memoryMiB: 500 });
      const slowed = await first.box.start(`sleep 2; ${burst}`);
      daemon.process.kill("SIGSTOP");
      while (count("high") === before.high) await new Promise((it) => setTimeout(it, 20));
      daemon.process.kill("SIGCONT");
      const { outcome } = await slowed.wait();
      const { reason } = await first.box.inspect();
      const ladder = { outcome, reason, ooms: count("oom") - before.oom };

      await first.box.remove();
      const second = await create({ memoryMiB: 500 });
      const killed = await second.box.start(`sleep 2; ${burst}`);
      daemon.process.kill("SIGSTOP");
      const hasKilled = await until(() => count("oom") > before.oom);
      daemon.process.kill("SIGCONT");
      const kernel = { hasKilled, outcome: (await killed.wait()).outcome };
      const limitsMiB = ["high", "max"].map((it) => read(`${common}/memory.${it}`) / 2 ** 20);
      await Promise.all([holder, second].map((it) => it.box.remove()));
      return { limitsMiB, ladder, kernel };
    });
    expect(seen).toEqual({
      limitsMiB: [524, 540],
      ladder: { outcome: "evicted", reason: "its node ran short of memory", ooms: 0 },
      kernel: { hasKilled: true, outcome: "evicted" },
    });
  });
}
