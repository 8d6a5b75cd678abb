/**
 * A box is one container of the OCI runtime, with a folder and cgroups of its name. It holds either
 * a sandbox or the supervisor of a pool's calls.
 */
import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { stat } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { dirname, join, resolve } from "node:path";
import { refuse } from "../../../archive/errors.ts";
import { thaw } from "../cgroups/freezer.ts";
import { mountedHierarchies } from "../cgroups/hierarchy.ts";
import { fullSpeed } from "../cgroups/qos.ts";
import { Reclaimer } from "../cgroups/reclaimer.ts";
import { type CgroupTree, joinFile, type Setting } from "../cgroups/tree.ts";
import { configOf, type ContainerPlan } from "./config.ts";
import { type FirstProcess, parseStarted } from "./first-process.ts";
import type { Launcher } from "./launcher.ts";
import type { Fields } from "./requests.ts";
import type { OciRuntime } from "./tools.ts";

/** The descriptors that a container's first program gets, which are numbered from 3. */
export class Handover {
  readonly hands: string[] = [];

  /** Returns the descriptor's number. A socket's path is its name in the box. */
  add(kind: "socket" | "folder" | "file", path: string): string {
    const letter = { socket: "s", folder: "d", file: "w" }[kind];
    return String(2 + this.hands.push(`${letter}:${path}`));
  }
}

/** An id names files and cgroups, and goes into a socket's address. */
export function checkSandboxId(id: string): void {
  if (/^[A-Za-z0-9-]{1,72}$/.test(id)) return;
  refuse(`a sandbox's id is up to 72 letters, digits and dashes: ${id}`);
}

/** Any other box is named after its sandbox, and no id has an underscore. */
export const pooledPrefix = "pool_";

/** A pooled box leaves the cgroup of its own name to runc. */
export function commandCgroupOf(name: string): string {
  return name.startsWith(pooledPrefix) ? `${name}_call` : name;
}

export function boxOfCgroup(cgroup: string): string {
  return cgroup.replace(/_call$/, "");
}

export class Boxes {
  readonly tree: CgroupTree;
  readonly reclaimer: Reclaimer;
  readonly #launcher: Launcher;
  readonly #runtime: OciRuntime;
  readonly #folder: string;
  readonly #stage: string;
  /** A socket's address holds 108 bytes, so we reach the sockets through this. */
  #folderFd: number | null;
  readonly #hidden: string[];

