/** Real allocators on a bounded node. No regular sample comes, so only the memory watch can act. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { hierarchyOf } from "../../src/runtime/backends/cgroups/hierarchy.ts";
import { Dsec } from "../../src/sdk/index.ts";
import { describeLive } from "./machine.ts";
import { drivers, failureOf, useRig } from "./rig.ts";

const settings = [
  "policy.protocol.samplePeriod=1h",
  "policy.overcommit={name: static, ratio: 100}",
  "policy.pressure.minIdle=0s",
  "policy.queueTimeout=1s",
  "defaults.memory=64MiB",
];
const patience = { timeout: 100_000 };
vi.setConfig({ testTimeout: 180_000 });
const hasSwap = () => !/^SwapTotal:\s*0 /m.test(readFileSync("/proc/meminfo", "utf8"));

function recordingOf({ daemon }) {
  const folder = join(daemon.folder, "recordings/node");
  const text = readdirSync(folder).map((it) => readFileSync(join(folder, it), "utf8"));
  const lines = text.join("").split("\n").slice(0, -1);
  return lines.map((it) => JSON.parse(it)).filter((it) => it.event !== undefined);
}

const samplesOf = (rig) =>
  recordingOf(rig).flatMap(({ event }) => (event._tag === "Sample" ? [event] : []));

const ordersOf = (rig) =>
  recordingOf(rig)
    .flatMap((it) => it.commands ?? [])
    // Whether there is page cache to reclaim depends on what the machine has read before.
    .filter((it) => it._tag === "Operate" && it.operation !== "reclaim")
    .map(({ operation, outcome }) => outcome ?? operation);

/** The kernel's own account of whether the sandboxes together ever met their limit. */
function hasMetLimit({ box }) {
  const { mountPoint, version } = hierarchyOf("memory");
  const folder = readdirSync(mountPoint)
    .filter((it) => it.startsWith("dsec-"))
    .map((it) => join(mountPoint, it, "sandboxes"))
    .find((it) => existsSync(join(it, box.id)));
  const read = (name) => readFileSync(join(folder, name), "utf8");
  if (version === 2) return !/^oom 0$/m.test(read("memory.events.local"));
  // A kill is counted in the victim's cgroup, which is gone. The peak stays.
  return read("memory.limit_in_bytes") - read("memory.max_usage_in_bytes") < 4 * 2 ** 20;
}

describeLive("a burst on an overcommitted node", ["crun"], () => {
  const rig = useRig(drivers.crun, "node.memory=2GiB", "node.headroom=1GiB", ...settings);
  const hold = (box, sizeMiB) => box.run(`dd if=/dev/zero of=/dev/shm/held bs=1M count=${sizeMiB}`);
  // With all that is held, it passes the kernel's limit of 2,880 MiB, but not its sandbox's.
  const burst = "dd if=/dev/zero bs=1150M count=1";
  let others;

  async function fillTo93Percent() {
    const victim = await rig.create({ memoryMiB: 2040, priority: -1 });
    await hold(victim, 820);
    await expect.poll(() => samplesOf(rig).at(-1).memoryMiB, patience).toBeGreaterThan(0.92 * 2048);
    return victim;
  }

  it("is refused, then evicted, before the kernel kills, and the others finish", async (test) => {
    test.skip(hasSwap(), "with swap, the idle containers would be paused first");
    others = await rig.dsec.createMany(2, { image: "busybox", memoryMiB: 1200 });
    for (const box of others) await hold(box, 550);
    const victim = await fillTo93Percent();

    const impatient = new Dsec({ url: rig.daemon.url, apiKey: rig.daemon.apiKey, retryMs: 0 });
    expect(await failureOf(impatient.create({ image: "busybox" }))).toMatchObject({ code: "busy" });
    impatient.close();
    expect(ordersOf(rig)).toEqual([]);

    const waiting = await Promise.all(
      others.map((it) => it.start("cat; stat -c %s /dev/shm/held", { openStdin: true })),
    );
    expect(await victim.run(`${burst} | sleep 999`)).toMatchObject({
      outcome: "evicted",
      platformFault: true,
    });
    expect((await victim.inspect()).reason).toBe("its node ran short of memory");
    for (const command of waiting) {
      await command.closeStdin();
      expect(await command.wait()).toMatchObject({ exitCode: 0, stdout: `${550 * 2 ** 20}\n` });
    }
    await rig.create();
    await expect.poll(() => ordersOf(rig), patience).toEqual(["evicted"]);
    expect(hasMetLimit(rig)).toBe(false);
  });

  it("meets the kernel's limit while the daemon is dead, and does not hang", async (test) => {
    test.skip(others === undefined, "needs the test before");
    const victim = await fillTo93Percent();
    const command = await victim.start(`sleep 2; exec ${burst} of=/dev/null`);
    await rig.daemon.kill();
    await expect.poll(() => hasMetLimit(rig), patience).toBe(true);
    await rig.daemon.start("policy.pressure.name=none");
    expect(await command.wait()).toMatchObject({ outcome: "evicted", platformFault: true });
  });
});

describeLive("page cache on an overcommitted node", ["crun"], () => {
  const often = "policy.protocol.samplePeriod=250ms";
  const rig = useRig(drivers.crun, "node.memory=200MiB", ...settings, often);

  it("evicts nobody, though it fills the node", async () => {
    const boxes = [await rig.create({ memoryMiB: 190 }), await rig.create({ memoryMiB: 190 })];
    const read = "cat /file > /dev/null";
    for (const box of boxes) {
      await box.run(`dd if=/dev/zero of=/file bs=1M count=120; ${read}; ${read}; ${read}`);
    }
    await expect.poll(() => samplesOf(rig).at(-1).memoryMiB, patience).toBeGreaterThan(200);
    for (const box of boxes) expect((await box.run(read)).outcome).toBe("exited");
    expect(ordersOf(rig)).not.toContain("evicted");
  });
});
