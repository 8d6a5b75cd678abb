/** Limits that are set while a cluster runs, beside those of its policy. */
import type { PolicySettings } from "../settings.ts";

export const resources = ["cpu", "memory", "sandboxes"] as const;
export type Resource = (typeof resources)[number];

/** In thousandths of a core, MiB and sandboxes. What is left out has no limit of its own. */
export type Limits = Readonly<Partial<Record<Resource, number | undefined>>>;

export function tighter(a: Limits, b: Limits): Limits {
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