  constructor(folder: string, tree: CgroupTree, launcher: Launcher, runtime: OciRuntime) {
    this.tree = tree;
    this.reclaimer = new Reclaimer((action, fields) => launcher.ask(action, fields));
    this.#launcher = launcher;
    this.#runtime = runtime;
    this.#folder = resolve(folder, "boxes");
    this.#stage = resolve(folder, "stage");
    for (const it of [this.#folder, this.#stage]) mkdirSync(it, { recursive: true, mode: 0o700 });
    this.#folderFd = openSync(this.#folder, "r");
    // crun refuses a hybrid layout, and runc would make cgroups in every hierarchy that it sees.
    const used = tree.folders("").map(dirname);
    this.#hidden = mountedHierarchies()
      .filter((it) => tree.version === 1 && dirname(it.mountPoint) === "/sys/fs/cgroup")
      .filter((it) => !used.includes(it.mountPoint) && (it.version === 2 || !runtime.isCrun))
      .map((it) => it.mountPoint);
  }

  folderOf(name: string): string {
    return join(this.#folder, name);
  }

  /** Where the runtime finds a box's layers, in folders numbered from 0. The host sees none. */
  get layersFolder(): string {
    return join(this.#stage, "layers");
  }

  /** The files by which a first process leaves the cgroup that the runtime started it in. */
  homes(): string[] {
    if (this.#runtime.isCrun) return [];
    return this.tree.folders("agents").map((it) => joinFile(this.tree.version, it));
  }

  /** As the launcher takes it: PATH=VALUE. */
  settingIn(cgroup: string, { controller, file, value }: Setting): string {
    return `${this.tree.folder(controller, "sandboxes", cgroup, file)}=${value}`;
  }

  /** Leaves nothing behind if it rejects. */
  async start(
    name: string,
    plan: ContainerPlan,
    { hands }: Handover,
    fields: Fields,
  ): Promise<FirstProcess> {
    if (existsSync(this.folderOf(name))) throw new Error(`the container ${name} exists already`);
    const { path, isCrun } = this.#runtime;
    const argument = [
      ...[path, "--root", "state", ...(isCrun ? ["--cgroup-manager=disabled"] : [])],
      ...["run", "--detach", "--pid-file", "pid", "--preserve-fds", String(hands.length), "box"],
    ];
    try {
      const record = await this.#launcher.ask("start", {
        box: this.folderOf(name),
        stage: this.#stage,
        hide: this.#hidden,
        config: configOf(plan, `/${this.tree.name}/sandboxes/${name}`),
        hand: hands,
        argument,
        "await-vacant": isCrun ? [] : this.tree.folders(`sandboxes/${name}`),
        ...fields,
      });
      const first = parseStarted(record);
      if (first === null) throw new Error(`the launcher answered "${record}"`);
      return first;
    } catch (error) {
      // What this cannot remove, the next recovery will; the first error is the one to report.
      await this.remove(name, null).catch(() => {});
      throw error;
    }
  }

  /** For a box about to be killed. */
  unthrottle(name: string): void {
    for (const { controller, file, value } of fullSpeed(this.tree)) {
      const path = this.tree.folder(controller, "sandboxes", commandCgroupOf(name), file);
      if (existsSync(path)) writeFileSync(path, String(value));
    }
  }

  thaw(name: string): void {
    const { tree } = this;
    for (const it of tree.folders(`sandboxes/${name}`, ["freezer"])) thaw(tree.version, it);
  }

  async remove(name: string, first: FirstProcess | null): Promise<void> {
    const cgroup = commandCgroupOf(name);
    await this.#launcher.ask("remove", {
      box: this.folderOf(name),
      ...(first === null ? {} : { pid: first.pid, "start-ticks": first.startTicks }),
      unthrottle: fullSpeed(this.tree).map((it) => this.settingIn(cgroup, it)),
      cgroup: [...new Set([name, cgroup])].flatMap((it) => this.tree.folders(`sandboxes/${it}`)),
    });
  }

  async pack(name: string, fields: Fields): Promise<void> {
    await this.#launcher.ask("pack", { box: this.folderOf(name), stage: this.#stage, ...fields });
  }

  /** Connects at once, so the caller decides which listener it reaches. */
  connect(name: string, socketName: string): Promise<Socket> {
    return new Promise((resolve, reject) => {
      if (this.#folderFd === null) throw new Error("the driver is closed");
      const socket = connect(`/proc/self/fd/${this.#folderFd}/${name}/${socketName}`);
      socket.on("connect", () => resolve(socket));
      socket.on("error", ({ code }: NodeJS.ErrnoException) => {
        reject(new Error(`the container ${name} does not answer (${code})`));
      });
    });
  }

  /** A pooled box has none. */
  async diskMiBOf(name: string): Promise<number> {
    const disk = await stat(join(this.#folder, name, "disk")).catch(() => null);
    return ((disk?.blocks ?? 0) * 512) / 2 ** 20;
  }

  list(): string[] {
    return readdirSync(this.#folder);
  }

  /** Null for a box that is half-made or half-removed. The process may have ended since. */
  firstProcessOf(name: string): FirstProcess | null {
    return parseStarted(this.#read(name, "started"));
  }

  /** The last that the runtime or the first process wrote to stderr. */
  complaintOf(name: string): string {
    return this.#read(name, "log").trim().slice(-500);
  }

  close(): void {
    if (this.#folderFd !== null) closeSync(this.#folderFd);
    this.#folderFd = null;
  }

  #read(name: string, file: string): string {
    try {
      return readFileSync(join(this.#folder, name, file), "utf8");
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return "";
      throw error;
    }
  }
}
