/**
 * All that the driver ever asks of Firecracker, as data. The client takes only what `scripts` makes,
 * so a test can hold every request against the API's specification.
 */
import { guestLink } from "../../network/addresses.ts";
import { tapName } from "../vm/keeper.ts";
import { kernelArguments } from "../vm/sizes.ts";
import { type FirecrackerMachine, layerSlotsOf } from "./machine.ts";

export interface Request {
  readonly method: "GET" | "PUT" | "PATCH";
  readonly path: string;
  readonly body?: object;
}

/** A snapshot names its files, so they have the same paths in every jail. */
export const jailed = {
  apiSocket: "/api.sock",
  vsock: "/vsock.sock",
  disk: "/disk",
  kernel: "/files/vmlinux",
  initramfs: "/files/initramfs",
  layer: (slot: number) => `/files/layer${slot}`,
  loaded: { state: "/files/state", memory: "/files/memory" },
  saved: { state: "/saved-state", memory: "/saved-memory" },
};

/** The keyboard controller only resets the machine, which ends Firecracker. No device needs DMA help. */
const ownKernelArguments = [
  ...["reboot=k", "i8042.noaux", "i8042.nomux", "i8042.dumbkbd", "swiotlb=noforce"],
];

const put = (path: string, body: object): Request => ({ method: "PUT", path, body });
const turn = (state: "Paused" | "Resumed"): Request => ({
  method: "PATCH",
  path: "/vm",
  body: { state },
});

function drive(id: string, path: string, isReadOnly: boolean): Request {
  return put(`/drives/${id}`, {
    drive_id: id,
    path_on_host: path,
    is_root_device: false,
    is_read_only: isReadOnly,
    // A sandbox does not outlive its host, so a flush would buy nothing.
    cache_type: "Unsafe",
  });
}

function layer({ layersAs }: FirecrackerMachine, slot: number): Request {
  const [id, path] = [`layer${slot}`, jailed.layer(slot)];
  if (layersAs === "block") return drive(id, path, true);
  return put(`/pmem/${id}`, { id, path_on_host: path, root_device: false, read_only: true });
}

/** A snapshot names the tap, which has the same name in every VM's namespace. */
const card = put("/network-interfaces/card", {
  iface_id: "card",
  host_dev_name: tapName,
  guest_mac: guestLink.mac,
});

function snapshot({ state, memory }: typeof jailed.saved): Request {
  return put("/snapshot/create", {
    snapshot_type: "Full",
    snapshot_path: state,
    mem_file_path: memory,
  });
}

export const scripts = {
  describe: (): Request[] => [{ method: "GET", path: "/" }],

  configure: (machine: FirecrackerMachine): Request[] => [
    put("/machine-config", { vcpu_count: machine.cpus, mem_size_mib: machine.memoryMiB }),
    put("/boot-source", {
      kernel_image_path: jailed.kernel,
      initrd_path: jailed.initramfs,
      boot_args: [...kernelArguments, ...ownKernelArguments].join(" "),
    }),
    drive("disk", jailed.disk, false),
    ...Array.from({ length: layerSlotsOf(machine) }, (_, slot) => layer(machine, slot)),
    put("/vsock", { guest_cid: 3, uds_path: jailed.vsock }),
    put("/balloon", { amount_mib: 0, deflate_on_oom: true, free_page_reporting: true }),
    ...(machine.hasCard ? [card] : []),
  ],

  boot: (): Request[] => [put("/actions", { action_type: "InstanceStart" })],

  save: (): Request[] => [turn("Paused"), snapshot(jailed.saved)],

  load: (): Request[] => [
    put("/snapshot/load", {
      snapshot_path: jailed.loaded.state,
      mem_backend: { backend_type: "File", backend_path: jailed.loaded.memory },
      resume_vm: false,
    }),
  ],

  /**
   * After a resume, 1.16 holds back all vsock traffic until the guest confirms a reset, which only
   * a snapshot asks for. This one does, and then fails before it has written anything.
   */
  resetVsock: (): Request[] => [snapshot({ state: "/files/no/state", memory: "/files/no/memory" })],

  resume: (): Request[] => [turn("Resumed")],
} satisfies Record<string, (machine: FirecrackerMachine) => Request[]>;

export type Script = keyof typeof scripts;
