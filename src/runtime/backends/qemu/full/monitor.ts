/** QEMU's full VMs: a PC with a display, which boots a user's own disk. */
import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { refuse } from "../../../../archive/errors.ts";
import type { DiskInfo } from "../../../../sdk/api/images.ts";
import { ignore } from "../../../promises.ts";
import { lackOfCard } from "../../vm/card.ts";
import type { Monitor, Vm, Vmm } from "../../vm/monitor.ts";
import type { VmSettings } from "../../vm/settings.ts";
import { sizeOf } from "../../vm/sizes.ts";
import { isStateDamaged, launchQemu, type QemuMachine, vmmMiBOf } from "../launch.ts";
import type { Qemu } from "../program.ts";
import { QemuVmm } from "../vmm.ts";
import { diskArguments, isOutOfSpace, moveOverlay, overlayMiB } from "./overlay.ts";
import { overshootMiB, prepareOverlay } from "./overlay.ts";
import { QemuScreen, screenArguments } from "./screen.ts";
import { readToolsDrive, startLine, toolsArguments } from "./tools-drive.ts";

interface FullMachine extends QemuMachine {
  readonly disk: DiskInfo;
  /** It bounds what the guest writes while it boots, too. */
  readonly diskMiB: number;
  /** What else its template depends on. */
  readonly software: readonly string[];
}

const q35Options = "smm=off,sata=off,smbus=off,usb=off,vmport=off";
/** The display's own memory, QEMU's picture of it, a screenshot, and the caches of qcow2's tables. */
const devicesMiB = 160;
const idleVmmMiB = 48;

const silentGuestAdvice =
  "The disk must boot Linux with virtio drivers, and start the agent: through cloud-init, or with " +
  `this line in its init: ${startLine}. If it only boots slowly, raise vm.bootTimeout`;

function withScreen(vm: Vm, vmm: QemuVmm): Vmm {
  return {
    screen: new QemuScreen(vm, vmm.qmp),
    connect: (port) => vmm.connect(port),
    run: () => vmm.run(),
    async save(folder) {
      await vmm.save(folder);
      if (vm.blueprint === null) await moveOverlay(vm, folder);
    },
    isHeld: () => vmm.isHeld(),
    isOutOfSpace: () => isOutOfSpace(vmm.qmp),
    close: () => vmm.close(),
  };
}

export async function fullMonitor(qemu: Qemu, settings: VmSettings): Promise<Monitor<FullMachine>> {
  const { accel } = qemu;
  const tools = await readToolsDrive();
  const cardLack = lackOfCard();
  const uefi = resolve(settings.uefi);

  async function uefiVersion(): Promise<string> {
    const file = await stat(uefi).catch(ignore);
    if (file?.isFile()) return `${file.size} ${file.mtimeMs}`;
    return refuse(`the disk needs UEFI, and ${uefi} is missing: install ovmf, or set vm.uefi`);
  }

  return {
    overheadMiB: settings.systemMemory + idleVmmMiB,
    hasScreen: true,
    cardLack,
    silentGuestAdvice,
    async machineFor({ root, cpuMilli, diskMiB, memoryMiB: commandsMiB }) {
      if (!("disk" in root)) return refuse("a vm needs a disk image");
      // Field by field, since the JSON of all this names the template.
      const { digest, bytes, format, guestBytes, firmware } = root.disk;
      const { memoryMiB, cpus } = sizeOf({
        cpuMilli,
        memoryMiB: commandsMiB + settings.systemMemory,
      });
      return {
        type: `${qemu.q35},${q35Options}`,
        accel,
        memoryMiB,
        cpus,
        vmmMiB: vmmMiBOf(accel, memoryMiB, cpus) + devicesMiB,
        disk: { digest, bytes, format, guestBytes, firmware },
        diskMiB,
        hasCard: cardLack === null,
        software: [qemu.version, tools.digest, firmware === "uefi" ? await uefiVersion() : ""],
      };
    },
    async launch(vm, [device], origin) {
      const { disk, diskMiB } = vm.machine;
      const isUefi = disk.firmware === "uefi";
      if (origin.kind !== "pause") {
        await prepareOverlay(vm, disk, origin);
        await tools.write(vm.folder);
      }
      const vmm = await launchQemu(qemu, vm, origin, {
        bus: "pci",
        args: [
          ...screenArguments,
          ...diskArguments(disk),
          ...toolsArguments,
          ...(isUefi ? ["-bios", "/files/uefi"] : []),
          // A disk that does not boot then ends the VM, and does not wait for a key.
          ...["-boot", "strict=on,reboot-timeout=0"],
        ],
        files: { base: device!, ...(isUefi && { uefi }) },
        fileLimitMiB: diskMiB + overshootMiB,
      });
      return withScreen(vm, vmm);
    },
    isDamaged: isStateDamaged,
    attach: async (vm) => withScreen(vm, await QemuVmm.attach(vm)),
    exceedsDisk: (vm) => overlayMiB(vm) > vm.machine.diskMiB,
  };
}
