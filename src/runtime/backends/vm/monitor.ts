/** What differs from one virtual machine monitor (VMM) to the next. driver.ts does the rest. */
import type { AgentChannel } from "../../agent/session.ts";
import type { Blueprint, Screen } from "../driver.ts";
import type { Program } from "./keeper.ts";

/**
 * The virtual hardware, and all else that a snapshot depends on, as JSON. MicroVMs with equal
 * machines share a template. A VM keeps its machine for life, whatever the settings become.
 */
export interface Machine {
  /** All of the guest's RAM, its kernel's share included. */
  readonly memoryMiB: number;
  readonly cpus: number;
  /** The most that the VMM itself may take. */
  readonly vmmMiB: number;
  /** How the guest gets its layers. By default as virtio-blk. */
  readonly layersAs?: "block" | "pmem";
  /** A network card with `guestLink.mac`, on the keeper's tap. */
  readonly hasCard?: boolean;
}

export interface Vm<M extends Machine = Machine> {
  /** Letters, digits, dashes and underscores. */
  readonly name: string;
  /**
   * Root's, with mode 0711, and removed with the VM. In it, a microVM's writable disk is `disk`,
   * which belongs to `userId`. A template has a placeholder there.
   */
  readonly folder: string;
  /** The VMM's user and group, which no other VM of this edge has. */
  readonly userId: number;
  readonly machine: M;
  /** Null while a template is made. */
  readonly blueprint: Blueprint | null;
  /** Starts the VMM, detached and in the VM's cgroup. Resolves once its `listen` sockets exist. */
  keep(program: Program): Promise<void>;
  /** Connects to a Unix socket below `folder`, however long the path. Fails if none listens. */
  connect(path: string): Promise<AgentChannel["stream"]>;
  /** A short path for one below `folder`, to listen on. It holds only in this process. */
  shortPath(path: string): string;
  /** False once the VMM has ended. */
  isAlive(): boolean;
}

export type Origin =
  | { readonly kind: "boot" }
  /** `folder` holds what `save` left. A template's files are root's, and others share them. */
  | { readonly kind: "template" | "pause"; readonly folder: string };

/** The daemon's hold on a VMM's process. Each method fails if that ends meanwhile. */
export interface Vmm {
  /** guest/init/init.h says how the guest finds each. Waiting for a boot is the caller's job. */
  connect(port: "control" | "agent"): Promise<AgentChannel>;
  /** Lets the vCPUs run, from any state: new, running, or left by a `save` that was cut short. */
  run(): Promise<void>;
  /** Stops the vCPUs, and writes all state but the disks to this empty folder in the VM's own. */
  save(folder: string): Promise<void>;
  readonly screen?: Screen;
  /** Whether it holds its guest still after an error, of which it tells nobody. */
  isHeld?(): Promise<boolean>;
  /** Whether it holds its guest still, because the host had no room for a write. */
  isOutOfSpace?(): Promise<boolean>;
  /** Leaves the process as it is. */
  close(): void;
}

export interface Monitor<M extends Machine = Machine> {
  /** What a VM typically costs the host beyond what its commands use. */
  readonly overheadMiB: number;
  readonly hasScreen?: boolean;
  /** Why its new machines have no network card, or null if they have. */
  readonly cardLack: string | null;
  /** Added to the error when a guest never takes orders. */
  readonly silentGuestAdvice?: string;
  /** For a disk that can only be watched. Called for every sample. */
  exceedsDisk?(vm: Vm<M>): boolean;
  /** Throws an `InputError` for what it cannot run. sizes.ts has a microVM's RAM and vCPUs. */
  machineFor(blueprint: Blueprint): M | Promise<M>;
  /**
   * Starts a VMM whose vCPUs wait for `run`. `devices` are the host's block devices of the layers,
   * lowest first, or of a full VM's disk; a microVM's template gets none. The VMM must have them open when
   * this resolves, and must need `origin.folder` no longer. The caller cleans up after a failure.
   *
   * A microVM's virtio-blk devices are, in the order that its kernel finds them: the writable disk,
   * then `limits.sandboxStack` read-only ones, of which the unused are placeholders. The guest binds
   * none before its `start` order, so their sizes may differ from those in the template.
   */
  launch(vm: Vm<M>, devices: readonly string[], origin: Origin): Promise<Vmm>;
  /** After a launch from the pause in `folder` has failed: whether that can never be loaded. */
  isDamaged(vm: Vm<M>, folder: string, error: unknown): boolean;
  /** For a VMM that an earlier daemon launched. */
  attach(vm: Vm<M>): Promise<Vmm>;
}
