/** MicroVMs on Firecracker, which needs KVM. */
import { chmod, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Devices } from "../../layers/types.ts";
import type { Driver, DriverContext } from "../driver.ts";
import { lackOfCard } from "../vm/card.ts";
import { openVmDriver } from "../vm/driver.ts";
import { type Kernel, openKernel } from "../vm/kernel.ts";
import type { Monitor } from "../vm/monitor.ts";
import type { VmSettings } from "../vm/settings.ts";
import { type BootFiles, startJailed } from "./jail.ts";
import { type FirecrackerMachine, machineFor } from "./machine.ts";
import { findRelease } from "./release.ts";
import { FirecrackerVmm, isSnapshotDamaged } from "./vmm.ts";
import { openVmlinux } from "./vmlinux.ts";

export interface FirecrackerOptions {
  readonly devices: Devices;
  readonly settings: VmSettings;
  readonly kernelFolder: string;
}

/** Unpacks at the first boot, which a daemon that has its templates never comes to. */
function bootFilesOf({ image, initramfs }: Kernel): () => Promise<BootFiles> {
  let unpacked: Promise<BootFiles> | null = null;
  async function unpack(): Promise<BootFiles> {
    const kernel = join(dirname(image), "vmlinux");
    const read = await openVmlinux(image);
    await writeFile(kernel, await read());
    await chmod(kernel, 0o444);
    return { kernel, initramfs };
  }
  return () =>
    (unpacked ??= unpack().catch((error: unknown) => {
      unpacked = null;
      throw error;
    }));
}

export async function openFirecrackerDriver(
  context: DriverContext,
  { devices, settings, kernelFolder }: FirecrackerOptions,
): Promise<Driver> {
  const release = await findRelease(settings.firecracker);
  const kernel = await openKernel(kernelFolder, context.folder);
  const bootFiles = bootFilesOf(kernel);
  const cardLack = lackOfCard(kernel);
  const common = {
    layersAs: settings.firecrackerLayers,
    release: release.version,
    kernel: kernel.digest,
    hasCard: cardLack === null,
  };
  const microvm: Monitor<FirecrackerMachine> = {
    overheadMiB: 16,
    cardLack,
    machineFor: (blueprint) => machineFor(blueprint, common),
    async launch(vm, paths, origin) {
      await startJailed(vm, { release, bootFiles }, paths, origin);
      const vmm = new FirecrackerVmm(vm);
      await vmm.prepare(origin);
      return vmm;
    },
    isDamaged: isSnapshotDamaged,
    attach: (vm) => Promise.resolve(new FirecrackerVmm(vm)),
  };
  return openVmDriver(context, { name: "firecracker", devices, settings, monitors: { microvm } });
}
