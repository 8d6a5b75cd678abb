/** The virtual hardware of a Firecracker microVM. */
import { limits } from "../../../sdk/api/limits.ts";
import type { Blueprint } from "../driver.ts";
import type { Machine } from "../vm/monitor.ts";
import { volumesOf } from "../vm/orders.ts";
import { sizeOf } from "../vm/sizes.ts";

export interface FirecrackerMachine extends Machine {
  readonly layersAs: "block" | "pmem";
  /** A snapshot fixes the size of each pmem device, but not of a drive. Empty for drives. */
  readonly mappedMiB: readonly number[];
  readonly bus: "mmio" | "pci";
  /** A snapshot's format changes with the release. */
  readonly release: string;
  /** The digest of the kernel and initramfs. */
  readonly kernel: string;
}

const maxCpus = 32;
/** MMIO has interrupts for 17 devices, of which the disk, vsock and the balloon take three. */
const maxMmioLayers = (hasCard = false): number => (hasCard ? 13 : 14);

/** Those that a VM has no layer for are placeholders, so that one template suits any stack. */
export function layerSlotsOf({ layersAs, mappedMiB, bus, hasCard }: FirecrackerMachine): number {
  if (layersAs === "pmem") return mappedMiB.length;
  return bus === "mmio" ? maxMmioLayers(hasCard) : limits.sandboxStack;
}

export function machineFor(
  blueprint: Blueprint,
  common: Pick<FirecrackerMachine, "layersAs" | "release" | "kernel" | "hasCard">,
): FirecrackerMachine {
  const stack = volumesOf(blueprint);
  const mapped = common.layersAs === "pmem" ? stack : [];
  const mappedMiB = mapped.map(({ bytes }) => 2 * Math.ceil(bytes / 2 ** 21));
  const totalMiB = mappedMiB.reduce((sum, it) => sum + it, 0);
  const { memoryMiB, cpus } = sizeOf(blueprint, totalMiB);
  return {
    ...common,
    memoryMiB,
    cpus: Math.min(cpus, maxCpus),
    // Its own copy of the program, its threads, and the host's page tables.
    vmmMiB: Math.ceil(32 + 2 * cpus + (memoryMiB + totalMiB) / 128),
    mappedMiB,
    bus: stack.length > maxMmioLayers(common.hasCard) ? "pci" : "mmio",
  };
}
