/** What depends on the cgroup version. The tests share one guest, and run in order. */
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { describeLive } from "../live/machine.ts";
import { isSlow } from "../tiers.ts";
import { Guest, guestNeeds } from "./guest.ts";
import { limitTests } from "./limits.ts";
import { pauseTests, qosTests } from "./pauses.ts";
import { pressureTests } from "./pressure.ts";

// Emulation is slow, and slower still beside the other suites.
vi.setConfig({ testTimeout: 300_000, hookTimeout: 600_000 });

const backends = ["container", "fncall"];

function evictionTest(guest) {
  it("ends a sandbox as evicted when the node's limit kills its agent", async () => {
    const [result, end] = await guest.run(async ({ create, cgroupOf, shell, until }) => {
      const { box, agent } = await create({ backend: "container" });
      const command = await box.start("sleep 999");
      // An agent is the kernel's last choice, so this one volunteers, and a stranger adds the load.
      const agents = cgroupOf(agent);
      shell(`echo 1000 > /proc/${agent}/oom_score_adj; echo 0 > ${agents}/memory.swap.max`);
      shell(`
        (echo 0 > ${agents}/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=600M count=1) || true
        echo max > ${agents}/memory.swap.max`);
      const result = await command.wait();
      return [
        result,
        await until(
          () => box.inspect(),
          (it) => it.state === "ended",
        ),
      ];
    });
    expect(result).toMatchObject({ outcome: "evicted", platformFault: true });
    expect(end).toMatchObject({ outcome: "evicted", reason: expect.stringContaining("memory") });
  });
}

/** The next daemon runs on `nextRuntime`, which spares the tests of that one a start. */
function adoptionTests(guest, nextRuntime) {
  describe("after kill -9 of the whole service", () => {
    beforeAll(() =>
      guest.run(
        async ({ daemon, create, kept, cgroupOf, shell }, backends, runtime) => {
          for (const backend of backends) {
            const { box, cgroup } = await create({ backend });
            await box.run("head -c 20000000 /dev/zero > /dev/shm/held");
            kept[backend] = { box, cgroup, cat: await box.start(["cat"], { openStdin: true }) };
            await kept[backend].cat.write("one ");
          }
          // As systemd stops a service: every process in its cgroup, but for this one.
          const members = shell(`cat ${cgroupOf("self")}/cgroup.procs`).split("\n");
          const others = members.filter((it) => ![process.pid, daemon.process.pid].includes(+it));
          await daemon.kill();
          shell(`kill -9 ${others.join(" ")} 2>/dev/null || true`);
          await daemon.start(`node.ociRuntime=${runtime}`);
        },
        backends,
        nextRuntime,
      ),
    );

    it.each(backends)("adopts, measures, limits and removes a %s", async (backend) => {
      const seen = await guest.run(async ({ kept, until, exists }, backend) => {
        const { box, cat, cgroup } = kept[backend];
        await cat.write("two");
        await cat.closeStdin();
        const usedMiB = async () => (await box.inspect()).usage?.memoryMiB;
        return {
          stdout: (await cat.wait()).stdout,
          usedMiB: await until(usedMiB, (it) => it > 18),
          hog: (await box.run("exec dd if=/dev/zero of=/dev/null bs=80M count=1")).outcome,
          end: (await box.remove()).outcome,
          hasCgroup: exists(cgroup),
        };
      }, backend);
      expect(seen).toMatchObject({
        stdout: "one two",
        hog: "oom",
        end: "stopped",
        hasCgroup: false,
      });
      expect(seen.usedMiB).toBeGreaterThan(18);
    });
  });
}

