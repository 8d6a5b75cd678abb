/** The part of QEMU's command line and jail that every machine has. */
import { chownSync, existsSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { guestLink } from "../../network/addresses.ts";
import { linesOf } from "../vm/keeper.ts";
import type { Machine, Origin, Vm } from "../vm/monitor.ts";
import type { Accel, Qemu } from "./program.ts";
import { memoryFile, QemuVmm, stateFile, type StateSource } from "./vmm.ts";

export interface QemuMachine extends Machine {
  /** For `-machine`, with its options. */
  readonly type: string;
  readonly accel: Accel;
}

export interface Hardware {
  /** The ending of virtio devices' names: `device` is virtio-mmio. */
  readonly bus: "pci" | "device";
  /** They name only paths in the jail, so no user's text is in them. */
  readonly args: readonly string[];
  /** What appears in /files. The VM's folder is /vm, where QEMU can open only its user's files. */
  readonly files: Readonly<Record<string, string>>;
  /** Room in the address space for pmem. */
  readonly mappedMiB?: number;
  readonly fileLimitMiB?: number;
}

const translatedCodeMiB = 64;
/** Told that `rep movsb` is fast, a guest copies with it, which emulation does a byte at a time. */
const emulatedCpu = "max,svm=off,la57=off,erms=off,fsrm=off";
const sockets = ["qmp", "control", "agent"];
const denials = ["obsolete", "elevateprivileges", "spawn", "resourcecontrol"];

/** Its heap, threads and buffers, the host's page tables, and what emulation has translated. */
export function vmmMiBOf(accel: Accel, memoryMiB: number, cpus: number): number {
  return Math.ceil(96 + 4 * cpus + memoryMiB / 128 + (accel === "tcg" ? 2 * translatedCodeMiB : 0));
}

function memoryArguments(vm: Vm, origin: Origin, mappedMiB = 0): string[] {
  const { memoryMiB } = vm.machine;
  const common = `id=ram,size=${memoryMiB}M,dump=off`;
  let backend = `memory-backend-ram,${common}`;
  if (origin.kind === "template") {
    // The keeper answers QEMU's open of this path with the template's memory.
    backend = `memory-backend-file,${common},mem-path=/files/shared-memory,share=off`;
  } else if (vm.blueprint === null) {
    const path = join(vm.folder, memoryFile);
    writeFileSync(path, "", { mode: 0o600 });
    truncateSync(path, memoryMiB * 2 ** 20);
    chownSync(path, vm.userId, vm.userId);
    backend = `memory-backend-file,${common},mem-path=/vm/${memoryFile},share=on`;
  }
  const room = mappedMiB > 0 ? `,maxmem=${memoryMiB + mappedMiB}M` : "";
  return ["-m", `${memoryMiB}M${room}`, "-object", backend];
}

function commonArguments({ type, accel, cpus }: QemuMachine, bus: Hardware["bus"]): string[] {
  return [
    ...["-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot", "-S"],
    ...["-sandbox", ["on", ...denials.map((it) => `${it}=deny`)].join(",")],
    ...["-machine", `${type},memory-backend=ram`, "-smp", String(cpus)],
    // Without nested virtualization, whose state a snapshot may miss.
    ...(accel === "kvm"
      ? ["-accel", "kvm", "-cpu", "host,vmx=off,svm=off"]
      : ["-accel", `tcg,tb-size=${translatedCodeMiB}`, "-cpu", emulatedCpu]),
    ...["-chardev", "file,id=console,path=/dev/fdset/1,append=on", "-serial", "chardev:console"],
    ...sockets.flatMap((id, at) => ["-chardev", `socket,id=${id},fd=${3 + at},server=on,wait=off`]),
    ...["-qmp", "chardev:qmp"],
    ...["-device", `virtio-serial-${bus},max_ports=3`],
    ...["-device", "virtserialport,nr=1,chardev=control,name=dsec.control"],
    ...["-device", "virtserialport,nr=2,chardev=agent,name=dsec.agent"],
    // A freed page comes back with the template's bytes. A guest that counts on zeros must keep it.
    ...["-device", `virtio-balloon-${bus},free-page-reporting=on,page-poison=off`],
  ];
}

/** With no ROM to boot from it. Its address never moves, so a restore has nothing to announce. */
function cardArguments(bus: Hardware["bus"], tapDescriptor: number): string[] {
  const card = `virtio-net-${bus},netdev=tap,mac=${guestLink.mac},guest_announce=off`;
  const rom = bus === "pci" ? ",romfile=" : "";
  return ["-netdev", `tap,id=tap,fd=${tapDescriptor}`, "-device", card + rom];
}

/** From 9.1 on, `fd:` is meant only for sockets and pipes, and QEMU 11 refuses a file there. */
function stateSourceOf({ release }: Qemu, descriptor: number): StateSource & { args: string[] } {
  if (release < 901) return { uri: `fd:${descriptor}`, args: [] };
  const fdSet = 2;
  const args = ["-add-fd", `fd=${descriptor},set=${fdSet}`];
  return { uri: `file:/dev/fdset/${fdSet}`, fdSet, args };
}

/** Whether QEMU has read a pause's state and refused it, for another cause than a lack of room. */
export function isStateDamaged(vm: Vm, folder: string): boolean {
  const log = linesOf(vm.folder, "log").join("\n");
  const isRefused = /load of migration failed/.test(log) && !/allocate|No space left/.test(log);
  return isRefused || !existsSync(join(folder, stateFile));
}

export async function launchQemu(
  qemu: Qemu,
  vm: Vm<QemuMachine>,
  origin: Origin,
  { bus, args, files, mappedMiB, fileLimitMiB }: Hardware,
): Promise<QemuVmm> {
  const prefix = dirname(dirname(qemu.path));
  const system = ["/usr", "/lib", "/lib64", ...(/^\/(usr(\/|$)|$)/.test(prefix) ? [] : [prefix])];
  const read = origin.kind === "boot" ? [] : [join(origin.folder, stateFile)];
  const stateDescriptor = 3 + sockets.length;
  const consoleDescriptor = stateDescriptor + read.length;
  const source = stateSourceOf(qemu, stateDescriptor);
  await vm.keep({
    argv: [
      qemu.path,
      ...["-add-fd", `fd=${consoleDescriptor},set=1`],
      ...commonArguments(vm.machine, bus),
      ...memoryArguments(vm, origin, mappedMiB),
      ...args,
      ...(vm.machine.hasCard ? cardArguments(bus, consoleDescriptor + 1) : []),
      ...(origin.kind === "boot" ? [] : [...source.args, "-incoming", "defer"]),
    ],
    listen: sockets,
    read,
    fileLimitMiB,
    ...(origin.kind === "template" && { sharedMemory: join(origin.folder, memoryFile) }),
    jail: {
      system: system.filter((it) => existsSync(it)),
      files: { ...files, ...(vm.machine.accel === "kvm" && { kvm: "/dev/kvm" }) },
    },
  });
  const vmm = await QemuVmm.attach(vm);
  try {
    if (origin.kind !== "boot") await vmm.load(source, origin.kind === "template");
    return vmm;
  } catch (error) {
    vmm.close();
    throw error;
  }
}
