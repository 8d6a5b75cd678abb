import type { Amount } from "../model.ts";

/** `a/b` gives `a`, `a/b`. */
export function lineage(project: string): string[] {
  const paths: string[] = [];
  for (let end = project.indexOf("/"); end >= 0; end = project.indexOf("/", end + 1)) {
    paths.push(project.slice(0, end));
  }
  paths.push(project);
  return paths;
}

/** `a/b` gives `a`, `a/b`, `a/b/`: its own sandboxes compete as one more of its subprojects. */
export function sharePaths(project: string): string[] {
  return lineage(`${project}/`);
}

export function isWithin(project: string, ancestor: string): boolean {
  if (!project.startsWith(ancestor)) return false;
  return project.length === ancestor.length || project[ancestor.length] === "/";
}

export interface Quota {
  readonly project: string;
  readonly limit: Amount;
}

type Limits = Readonly<Partial<Record<"cpu" | "memory" | "sandboxes", number | undefined>>>;

export function quotasOf(projects: Readonly<Record<string, Limits>>): Quota[] {
  return Object.entries(projects).flatMap(([project, { cpu, memory, sandboxes }]) => {
    if ((cpu ?? memory ?? sandboxes) === undefined) return [];
    const limit = {
      cpuMilli: cpu ?? Infinity,
      memoryMiB: memory ?? Infinity,
      sandboxes: sandboxes ?? Infinity,
    };
    return [{ project, limit }];
  });
}

export function quotasOver(quotas: readonly Quota[], project: string): Quota[] {
  return quotas.filter((quota) => isWithin(project, quota.project));
}