function loweringTest(guest) {
  it("keeps the node's old limit rather than kill for a lower one", async () => {
    const seen = await guest.run(async ({ openCgroupTree, removeTreeIfEmpty, ...tools }) => {
      const { read, shell, until } = tools;
      const warnings = [];
      const warn = (message) => warnings.push(message);
      const open = (memoryMiB) =>
        openCgroupTree({ edgeName: "lowered", limits: { memoryMiB, pids: 100 }, warn });
      const tree = open(64);
      const [top, held] = ["", "sandboxes/held"].map((it) => tree.folder("memory", it));
      shell(`mkdir ${held}; echo 0 > ${held}/memory.swap.max`);
      // Its buffer stays full while nothing reads the pipe.
      const hold = "dd if=/dev/zero bs=30M count=1 | sleep 999";
      shell(`(echo 0 > ${held}/cgroup.procs; ${hold}) >/dev/null 2>&1 &`);
      await until(() => read(`${held}/memory.current`) > 30 * 2 ** 20);
      const limitsMiB = [16, 48].map((it) => open(it) && read(`${top}/memory.max`) / 2 ** 20);
      const events = read(`${held}/memory.events`);
      shell(`echo 1 > ${held}/cgroup.kill; until rmdir ${held}; do sleep 0.1; done 2>/dev/null`);
      removeTreeIfEmpty(tree);
      return { limitsMiB, events, warnings };
    });
    expect(seen.events).toMatch(/^oom_kill 0$/m);
    expect(seen.limitsMiB).toEqual([64, 48]);
    expect(seen.warnings[0]).toContain("the old limit stays");
  });
}

function closingTests(guest) {
  describe("when it stops with no sandbox left", () => {
    let seen;
    beforeAll(async () => {
      seen = await guest.run(async ({ daemon, create, shell, loops, topCgroups }) => {
        // The machine's own are taken, but for loop7. So the driver adds loop8 and loop10.
        shell(
          "truncate -s 1M /tmp/own; for n in $(seq 0 6); do losetup /dev/loop$n /tmp/own; done",
        );
        // Opening a device file makes its device. This one appears while the daemon runs.
        shell("mknod /tmp/loop9 b 7 9; true < /tmp/loop9");
        for (let count = 0; count < 3; count++) await create({ backend: "container" });
        const whileRunning = loops();
        shell("for n in $(seq 0 6); do losetup -d /dev/loop$n; done");
        await daemon.stop();
        return { whileRunning, loops: loops(), cgroups: topCgroups(), log: daemon.log };
      });
    });

    it("leaves no cgroup", () => expect(seen.cgroups).toEqual([]));

    it("removes the loop devices that it added, and no other that it used", () => {
      const named = (...numbers) => numbers.map((it) => `loop${it}`).sort();
      const fromBoot = [0, 1, 2, 3, 4, 5, 6, 7];
      // The image's one layer has a device with a high number.
      const isHigh = (name) => /\d{5}/.test(name);
      expect(seen.whileRunning.filter(isHigh)).toHaveLength(1);
      const low = seen.whileRunning.filter((it) => !isHigh(it));
      expect(low.sort()).toEqual(named(...fromBoot, 8, 9, 10));
      expect(seen.loops.sort()).toEqual(named(...fromBoot, 9));
    });

    it("has failed to remove nothing", () => expect(seen.log).not.toMatch(/could not|bug/i));
  });
}

describeLive("dsec up on cgroup v2", guestNeeds, () => {
  const guest = new Guest();
  beforeAll(async () => {
    await guest.boot({ isFrugal: !isSlow });
    await guest.run(async ({ daemon }) => {
      await daemon.start("node.ociRuntime=crun");
      await daemon.client.images.import("busybox", "/image");
    });
  });
  afterAll(() => guest.stop());

  const runtimeTests = (nextRuntime) => {
    describe.each(backends)("a %s", (backend) => limitTests(guest, backend));
    evictionTest(guest);
    adoptionTests(guest, nextRuntime);
  };
  describe("with crun", () => runtimeTests(isSlow ? "runc" : "crun"));
  describe.runIf(isSlow)("with runc (DSEC_SLOW=1)", () => runtimeTests("crun"));
  describe("a pause", () => pauseTests(guest));
  describe("QoS", () => qosTests(guest));
  describe("under pressure", () => pressureTests(guest));
  loweringTest(guest);
  closingTests(guest);
});
