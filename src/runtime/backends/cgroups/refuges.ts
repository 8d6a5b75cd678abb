/**
 * systemd, a container runtime and the kubelet each stop a daemon by killing what is in its cgroup,
 * and on v1 each looks in other hierarchies. So what outlives the daemon must leave it in all.
 */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { folderOfMember, type Hierarchy, mountedHierarchies } from "./hierarchy.ts";

export interface Refuge {
  readonly hierarchy: Hierarchy;
  readonly folder: string;
  /** The cgroup that this process was in. */
  readonly origin: string;
}

/** A new v1 cpuset is empty, and takes no process until it has CPUs and memory nodes. */
export function inheritCpuset(folder: string): void {
  for (const file of ["cpuset.cpus", "cpuset.mems"]) {
    if (readFileSync(join(folder, file), "utf8").trim() !== "") continue;
    writeFileSync(join(folder, file), readFileSync(join(folder, "..", file)));
  }
}

function originIn(hierarchy: Hierarchy, membership: string): string | null {
  const origins = hierarchy.options.map((it) => folderOfMember(membership, it, [hierarchy]));
  return origins.find((it) => it !== null) ?? null;
}

function canMake({ mountPoint, options }: Hierarchy, path: readonly string[]): boolean {
  try {
    mkdirSync(join(mountPoint, ...path), { recursive: true });
    if (!options.includes("cpuset")) return true;
    path.forEach((_, at) => inheritCpuset(join(mountPoint, ...path.slice(0, at + 1))));
    return true;
  } catch {
    // It is read-only. All else works without it.
    return false;
  }
}

/** Makes this cgroup in each hierarchy in which this process is not at the top. */
export function makeRefuges(...path: string[]): Refuge[] {
  const membership = readFileSync("/proc/self/cgroup", "utf8");
  return mountedHierarchies().flatMap((hierarchy) => {
    const origin = originIn(hierarchy, membership);
    const isHeld = origin !== null && origin !== hierarchy.mountPoint;
    const folder = join(hierarchy.mountPoint, ...path);
    return isHeld && canMake(hierarchy, path) ? [{ hierarchy, folder, origin }] : [];
  });
}
