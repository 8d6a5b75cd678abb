import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { slowIf } from "../../tiers.ts";
import { attachedTo, isAlive, plant } from "../host.ts";
import { failureOf, readUntil } from "../rig.ts";

const idsOf = (sandboxes) => sandboxes.map((it) => it.id).sort();
const untilEnded = (box) =>
  expect.poll(async () => (await box.inspect()).state, { timeout: 60_000 }).toBe("ended");

export function lifecycleTests(rig, driver) {
  it("leaves no process, mount or cgroup after a removal, which may be repeated", async () => {
    const before = attachedTo(rig.daemon.folder);
    const box = await rig.create();
    const { pid, agent, cgroups } = await plant(box);
    expect(cgroups()).not.toEqual([]);
    const ends = await Promise.all([box.remove(), box.remove()]);
    expect([isAlive(pid), isAlive(agent)]).toEqual([false, false]);
    // A pooled container outlives its call.
    if (rig.backend !== "fncall") expect(cgroups()).toEqual([]);
    // A loop device clears at its last close, which may be another program's.
    await expect.poll(() => attachedTo(rig.daemon.folder), { timeout: 3000 }).toEqual(before);
    for (const end of [...ends, await box.remove()]) {
      expect(end).toMatchObject({ state: "ended", outcome: "stopped", platformFault: false });
    }
    expect(await failureOf(box.run("true"))).toMatchObject({ code: "ended", outcome: "stopped" });
  });

  it("shows one sandbox nothing of another, nor of an earlier one", async () => {
    const look =
      "cat /mark /tmp/mark /dev/shm/mark /dev/mark /etc/mark; pidof sleep; netstat -tan | grep 7777";
    const first = await rig.create();
    await first.run(
      "for at in '' /tmp /dev/shm /dev /etc; do echo seen > $at/mark; done; httpd -p 7777; sleep 999 &",
    );
    expect((await first.run(look)).stdout).toMatch(/^(seen\n){5}\d+\n.*7777/);
    expect((await (await rig.create()).run(look)).stdout).toBe("");
    await first.remove();
    expect((await (await rig.create()).run(look)).stdout).toBe("");
  });

  it("ends a running command with its sandbox, and keeps its output and earlier results", async () => {
    const box = await rig.create();
    const earlier = await box.run("echo kept", { key: "earlier" });
    const command = await box.start("echo so far; sleep 999");
    await readUntil(command, /so far/);
    const [result] = await Promise.all([command.wait(), box.remove()]);
    expect(result).toMatchObject({ outcome: "stopped", exitCode: null, stdout: "so far\n" });
    expect((await box.run("echo kept", { key: "earlier" })).toJSON()).toEqual(earlier.toJSON());
  });

  it("reports a sandbox that is killed from outside as lost, to those who wait on it", async () => {
    const box = await rig.create();
    const { agent } = await plant(box);
    const command = await box.start("sleep 999");
    process.kill(agent, "SIGKILL");
    expect(await command.wait()).toMatchObject({ outcome: "lost", platformFault: true });
    expect(await failureOf(box.run("true"))).toMatchObject({
      code: "ended",
      outcome: "lost",
      platformFault: true,
    });
    await untilEnded(box);
  });

  it("expires at its TTL, and records that as the cause", async () => {
    const box = await rig.create({ ttlMs: 1500 });
    expect(await box.run("sleep 999")).toMatchObject({ outcome: "expired", platformFault: false });
    await untilEnded(box);
    expect((await box.inspect()).reason).toBe("it reached its TTL of 1.5 s");
  });

  // The idle timer is the edge's, and the TTL shows that this driver ends what has expired.
  const idleTest = slowIf(driver !== "crun");
  idleTest("expires when its client has gone quiet, but not while a command runs", async () => {
    const box = await rig.create({ idleTtlMs: 1500 });
    expect((await box.run("sleep 2.5")).outcome).toBe("exited");
    await sleep(300);
    expect((await box.run("true")).outcome).toBe("exited");
    await untilEnded(box);
    expect(await box.inspect()).toMatchObject({
      outcome: "expired",
      reason: expect.stringContaining("idle TTL"),
    });
  });

  it("creates many at once, and lists and removes them by label and by job", async () => {
    const { dsec, backend } = rig;
    const make = (count, labels, job) =>
      dsec.createMany(count, { image: "busybox", backend, labels, job });
    const [red, blue] = await Promise.all([
      make(4, { run: "a=1", team: "red" }),
      make(2, { run: "b" }, "sweep"),
    ]);
    expect(idsOf(await dsec.list({ labels: { run: "a=1", team: "red" } }))).toEqual(idsOf(red));
    expect(idsOf(await dsec.list({ labels: { run: true } }))).toEqual(idsOf([...red, ...blue]));
    expect((await dsec.removeMany({ labels: { team: "red" } })).sort()).toEqual(idsOf(red));
    expect((await blue[1].run("echo alive")).stdout).toBe("alive\n");
    expect((await dsec.removeMany({ job: "sweep" })).sort()).toEqual(idsOf(blue));
    expect(await dsec.list({ labels: { run: true } })).toEqual([]);
    expect(await dsec.list({ labels: { run: true }, ended: true })).toHaveLength(6);
  });

  it("measures the memory that it really uses", async () => {
    const box = await rig.create();
    const usage = async () => (await box.inspect()).usage;
    // A VM's kernel takes some of its own.
    if (rig.isVm) await expect.poll(usage, { timeout: 20_000 }).not.toBeNull();
    const idleMiB = rig.isVm ? (await usage()).memoryMiB : 0;
    await box.run("head -c 50000000 /dev/zero > /dev/shm/held");
    const usedMiB = async () => ((await usage())?.memoryMiB ?? 0) - idleMiB;
    await expect.poll(usedMiB, { timeout: 20_000 }).toBeGreaterThan(rig.isVm ? 35 : 45);
    expect(await usedMiB()).toBeLessThan(rig.isVm ? 90 : 65);
  });
}
