/**
 * All that one VM has on the host. Two names in its folder are its whole state, and each appears by
 * a rename: without `vm.json` it is half-made, with `snapshot` it is paused, and otherwise it runs.
 */
import { randomInt } from "node:crypto";
import { chmodSync, closeSync, existsSync, mkdirSync, openSync, readdirSync } from "node:fs";
import { readFileSync, statfsSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { join, resolve } from "node:path";
import { reserveCores } from "../cgroups/qos.ts";
import { type CgroupTree, listVmCgroups, vmPrefix } from "../cgroups/tree.ts";
import type { Blueprint } from "../driver.ts";
import { VmCgroup } from "./cgroup.ts";
import { exitOf, keep, networkOf, type Program } from "./keeper.ts";
import type { Machine, Vm } from "./monitor.ts";
import type { VmSettings } from "./settings.ts";

const recordFile = "vm.json";
/** No sandbox's id has a dot. */
const holderSuffix = ".net";
const tmpfsMagic = 0x01021994;
/** Of all drivers. They are drawn at random, so that two edges on one machine seldom share one. */
const takenUserIds = new Set<number>();

interface VmRecord {
  readonly format: number;
  readonly userId: number;
  readonly machine: Machine;
  readonly hostBoot: string;
  readonly takenAtMs: number;
}

/** Nothing is synced to disk, so no snapshot is believed after the machine has restarted. */
export function hostBoot(): string {
  return readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim();
}

export class Home implements Vm {
  readonly name: string;
  readonly folder: string;
  readonly userId: number;
  readonly machine: Machine;
  readonly blueprint: Blueprint | null;
  readonly cgroup: VmCgroup;
  /** Of the process that holds its network namespace. Only a VM that has had rules has one. */
  readonly holder: VmCgroup;
  /** When it last asked for its devices, by `Date.now`. */
  takenAtMs = Date.now();
  readonly #homes: Homes;

  constructor(homes: Homes, vm: Pick<Vm, "name" | "userId" | "machine" | "blueprint">) {
    this.#homes = homes;
    this.name = vm.name;
    this.folder = join(homes.folder, vm.name);
    this.userId = vm.userId;
    this.machine = vm.machine;
    this.blueprint = vm.blueprint;
    this.cgroup = homes.cgroupOf(vm.name);
    this.holder = homes.cgroupOf(vm.name + holderSuffix);
    takenUserIds.add(vm.userId);
  }

  /** All that the guest can touch, so that no task can get its VMM killed. */
  get limitMiB(): number {
    const isDiskMemory = statfsSync(this.#homes.folder).type === tmpfsMagic;
    const { memoryMiB, vmmMiB } = this.machine;
    // There, the first write to a page also fills the hole in the file that it is mapped from.
    const filesMiB = isDiskMemory ? (this.blueprint?.diskMiB ?? 0) + memoryMiB : 0;
    return memoryMiB + vmmMiB + filesMiB;
  }

  get heldNetwork(): string | null {
    const [pid] = this.holder.members();
    return pid === undefined ? null : networkOf(pid);
  }

  async keep(program: Program): Promise<void> {
    await keep(this, this.cgroup.make(this.limitMiB), program);
    if (this.blueprint !== null)
      await reserveCores(this.blueprint.qos, () => this.cgroup.members());
  }

  shortPath(path: string): string {
    return this.#homes.shortPath(join(this.name, path));
  }

  connect(path: string): Promise<Socket> {
    return new Promise((resolve, reject) => {
      const socket = connect(this.shortPath(path));
      socket.on("connect", () => resolve(socket));
      socket.on("error", ({ code }: NodeJS.ErrnoException) => {
        reject(new Error(`the VMM does not answer (${code})`));
      });
    });
  }

  isAlive(): boolean {
    return exitOf(this.folder) === null && this.cgroup.members().length > 0;
  }

  /** A new, empty folder for `Vmm.save`. */
  async makeDraft(): Promise<string> {
    await this.dropDraft();
    mkdirSync(this.draft, { mode: 0o700 });
    return this.draft;
  }

  get draft(): string {
    return join(this.folder, "draft");
  }

  dropDraft(): Promise<void> {
    return rm(this.draft, { recursive: true, force: true });
  }

  async record(): Promise<void> {
    const { userId, machine, takenAtMs } = this;
    const record: VmRecord = { format: 1, userId, machine, hostBoot: hostBoot(), takenAtMs };
    const path = join(this.folder, recordFile);
    await writeFile(`${path}.new`, JSON.stringify(record), { mode: 0o600 });
    await rename(`${path}.new`, path);
  }

  async remove(): Promise<void> {
    await this.#homes.remove(this.name, this.cgroup);
    takenUserIds.delete(this.userId);
  }
}

export class Homes {
  readonly folder: string;
  readonly #tree: CgroupTree;
  readonly #prefix: string;
  readonly #settings: VmSettings;
  /** A socket's address holds 108 bytes, so we reach the sockets through this. */
  #folderFd: number | null;

  constructor(folder: string, tree: CgroupTree, driver: string, settings: VmSettings) {
    this.folder = resolve(folder, "vms");
    this.#tree = tree;
    this.#prefix = `${vmPrefix}${driver}_`;
    this.#settings = settings;
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    this.#folderFd = openSync(this.folder, "r");
  }

  make(name: string, machine: Machine, blueprint: Blueprint | null): Home {
    const userId = this.#freeUserId();
    mkdirSync(join(this.folder, name));
    chmodSync(join(this.folder, name), 0o711);
    return new Home(this, { name, userId, machine, blueprint });
  }

  /** Null for one that is half-made, half-removed, or from before the machine restarted. */
  open(blueprint: Blueprint): Home | null {
    const path = join(this.folder, blueprint.id, recordFile);
    const text = existsSync(path) ? readFileSync(path, "utf8") : "";
    if (!text.includes(hostBoot())) return null;
    const { format, userId, machine, takenAtMs } = JSON.parse(text) as VmRecord;
    if (format !== 1) throw new Error("a newer release of dsec started these VMs");
    const home = new Home(this, { name: blueprint.id, userId, machine, blueprint });
    home.takenAtMs = takenAtMs;
    return home;
  }

  /** The names of which a folder or a cgroup is left. */
  list(): string[] {
    const cgroups = listVmCgroups(this.#tree).filter((it) => it.startsWith(this.#prefix));
    const names = cgroups.map((it) => it.slice(this.#prefix.length).replace(holderSuffix, ""));
    return [...new Set([...readdirSync(this.folder), ...names])];
  }

  async remove(name: string, cgroup = this.cgroupOf(name)): Promise<void> {
    await rm(join(this.folder, name, recordFile), { force: true });
    await cgroup.remove();
    await this.cgroupOf(name + holderSuffix).remove();
    await rm(join(this.folder, name), { recursive: true, force: true });
  }

  cgroupOf(name: string): VmCgroup {
    return new VmCgroup(this.#tree, this.#prefix + name);
  }

  shortPath(path: string): string {
    if (this.#folderFd === null) throw new Error("the driver is closed");
    return `/proc/self/fd/${this.#folderFd}/${path}`;
  }

  close(): void {
    if (this.#folderFd !== null) closeSync(this.#folderFd);
    this.#folderFd = null;
  }

  #freeUserId(): number {
    const { firstUserId, userIds } = this.#settings;
    const start = randomInt(userIds);
    for (let step = 0; step < userIds; step++) {
      const userId = firstUserId + ((start + step) % userIds);
      if (!takenUserIds.has(userId)) return userId;
    }
    throw new Error(`all ${userIds} of vm.userIds are in use`);
  }
}
