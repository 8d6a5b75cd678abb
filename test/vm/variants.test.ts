/** MicroVMs under other settings, and beside containers. */
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, truncateSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { kernelFolder } from "../../scripts/guest-kernel.js";
import { openSession } from "../../src/runtime/agent/open.ts";
import { openQemuDriver } from "../../src/runtime/backends/qemu/driver.ts";
import { prepareKernel } from "../../src/runtime/backends/vm/prepare.ts";
import { VmSettings } from "../../src/runtime/backends/vm/settings.ts";
import { openDevices } from "../../src/runtime/layers/devices/open.ts";
import { addressOf } from "../../src/runtime/layers/store/open.ts";
import { describeLive } from "../live/machine.ts";
import { drivers, failureOf, importBusybox, useRig } from "../live/rig.ts";
import { snapshotTests } from "../live/snapshots/cases.ts";
import { startFrom } from "../live/snapshots/tools.ts";
import { fullStackTest, givingBackTests } from "./memory.ts";
import { expectRightClock, folderOf, sh, slow, templatesOf } from "./tools.ts";

const { programs } = drivers.qemu;

function describeSlow(name, body) {
  if (process.env.DSEC_SLOW) describeLive(name, programs, body);
  else it.skip(`${name} (needs DSEC_SLOW=1)`, () => {});
}

describeLive("the machine microvm", [...programs, "crun"], () => {
  const set = ["vm.machine=microvm", "node.drivers=[oci,qemu]", "vm.maxTemplates=1"];
  const rig = useRig(drivers.qemu, ...set);
  fullStackTest(rig);

  it("starts from a container's snapshot, and gives one to a container", async () => {
    const container = await rig.create({ backend: "container" });
    await sh(container, "echo container > /steps; rm /bin/vi; rm -r /home; mkdir /home");
    const vm = await startFrom(rig, container);
    expect(vm.info.backend).toBe("microvm");
    await sh(vm, "echo microvm >> /steps; rm /bin/awk; sleep 999 &");
    const last = await rig.create({
      image: (await vm.snapshot("of-a-vm")).name,
      backend: "container",
    });
    const look = "cat /steps; ls /home; ls /bin | grep -x -e vi -e awk -e sed";
    for (const box of [vm, last]) expect(await sh(box, look)).toBe("container\nmicrovm\nsed\n");
  });

  slow("makes a template once, keeps few, and replaces one that is damaged", async () => {
    const [first] = templatesOf(rig);
    const small = { memoryMiB: 64, cpu: 2 };
    const [box] = await Promise.all([rig.create(small), rig.create(small)]);
    expect(await sh(box, "grep -c ^processor /proc/cpuinfo")).toBe("2\n");
    expect(templatesOf(rig)).toHaveLength(1);
    expect(templatesOf(rig)).not.toContain(first);
    expect(await sh(rig.box, "echo alive")).toBe("alive\n");

    truncateSync(folderOf(rig, "templates", templatesOf(rig)[0], "state"), 1000);
    const running = readdirSync(folderOf(rig, "vms")).length;
    expect(await failureOf(rig.create(small))).toMatchObject({
      outcome: "failed",
      platformFault: true,
    });
    expect(await sh(await rig.create(small), "echo again")).toBe("again\n");
    expect(readdirSync(folderOf(rig, "vms"))).toHaveLength(running + 1);
  });

  slow("reclaims on the driver's order, in a folder of any name", async () => {
    const top = mkdtempSync(join(tmpdir(), "dsec-driver-"));
    const folder = join(top, `a, b=c: é ${"long".repeat(30)}`);
    mkdirSync(folder);
    const common = { edgeName: randomBytes(4).toString("hex"), warn: expect.fail };
    const address = addressOf({}, rig.daemon.folder);
    const devices = await openDevices({
      ...common,
      folder: join(top, "devices"),
      address,
      cacheMiB: 64,
      patienceMs: 5000,
    });
    const driver = await openQemuDriver(
      { ...common, folder, limits: { memoryMiB: 2048, pids: 2000 } },
      { devices, kernelFolder, settings: VmSettings.make({}) },
    );
    onTestFinished(async () => {
      await driver.close();
      await devices.close();
      rmSync(top, { recursive: true });
    });
    const sizes = { cpuMilli: 1000, memoryMiB: 256, diskMiB: 256, pids: 64 };
    const root = await importBusybox(rig.dsec, "another");
    const vm = await driver.start({
      id: "one",
      backend: "microvm",
      project: "p",
      image: "i",
      root,
      ...sizes,
    });
    // These run last first.
    onTestFinished(() => vm.remove());
    const session = await openSession(await vm.connect());
    await session.start(1, {
      ...{ cwd: "/", makesCwd: false, env: {}, user: "0", stdin: Buffer.alloc(0), pty: null },
      ...{ mergesStderr: true, timeoutMs: 0, maxOutputBytes: 1000, isLossless: false },
      program: { kind: "shell", text: "/bin/dd if=/dev/zero of=/cold bs=1M count=120" },
    });
    expect((await session.collect(1)).end.exitCode).toBe(0);
    const patiently = { timeout: 60_000, interval: 500 };
    await expect.poll(async () => (await vm.measure()).coldMiB, patiently).toBeGreaterThan(100);
    const { memoryMiB } = await vm.measure();
    await vm.reclaim();
    await expect
      .poll(async () => memoryMiB - (await vm.measure()).memoryMiB, patiently)
      .toBeGreaterThan(60);
    session.close();
  });
});

describeSlow("snapshots of microVMs", () => snapshotTests(useRig(drivers.qemu)));

describeSlow("microVMs without templates", () => {
  const rig = useRig(drivers.qemu, "vm.templates=false");
  it("boot, pause and resume", async () => {
    await rig.box.pause();
    await expectRightClock(rig.box);
    expect(templatesOf(rig)).toEqual([]);
  });

  it("fail to start, leaving nothing, if the boot takes too long", async () => {
    await rig.daemon.kill();
    await rig.daemon.start("vm.bootTimeout=50ms");
    expect((await failureOf(rig.create())).message).toMatch(/could not start.*did not answer/);
    expect(readdirSync(folderOf(rig, "vms"))).toEqual([rig.box.id]);
  });
});

describeSlow("microVMs on Linux 6.12", () => {
  const folder = join(tmpdir(), `dsec-kernel-${process.pid}`);
  // Only Debian 12 has a package of that name. In 13 it is the default.
  const named = "linux-image-6.12-cloud-amd64";
  const source = spawnSync("apt-cache", ["show", named]).status === 0 ? named : undefined;
  beforeAll(() => prepareKernel({ folder, source, say: () => {} }));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  for (const machine of ["microvm", "q35"]) {
    describe(machine, () => {
      const set = [`vm.kernel=${folder}`, `vm.machine=${machine}`, "vm.coldAfter=4s"];
      const rig = useRig(drivers.qemu, ...set);
      it("leave cold memory to DAMON", async () => {
        const box = await rig.create({ privileged: true });
        expect(await sh(box, "cat /sys/module/damon_reclaim/parameters/enabled")).toBe("Y\n");
      });
      givingBackTests(rig);
      fullStackTest(rig);
    });
  }
});
