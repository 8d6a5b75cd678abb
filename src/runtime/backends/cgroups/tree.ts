/**
 * The cgroups of one edge, in every hierarchy that it uses:
 *
 *     dsec-EDGE               the limits of all together
 *       agents                agents and launchers, out of reach of any sandbox's limits
 *       sandboxes/NAME        the commands of one container
 *       sandboxes/vm_NAME     one VMM
 */
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import type { Blueprint, DriverContext } from "../driver.ts";
import { type Hierarchy, hierarchyOf, mountedHierarchies } from "./hierarchy.ts";
import { inheritCpuset, makeRefuges, type Refuge } from "./refuges.ts";
import { openCgroupReader } from "./usage.ts";

/** What a sandbox cannot do without. On v2 `cpuacct` is a part of every cgroup. */
export const neededControllers = ["memory", "cpu", "cpuacct", "pids"] as const;
/** On v1 alone: a pause needs the first, runc the second, and the JVM the third. */
const v1Extras = ["freezer", "devices", "cpuset"] as const;
export type Controller = (typeof neededControllers)[number] | (typeof v1Extras)[number];

export interface Setting {
  readonly controller: Controller;
  readonly file: string;
  readonly value: string | number;
}

export interface CgroupTree {
  readonly version: 1 | 2;
  /** The top cgroup's name. */
  readonly name: string;
  /** Whether the kernel counts swap, and so has the file that limits it. */
  readonly countsSwap: boolean;
  /** Whether a cgroup can have idle priority: since Linux 5.15. */
  readonly hasIdle: boolean;
  /** `agents` in every hierarchy where the daemon has a cgroup, whether or not limits need it. */
  readonly refuges: readonly Refuge[];
  /** The folder of a cgroup below the top one. Throws for an extra that is not mounted. */
  folder(controller: Controller, ...path: string[]): string;
  /** One folder for each hierarchy that has any of these controllers; by default, of all. */
  folders(path: string, controllers?: readonly Controller[]): string[];
}

const cpuPeriodMicros = 100_000;
const maxPids = 4 * 2 ** 20;

function clamp(value: number, least: number, most: number): number {
  return Math.min(most, Math.max(least, Math.round(value)));
}

function sizeSettings(version: 1 | 2, memoryMiB: number, pids: number): [Setting, Setting] {
  const file = version === 1 ? "memory.limit_in_bytes" : "memory.max";
  return [
    { controller: "memory", file, value: clamp(memoryMiB * 2 ** 20, 0, Number.MAX_SAFE_INTEGER) },
    { controller: "pids", file: "pids.max", value: clamp(pids, 1, maxPids) },
  ];
}

/** For a new cgroup, in an order that the kernel accepts. Its CPU period is the default. */
export function limitsOf(
  { version, countsSwap }: Pick<CgroupTree, "version" | "countsSwap">,
  { cpuMilli, memoryMiB, pids }: Pick<Blueprint, "cpuMilli" | "memoryMiB" | "pids">,
): Setting[] {
  const [memory, tasks] = sizeSettings(version, memoryMiB, pids);
  const quotaMicros = clamp((cpuMilli * cpuPeriodMicros) / 1000, 1000, 2 ** 40);
  if (version === 1) {
    const swap = countsSwap
      ? { ...memory, file: "memory.memsw.limit_in_bytes" }
      : { ...memory, file: "memory.swappiness", value: 0 };
    const cpu: Setting[] = [
      { controller: "cpu", file: "cpu.cfs_quota_us", value: quotaMicros },
      { controller: "cpu", file: "cpu.shares", value: clamp(cpuMilli * 1.024, 2, 2 ** 18) },
    ];
    return [memory, swap, tasks, ...cpu];
  }
  const swap = countsSwap ? [{ ...memory, file: "memory.swap.max", value: 0 }] : [];
  const cpu: Setting[] = [
    { controller: "cpu", file: "cpu.max", value: `${quotaMicros} ${cpuPeriodMicros}` },
    { controller: "cpu", file: "cpu.weight", value: clamp(cpuMilli / 10, 1, 10_000) },
  ];
  return [memory, ...swap, tasks, ...cpu];
}

export function noCpuLimit(version: 1 | 2): Setting {
  return version === 1
    ? { controller: "cpu", file: "cpu.cfs_quota_us", value: -1 }
    : { controller: "cpu", file: "cpu.max", value: "max" };
}

/** The file that a process of one thread writes "0" to. `tasks` spares v1 a machine-wide lock. */
export function joinFile(version: 1 | 2, folder: string): string {
  return join(folder, version === 1 ? "tasks" : "cgroup.procs");
}

/** The files by which a process joins these cgroups, and leaves the daemon's in other hierarchies. */
export function joinFiles(tree: CgroupTree, folders: readonly string[]): string[] {
  const others = tree.refuges.filter(
    ({ hierarchy }) => !folders.some((it) => it.startsWith(`${hierarchy.mountPoint}/`)),
  );
  return [
    // First, in case one of them is a second mount of the same hierarchy.
    ...others.map(({ hierarchy, folder }) => joinFile(hierarchy.version, folder)),
    ...folders.map((it) => joinFile(tree.version, it)),
  ];
}

