/** Limits that are set while a cluster runs, beside those of its policy. */
import type { ProjectUsage } from "../protocol.ts";
import type { PolicySettings } from "../settings.ts";
import { addAmount, type Tally, tallyOf } from "./amount.ts";
import { lineage } from "./projects.ts";

export const resources = ["cpu", "memory", "sandboxes"] as const;
export type Resource = (typeof resources)[number];

/** In thousandths of a core, MiB and sandboxes. What is left out has no limit of its own. */
export type Limits = Readonly<Partial<Record<Resource, number | undefined>>>;

function tighter(a: Limits, b: Limits): Limits {
  const least: Partial<Record<Resource, number>> = {};
  for (const resource of resources) {
    const limit = Math.min(a[resource] ?? Infinity, b[resource] ?? Infinity);
    if (limit < Infinity) least[resource] = limit;
  }
  return least;
}

/** The settings with more limits, by project. Where both have one, the tighter holds. */
export function withLimits(
  settings: PolicySettings,
  limits: ReadonlyMap<string, Limits>,
): PolicySettings {
  if (limits.size === 0) return settings;
  const projects = new Map(Object.entries(settings.projects));
  for (const [project, own] of limits) {
    const set = projects.get(project) ?? { weight: 1 };
    projects.set(project, { weight: set.weight, ...tighter(set, own) });
  }
  return { ...settings, projects: Object.fromEntries(projects) };
}

function tightestOf({ projects }: PolicySettings, paths: readonly string[]): Limits {
  return paths.reduce<Limits>((least, path) => tighter(least, projects[path] ?? {}), {});
}

/** The most that a project could use, if the others under the same limits used nothing. */
export function limitsOver(settings: PolicySettings, project: string): Limits {
  return tightestOf(settings, lineage(project));
}

/**
 * The most that a project may be given. Siblings may each be given all of it: a limit reserves
 * nothing, and the ledger holds them together to every limit above them.
 */
export function limitsAbove(settings: PolicySettings, project: string): Limits {
  return tightestOf(settings, lineage(project).slice(0, -1));
}

export function firstExcess(limits: Limits, bound: Limits): Resource | undefined {
  return resources.find((it) => (limits[it] ?? 0) > (bound[it] ?? Infinity));
}

/** By project: what it and all projects below it use. */
export function usageWithin(live: readonly ProjectUsage[]): Map<string, Tally> {
  const used = new Map<string, Tally>();
  for (const { project, amount } of live) {
    for (const path of lineage(project)) addAmount(tallyOf(used, path), amount, 1);
  }
  return used;
}
