/** Where this machine mounts its cgroups: v1, hybrid (which counts as v1) or v2. */
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";

export interface Hierarchy {
  readonly version: 1 | 2;
  /** The mount's options, which on v1 name its controllers. */
  readonly options: readonly string[];
  readonly mountPoint: string;
  /** The cgroup that is mounted there: not the top one if we are in a container ourselves. */
  readonly root: string;
}

function unescapeOctal(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, code: string) =>
    String.fromCharCode(parseInt(code, 8)),
  );
}

export function parseHierarchies(mountInfo: string): Hierarchy[] {
  return mountInfo.split("\n").flatMap((line) => {
    const [mount = "", source = ""] = line.split(" - ");
    const [type, , options = ""] = source.split(" ");
    if (type !== "cgroup" && type !== "cgroup2") return [];
    const [root = "", mountPoint = ""] = mount.split(" ").slice(3, 5).map(unescapeOctal);
    return [{ version: type === "cgroup" ? 1 : 2, options: options.split(","), mountPoint, root }];
  });
}

let mounted: readonly Hierarchy[] | undefined;

/** Read once: beside a Docker Engine the mount table has thousands of lines. */
export function mountedHierarchies(): readonly Hierarchy[] {
  return (mounted ??= parseHierarchies(readFileSync("/proc/self/mountinfo", "utf8")));
}

/** The v1 hierarchy that has this controller, or else the v2 one, which may have it. */
export function hierarchyOf(
  controller: string,
  hierarchies = mountedHierarchies(),
): Hierarchy | undefined {
  return (
    hierarchies.find((it) => it.version === 1 && it.options.includes(controller)) ??
    hierarchies.find((it) => it.version === 2)
  );
}

/** `membership` is the text of /proc/PID/cgroup. Null if that cgroup is not mounted here. */
export function folderOfMember(
  membership: string,
  controller: string,
  hierarchies = mountedHierarchies(),
): string | null {
  const hierarchy = hierarchyOf(controller, hierarchies);
  if (hierarchy === undefined) return null;
  const listed = hierarchy.version === 1 ? controller : "";
  for (const line of membership.split("\n")) {
    const [, controllers, path] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    if (path === undefined || !controllers?.split(",").includes(listed)) continue;
    const below = relative(hierarchy.root, path);
    const isOutside = [path, below].some((it) => it.split("/").includes(".."));
    return isOutside ? null : join(hierarchy.mountPoint, below);
  }
  return null;
}
