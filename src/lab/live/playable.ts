/** The part of a scenario that a live load plays. A comparison simulates just that. */
import type { Scenario } from "../../sim/scenario/load.ts";
import { withWorkload } from "../../sim/workload/open.ts";

export const unplayedNote =
  "Every sandbox has the same tiny image and writes no files, so layers and disks play no part.";

export function asPlayable(scenario: Scenario): Scenario {
  const { workload, costs } = scenario;
  const [first, ...rest] = workload.generator.jobs.map((job) => ({
    ...job,
    images: { ...job.images, bases: 1, baseSize: 1, workspaces: 0, toolkits: 0 },
    files: undefined,
  }));
  const generator = { ...workload.generator, jobs: [first!, ...rest] as const };
  return {
    ...scenario,
    workload: { ...workload, generator, files: { ...workload.files, writes: 0 } },
    costs: { ...costs, layers: { ...costs.layers, loading: "cached", residentShare: 0 } },
  };
}

export function listProjects(scenario: Scenario): Promise<string[]> {
  return withWorkload(scenario, async ({ source }) => {
    const { resample, generator } = scenario.workload;
    if (resample?.sandboxes !== undefined) return ["default"];
    if (!("batches" in source)) return [...new Set(generator.jobs.flatMap((it) => it.projects))];
    const projects = new Set<string>();
    for await (const rows of source.batches()) {
      for (const { project = "default" } of rows) projects.add(project);
    }
    return [...projects];
  });
}
