import { readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { cgroupOfVm, processesOfVm } from "../live/vm-host.ts";
import { folderOf, isCgroupV1, runInGuest, sh, slow } from "./tools.ts";

async function expectEnd(box, result, outcome, reason) {
  expect(result).toMatchObject({ outcome, platformFault: outcome !== "crashed" });
  await expect.poll(async () => (await box.inspect()).state, { timeout: 30_000 }).toBe("ended");
  expect(await box.inspect()).toMatchObject({ outcome, reason: expect.stringMatching(reason) });
  expect(cgroupOfVm(box.id)).toBeUndefined();
}

export function endingTests(rig) {
  it("blame a panic on the task, with the last words of a console that is bounded", async () => {
    const box = await rig.create({ privileged: true });
    await runInGuest(box, "seq 15000 > /dev/console");
    const console = folderOf(rig, "vms", box.id, "console");
    await expect.poll(() => readFileSync(console, "utf8"), { timeout: 30_000 }).toContain("15000");
    expect(statSync(console).size).toBeLessThanOrEqual(64 * 1024);
    const result = await runInGuest(box, "echo c > /proc/sysrq-trigger");
    await expectEnd(box, result, "crashed", /Kernel panic.*sysrq/);
  });

  it("blame a power-off on the task", async () => {
    const box = await rig.create({ privileged: true });
    await expectEnd(box, await runInGuest(box, "poweroff -f"), "crashed", /powered the guest off/);
  });

  async function hang(isPaused) {
    const box = await rig.create({ privileged: true, cpu: 0.1 });
    const result = runInGuest(box, "echo 0 > /proc/sys/kernel/panic; echo c > /proc/sysrq-trigger");
    if (isPaused) {
      const console = folderOf(rig, "vms", box.id, "console");
      await expect
        .poll(() => readFileSync(console, "utf8"), { timeout: 60_000 })
        .toContain("panic");
      await box.pause();
      await box.resume();
    }
    await expectEnd(box, await result, "crashed", /stopped answering/);
  }
  slow("end a guest that hangs", () => hang(false), 300_000);
  slow("blame a hang on the task even across a pause", () => hang(true), 300_000);

  it("blame a resume that fails on the task only if it has spoiled a device", async () => {
    const box = await rig.create({ privileged: true });
    await runInGuest(box, "dd if=/dev/mem of=/bios bs=4096 skip=224 count=32");
    const bios = Buffer.from(await box.files.read("/bios"));
    const ports = "$(realpath /sys/bus/virtio/drivers/virtio_balloon/virtio*)/../resource0";
    const write = `dd of=${ports} conv=notrunc count=1`;
    const readSize = `dd if=${ports} of=/size bs=2 skip=6 count=1`;
    await runInGuest(box, `${write} if=/dev/zero bs=2 seek=7 && ${readSize}`);
    const entries = Buffer.from(await box.files.read("/size")).readUInt16LE();
    const [offeredAt, usedAt] = [16 * entries, 4096 * Math.ceil((18 * entries + 6) / 4096)];
    // As the start of a ring, this page has had no buffer offered, and yet some used.
    const page = Array.from({ length: 32 - usedAt / 4096 }, (_, at) => at).find(
      (at) =>
        bios.readUInt16LE(4096 * at + offeredAt + 2) === 0 &&
        bios.readInt16LE(4096 * at + usedAt + 2) > 0,
    );
    expect(page).toBeDefined();
    await box.files.write("/page", Buffer.from([224 + page, 0, 0, 0]));
    const moveRing = `${write} if=/page bs=4 seek=2`;
    expect(await runInGuest(box, moveRing)).toMatchObject({ exitCode: 0 });
    await box.pause();
    await expectEnd(box, await box.run("true").catch((it) => it), "crashed", /virtio-balloon/);

    const sound = await rig.create({ privileged: true });
    await sound.pause();
    truncateSync(folderOf(rig, "vms", sound.id, "snapshot", "state"), 2 ** 20);
    await expectEnd(sound, await sound.run("true").catch((it) => it), "failed", /be resumed/);
  });

  it("call a VMM that is told to quit lost, though it exits cleanly", async () => {
    const box = await rig.create();
    const command = await box.start("sleep 999");
    process.kill(processesOfVm(box.id).vmm, "SIGTERM");
    await expectEnd(box, await command.wait(), "lost", /killed from outside/);
  });

  slow("call a VMM that is stopped from outside lost", async () => {
    const box = await rig.create();
    const command = await box.start("sleep 999");
    process.kill(processesOfVm(box.id).vmm, "SIGSTOP");
    await expectEnd(box, await command.wait(), "lost", /stopped from outside/);
  });

  it("leave the VMM alive when a guest uses all of its RAM", async () => {
    const box = await rig.create({ privileged: true });
    const eat =
      "echo max > /sys/fs/cgroup/memory.max; exec dd if=/dev/zero of=/dev/null bs=$size count=1";
    const size = "size=$(awk '/MemTotal/ { print $2 }' /proc/meminfo)k";
    expect(await runInGuest(box, `${size}; ${eat}`)).toMatchObject({
      outcome: "oom",
      platformFault: false,
    });
    expect(await sh(box, "echo alive")).toBe("alive\n");
  });

  slow(
    "call a VMM evicted that the node kills or stalls for memory",
    async () => {
      const box = await rig.create();
      // So that this one is the largest.
      await sh(box, "head -c 150000000 /dev/zero > /dev/shm/held");
      const all = join(cgroupOfVm(box.id), "..");
      const limit = join(all, isCgroupV1() ? "memory.limit_in_bytes" : "memory.max");
      const before = readFileSync(limit);
      onTestFinished(() => writeFileSync(limit, before));
      const stat = readFileSync(join(all, "memory.stat"), "utf8");
      writeFileSync(
        limit,
        String(Number(/^(?:total_rss|anon) (\d+)/m.exec(stat)[1]) + 96 * 2 ** 20),
      );
      const result = await box.run("dd if=/dev/zero of=/dev/null bs=300M count=1");
      await expectEnd(box, result, "evicted", /node ran out of memory/);
    },
    300_000,
  );
}
