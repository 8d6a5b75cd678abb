/** QEMU's microVMs: a kernel that is loaded directly, and only virtio devices. */
import { closeSync, constants, openSync, statSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../../sdk/api/limits.ts";
import { programPath } from "../../programs.ts";
import type { Blueprint } from "../driver.ts";
import { runTool } from "../oci/tools.ts";
import { lackOfCard } from "../vm/card.ts";
import type { Kernel } from "../vm/kernel.ts";
import type { Monitor, Origin, Vm } from "../vm/monitor.ts";
import { volumesOf } from "../vm/orders.ts";
import type { VmSettings } from "../vm/settings.ts";
import { kernelArguments, sizeOf } from "../vm/sizes.ts";
import { type Hardware, isStateDamaged, launchQemu, type QemuMachine, vmmMiBOf } from "./launch.ts";
import type { Qemu } from "./program.ts";
import { QemuVmm } from "./vmm.ts";

interface MicroMachine extends QemuMachine {
  readonly layersAs: "block" | "pmem";
  /** The address space for pmem. */
  readonly mappedMiB: number;
  /** What else its template depends on. */
  readonly software: readonly string[];
}

/** With ACPI, `microvm` has 24 virtio slots. */
const microvmType = "microvm,acpi=on,rtc=on,pit=on,pic=on";
const q35Options = "smm=off,sata=off,smbus=off,usb=off,vmport=off,i8042=off";
/** Linux maps pmem in sections of this size, and two devices should not share one. */
const sectionMiB = 128;
const firstPmemSlot = 8;

function deviceMiBs(blueprint: Blueprint): number[] {
  return volumesOf(blueprint).map(({ bytes }) => 2 * Math.ceil(bytes / 2 ** 21));
}

/** With it, the guest's page cache is the only copy of the disk in memory. */
function canBypassCache(path: string): boolean {
  try {
    closeSync(openSync(path, constants.O_RDONLY | constants.O_DIRECT));
    return true;
  } catch {
    return false;
  }
}

/** A failed write must reach the guest. By default a full host disk would stop the VM. */
function blockDevice(bus: Hardware["bus"], name: string, backend: string): string[] {
  const device = `virtio-blk-${bus},drive=${name},num-queues=1,werror=report,rerror=report`;
  return ["-blockdev", `node-name=${name},${backend}`, "-device", device];
}

function layersAsBlock(count: number): string[] {
  return Array.from({ length: limits.sandboxStack }, (_, at) => {
    const backend =
      at < count ? `driver=host_device,filename=/files/layer${at},locking=off` : "driver=null-co";
    return blockDevice("device", `layer${at}`, `${backend},read-only=on`);
  }).flat();
}

/**
 * QEMU saves nothing of these devices, so a template has none and a restore simply adds them. Each
 * is opened and mapped read-only, and a guest's writes to it go nowhere.
 */
function layersAsPmem({ blueprint }: Vm): string[] {
  return (blueprint === null ? [] : deviceMiBs(blueprint)).flatMap((sizeMiB, at) => [
    "-object",
    `memory-backend-file,id=layer${at},mem-path=/files/layer${at},size=${sizeMiB}M,` +
      `align=2M,share=on,readonly=on,dump=off`,
    "-device",
    `virtio-pmem-pci,memdev=layer${at},addr=${(firstPmemSlot + at).toString(16)}`,
  ]);
}

export async function microvmMonitor(
  qemu: Qemu,
  kernel: Kernel,
  settings: VmSettings,
): Promise<Monitor<MicroMachine>> {
  const { accel } = qemu;
  const cardLack = lackOfCard(kernel);
  const isMapped = settings.machine === "q35";
  // An emulated guest reads the host's counter, and would hang or err in measuring its rate.
  const tscKhz = accel === "tcg" && (await runTool(programPath("dsec-keeper"), ["tsc"])).stdout;
  const commandLine = [
    ...kernelArguments,
    ...["reboot=t", "no_timer_check", "i8042.noaux", "i8042.nokbd"],
    ...(tscKhz ? [`tsc_early_khz=${Number(tscKhz)}`, "tsc=reliable", "mitigations=off"] : []),
  ].join(" ");

  /** A restored VM needs only the ROM that loaded its kernel, since that is in its snapshot. */
  const boot = ({ kind }: Origin): string[] =>
    kind === "boot"
      ? ["-kernel", "/files/kernel", "-initrd", "/files/initramfs", "-append", commandLine]
      : ["-option-rom", "linuxboot_dma.bin"];

  return {
    overheadMiB: accel === "tcg" ? 64 : 40,
    cardLack,
    machineFor(blueprint) {
      const layersMiB = isMapped
        ? deviceMiBs(blueprint).reduce((a, b) => a + b + sectionMiB, 0)
        : 0;
      const { memoryMiB, cpus } = sizeOf(blueprint, layersMiB);
      return {
        type: isMapped ? `${qemu.q35},${q35Options}` : microvmType,
        accel,
        memoryMiB,
        cpus,
        vmmMiB: vmmMiBOf(accel, memoryMiB, cpus),
        layersAs: isMapped ? "pmem" : "block",
        // In coarse steps, so that most images share a template.
        mappedMiB: isMapped ? 2 ** Math.ceil(Math.log2(Math.max(32 * 1024, layersMiB))) : 0,
        hasCard: cardLack === null,
        software: [qemu.version, kernel.digest],
      };
    },
    launch(vm, devices, origin) {
      const { layersAs, mappedMiB } = vm.machine;
      const bus = layersAs === "pmem" ? "pci" : "device";
      const diskPath = join(vm.folder, "disk");
      const direct = canBypassCache(diskPath) ? "on" : "off";
      const disk = `driver=file,filename=/vm/disk,cache.direct=${direct},cache.no-flush=on`;
      return launchQemu(qemu, vm, origin, {
        bus,
        mappedMiB,
        fileLimitMiB: statSync(diskPath).size / 2 ** 20,
        args: [
          ...boot(origin),
          ...blockDevice(bus, "disk", `${disk},locking=off`),
          ...(layersAs === "pmem" ? layersAsPmem(vm) : layersAsBlock(devices.length)),
        ],
        files: {
          ...(origin.kind === "boot" && { kernel: kernel.image, initramfs: kernel.initramfs }),
          ...Object.fromEntries(devices.map((path, at) => [`layer${at}`, path])),
        },
      });
    },
    isDamaged: isStateDamaged,
    attach: (vm) => QemuVmm.attach(vm),
  };
}
