import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { kernelFolder } from "../../scripts/guest-kernel.js";
import { checkKernel } from "../../src/runtime/backends/vm/kernel.ts";
import { folderWith } from "../cli/bin.ts";
import { bootableDisk } from "../full-vm/disk.ts";
import { describeLive } from "../live/machine.ts";
import { drivers, failureOf } from "../live/rig.ts";
import { stagesCase } from "../network/cases.ts";
import { networkPrograms, useNetworkRig } from "../network/rig.ts";
import { networkTests } from "./network.ts";
import { sh, slow } from "./tools.ts";

function kernelWithoutCard() {
  const folder = folderWith({});
  const parts = ["vmlinuz", "modules"].map((it) => join(kernelFolder, it));
  execFileSync("cp", ["-r", ...parts, folder]);
  const manifest = JSON.parse(readFileSync(join(kernelFolder, "kernel.json"), "utf8"));
  manifest.drivesCard = false;
  manifest.modules = manifest.modules.filter((it) => !/virtio_net|failover/.test(it));
  writeFileSync(join(folder, "kernel.json"), JSON.stringify(manifest));
  return folder;
}

function describeSlow(name, programs, body) {
  if (process.env.DSEC_SLOW) describeLive(name, [...programs, ...networkPrograms], body);
  else it.skip(`${name} (needs DSEC_SLOW=1)`, () => {});
}

describeLive("a microVM's network", [...drivers.qemu.programs, ...networkPrograms], () => {
  const rig = useNetworkRig(drivers.qemu);
  networkTests(rig, () => ({ backend: "microvm" }));

  stagesCase(rig);

  slow("is refused with a remedy on an older kernel, whose VMs still run and resume", async () => {
    const rules = { services: { pypi: true } };
    const folder = kernelWithoutCard();
    expect((await checkKernel(folder)).detail).toContain("dsec vm prepare");
    await rig.daemon.kill();
    await rig.daemon.start(`vm.kernel=${folder}`);
    const box = await rig.create();
    const refusal = await failureOf(rig.create(rules));
    expect(refusal).toMatchObject({ code: "unsupported", platformFault: false });
    expect(refusal.message).toContain("dsec vm prepare");

    await box.pause();
    await rig.daemon.kill();
    await rig.daemon.start(`vm.kernel=${kernelFolder}`);
    expect(await sh(box, "ls /sys/class/net")).toBe("lo\n");
    expect((await failureOf(box.setNetwork(rules))).message).toContain("it started without");
  });
});

describeSlow("the network on the machine microvm", drivers.qemu.programs, () => {
  networkTests(useNetworkRig(drivers.qemu, "vm.machine=microvm"), () => ({ backend: "microvm" }));
});

describeSlow("a full VM's network", drivers.vm.programs, () => {
  const rig = useNetworkRig(drivers.vm);
  networkTests(rig, async () => {
    await rig.dsec.images.importDisk("disk", bootableDisk());
    return { backend: "vm", image: "disk" };
  });
});
