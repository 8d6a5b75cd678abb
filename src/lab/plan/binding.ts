/** Finds the resource that binds, by repeating a run that missed with limits lifted. */
import type { SimulationResult } from "../../sim/result.ts";
import type { Scenario } from "../../sim/scenario/load.ts";
import { type Binding, type Resource, resourceNames } from "./result.ts";
import { shortfall, type Trial, type Trials } from "./trials.ts";

export function listResources(resources: readonly Resource[], joint: string): string {
  return resources.map((it) => resourceNames[it]).join(` ${joint} `);
}

/** Leaves out what the run cannot have been short of, as each costs a simulation. */
export function suspectsOf({ nodes, policy }: Scenario, result: SimulationResult): Resource[] {
  const { resources, layers, placement } = result;
  const diskGiB = resources.peakDiskRequestedGiB + layers.fetchedGiB + layers.cacheHitShare;
  const isSuspect: Record<Resource, boolean> = {
    cpu: true,
    memory: true,
    disk: diskGiB > 0 || result.losses.unplaceable > 0,
    gpus: nodes.some(({ spec }) => spec.gpuMilli > 0),
    slots: nodes.some(
      ({ spec }) => spec.maxSandboxes <= result.peakConcurrent + placement.peakWaiting,
    ),
    "start-rate":
      result.startLatencySeconds.max > 0 || placement.peakWaiting >= policy.maxStartBacklog,
    "layer-bandwidth": layers.fetchedGiB > 0,
    quota: Object.values(policy.projects).some(
      (it) => (it.cpu ?? it.memory ?? it.sandboxes) !== undefined,
    ),
  };
  return (Object.keys(isSuspect) as Resource[]).filter((it) => isSuspect[it]);
}

async function filterInTurn<T>(
  items: readonly T[],
  test: (item: T) => Promise<boolean>,
): Promise<T[]> {
  const kept: T[] = [];
  for (const item of items) if (await test(item)) kept.push(item);
  return kept;
}

/** Any change may cure a narrow miss by luck, so the cures are compared on a smaller cluster. */
async function rank(trials: Trials, missed: Trial, cures: Resource[]): Promise<Resource[]> {
  if (cures.length < 2) return cures;
  const harder = { nodes: Math.max(1, Math.floor(0.75 * missed.nodes)), load: missed.load };
  const left = new Map<Resource, number>();
  for (const it of cures) left.set(it, shortfall(await trials.run(harder, missed.seed, [it])));
  return cures.toSorted((a, b) => left.get(a)! - left.get(b)!);
}

export async function findBinding(trials: Trials, missed: Trial): Promise<Binding> {
  const { nodes, load, seed } = missed;
  const suspects = suspectsOf(await trials.scenarioAt(missed, seed), missed.result);
  const meetsWith = async (lifted: Resource[]): Promise<boolean> =>
    (await trials.run({ nodes, load }, seed, lifted)).met;
  const found = (resources: Resource[], evidence: string): Binding => ({
    resource: resources[0] ?? null,
    resources,
    evidence: `The run that missed ${evidence}.`,
  });

  const cures = await rank(trials, missed, await filterInTurn(suspects, (it) => meetsWith([it])));
  if (cures.length > 0) {
    const others = suspects.filter((it) => !cures.includes(it));
    const not = others.length > 0 ? `, but not with unlimited ${listResources(others, "or")}` : "";
    return found(cures, `meets the SLO with unlimited ${listResources(cures, "or")}${not}`);
  }
  if (!(await meetsWith(suspects))) {
    return found([], `still does with unlimited ${listResources(suspects, "and")}`);
  }
  // Several are short at once. Put back each limit that the SLO can bear.
  let needed = suspects;
  for (const resource of suspects) {
    const rest = needed.filter((it) => it !== resource);
    if (await meetsWith(rest)) needed = rest;
  }
  return found(needed, `meets the SLO with unlimited ${listResources(needed, "and")} together`);
}