function enableControllers(folder: string): void {
  const file = join(folder, "cgroup.subtree_control");
  const enabled = readFileSync(file, "utf8").split(/\s/);
  const missing = ["cpu", "memory", "pids"].filter((it) => !enabled.includes(it));
  if (missing.length > 0) writeFileSync(file, missing.map((it) => `+${it}`).join(" "));
}

function findMountPoints(hierarchies: readonly Hierarchy[]): Map<Controller, string> {
  const version = hierarchyOf("memory", hierarchies)?.version;
  const mountPoints = new Map<Controller, string>();
  for (const controller of [...neededControllers, ...v1Extras]) {
    const hierarchy = hierarchyOf(controller, hierarchies);
    if (hierarchy !== undefined && hierarchy.version === version) {
      mountPoints.set(controller, hierarchy.mountPoint);
    }
  }
  return mountPoints;
}

/** False if more is in use. v1 refuses such a limit, but v2 would kill until it holds. */
function trySetMemory({ version }: CgroupTree, folder: string, { file, value }: Setting): boolean {
  if (version === 2) {
    const reader = openCgroupReader(version, folder, folder);
    const { memoryMiB } = reader.read();
    reader.close();
    if (memoryMiB * 2 ** 20 > Number(value)) return false;
  }
  try {
    writeFileSync(join(folder, file), String(value));
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EBUSY") return false;
    throw error;
  }
}

function setTotals(tree: CgroupTree, { limits, warn }: DriverContext): void {
  // Sandboxes meet their common limit first, which leaves the agents room.
  const totals = {
    "": sizeSettings(tree.version, limits.memoryMiB, limits.pids),
    sandboxes: sizeSettings(
      tree.version,
      limits.memoryMiB - Math.min(256, limits.memoryMiB / 16),
      limits.pids - Math.min(8192, limits.pids / 8),
    ),
  };
  for (const [path, [memory, tasks]] of Object.entries(totals)) {
    writeFileSync(tree.folder("pids", path, tasks.file), String(tasks.value));
    if (!trySetMemory(tree, tree.folder("memory", path), memory)) {
      warn("Running sandboxes use more memory than the new limit, so the old limit stays.");
    }
  }
}

/** Makes what is missing of the tree, and sets its limits. */
export function openCgroupTree(context: DriverContext): CgroupTree {
  const name = `dsec-${context.edgeName}`;
  const version = hierarchyOf("memory")?.version ?? 2;
  const mountPoints = findMountPoints(mountedHierarchies());
  const folder: CgroupTree["folder"] = (controller, ...path) => {
    const mountPoint = mountPoints.get(controller);
    if (mountPoint === undefined) throw new Error(`no ${controller} cgroup is mounted`);
    return join(mountPoint, name, ...path);
  };
  const folders: CgroupTree["folders"] = (path, controllers = [...mountPoints.keys()]) => [
    ...new Set(controllers.filter((it) => mountPoints.has(it)).map((it) => folder(it, path))),
  ];
  for (const controller of neededControllers) folder(controller);
  if (version === 2) enableControllers(folder("memory", ".."));
  for (const path of ["", "agents", "sandboxes"]) {
    const isNew = !existsSync(folder("memory", path));
    for (const it of folders(path)) mkdirSync(it, { recursive: true });
    if (version === 2 && path !== "agents") enableControllers(folder("memory", path));
    if (version === 1) folders(path, ["cpuset"]).forEach(inheritCpuset);
    // Before Linux 5.11, a v1 limit does not by default cover the cgroups below it.
    if (version === 1 && isNew) writeFileSync(folder("memory", path, "memory.use_hierarchy"), "1");
  }
  const swapFile = version === 1 ? "memory.memsw.limit_in_bytes" : "memory.swap.max";
  const countsSwap = existsSync(folder("memory", swapFile));
  const hasIdle = existsSync(folder("cpu", "cpu.idle"));
  const refuges = makeRefuges(name, "agents");
  const tree = { version, name, countsSwap, hasIdle, refuges, folder, folders };
  setTotals(tree, context);
  return tree;
}

/** No sandbox's id has an underscore. */
export const vmPrefix = "vm_";

export function listSandboxCgroups(tree: CgroupTree): string[] {
  return listCgroups(tree).filter((it) => !it.startsWith(vmPrefix));
}

export function listVmCgroups(tree: CgroupTree): string[] {
  return listCgroups(tree).filter((it) => it.startsWith(vmPrefix));
}

/** The names below `sandboxes`, in any hierarchy. */
function listCgroups(tree: CgroupTree): string[] {
  const entries = tree
    .folders("sandboxes")
    .flatMap((it) => readdirSync(it, { withFileTypes: true }));
  return [...new Set(entries.filter((it) => it.isDirectory()).map((it) => it.name))];
}

/** Removes the tree, unless a sandbox is left in it. */
export function removeTreeIfEmpty(tree: CgroupTree): void {
  if (!existsSync(tree.folder("memory")) || listCgroups(tree).length > 0) return;
  // An earlier daemon may have had other refuges.
  const tops = mountedHierarchies().map(({ mountPoint }) => join(mountPoint, tree.name));
  const folders = ["agents", "sandboxes", ""].flatMap((path) => tops.map((it) => join(it, path)));
  for (const folder of folders.filter(existsSync)) {
    try {
      rmdirSync(folder);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "EBUSY") return;
      if (code !== "ENOENT") throw error;
    }
  }
}
