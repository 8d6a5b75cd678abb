/** Fits a live cluster to a scenario, or says where the given one differs from it. */
import { availableParallelism, freemem } from "node:os";
import { listProjects } from "../lab/live/playable.ts";
import type { Site } from "../lab/live/site.ts";
import { blockOf, differencesBetween } from "../runtime/policy/block.ts";
import type { Scenario } from "../sim/scenario/load.ts";
import { refuse } from "./definition.ts";
import { type LocalShape, withGivenSite, withLocalSite } from "./live-site.ts";

const most = { nodes: 16, projects: 100 };

function sumOf<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((sum, it) => sum + of(it), 0);
}

async function shapeOf(scenario: Scenario, configFile: string | undefined): Promise<LocalShape> {
  const { nodes, cluster, failures, policy } = scenario;
  const hint = "give the scenario a smaller cluster";
  if (nodes.length > most.nodes) refuse(`--local runs at most ${most.nodes} nodes; ${hint}`);
  const [neededMiB, freeMiB] = [sumOf(nodes, (it) => it.memoryLimitMiB), freemem() / 2 ** 20];
  if (neededMiB > freeMiB) {
    refuse(
      `--local needs ${neededMiB} MiB, and this machine has ${Math.floor(freeMiB)} free; ${hint}`,
    );
  }
  if (cluster.placers > 1 || failures.placerEvery || failures.planned.some((it) => it.placers)) {
    refuse("--local runs one gateway, which does not fail; see cluster.placers and failures");
  }
  const projects = await listProjects(scenario);
  if (projects.length > most.projects) refuse(`--local plays at most ${most.projects} projects`);
  const edges = nodes.map(({ spec, memoryLimitMiB }) => [
    ...[`node.cpu=${spec.cpuMilli}m`, `node.memory=${spec.memoryMiB}MiB`],
    ...[`node.headroom=${memoryLimitMiB - spec.memoryMiB}MiB`, `node.disk=${spec.diskMiB}MiB`],
    ...[`node.maxSandboxes=${Math.min(1e6, spec.maxSandboxes)}`, `node.cloud=${spec.cloud}`],
  ]);
  const gateway = [`cluster.lostAfter=${cluster.lostAfter}ms`];
  return { configFile, gateway, edges, policy, projects };
}

async function* differencesFrom(scenario: Scenario, { admin }: Site): AsyncIterable<string> {
  const live = (await admin.nodes.list()).nodes.flatMap(({ load }) => load?.capacity ?? []);
  const planned = scenario.nodes.map(({ spec }) => ({ ...spec, cpu: spec.cpuMilli / 1000 }));
  const [has, wants] = [live, planned].map((nodes) => {
    const [cpu, memoryMiB] = [sumOf(nodes, (it) => it.cpu), sumOf(nodes, (it) => it.memoryMiB)];
    return `${nodes.length} node(s) with ${cpu} cores and ${memoryMiB} MiB for sandboxes`;
  });
  if (has !== wants) yield `The cluster has ${has}, and the scenario ${wants}.`;
  const { policy } = await admin.policy.version((await admin.policy.status()).version);
  const settings = differencesBetween(policy, blockOf(scenario.policy)).map((it) => it.setting);
  if (settings.length > 0) {
    yield `The cluster's policy differs in ${settings.join(", ")}; dsec policy apply changes it.`;
  }
  if ((await listProjects(scenario)).length > 1) yield "All sandboxes are in your key's project.";
}

export async function withSiteFor<A>(
  scenario: Scenario,
  { local, config }: { readonly local: boolean; readonly config: string | undefined },
  signal: AbortSignal,
  use: (site: Site) => Promise<A>,
): Promise<A> {
  if (local) {
    const [cores, own] = [
      sumOf(scenario.nodes, (it) => it.spec.cpuMilli) / 1000,
      availableParallelism(),
    ];
    const notes = cores > own ? [`The nodes' ${cores} cores are this machine's ${own}.`] : [];
    return withLocalSite(await shapeOf(scenario, config), signal, (site) =>
      use({ ...site, notes }),
    );
  }
  if (config !== undefined) refuse("--config needs --local");
  const { nodeEvery, placerEvery, planned } = scenario.failures;
  if (nodeEvery || placerEvery || planned.length > 0) {
    refuse("failures: only a cluster of our own is made to fail; add --local");
  }
  return withGivenSite(async (site) => {
    const notes: string[] = [];
    for await (const note of differencesFrom(scenario, site)) notes.push(note);
    return use({ ...site, notes });
  });
}
