/** Opens the cluster that a live run plays on: the one at `DSEC_URL`, or one of its own. */
import { availableParallelism, freemem } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { loadPolicyModule } from "../config/policy-module.ts";
import type { PolicySettings } from "../core/settings.ts";
import { listProjects } from "../lab/live/playable.ts";
import { importPlayer } from "../lab/live/player.ts";
import { type Clients, readMemoryMiB, type Site, warmUp } from "../lab/live/site.ts";
import { LocalCluster, type LocalPlan } from "../runtime/local-cluster.ts";
import { blockOf, differencesBetween } from "../runtime/policy/block.ts";
import { packModule } from "../runtime/policy/module-files.ts";
import { programPath } from "../runtime/programs.ts";
import { Dsec, type DsecOptions } from "../sdk/index.ts";
import type { Scenario } from "../sim/scenario/load.ts";
import { flag, refuse } from "./definition.ts";

const most = { nodes: 16, projects: 100 };
const followPeriodMs = 50;
const lookPeriodMs = { kernel: 20, reports: 250 };

export const configFlag = flag(
  "--config",
  "FILE",
  "For the local daemons, such as a VM kernel. Without it they run containers and calls.",
);

export interface LocalShape {
  readonly configFile: string | undefined;
  readonly gateway: readonly string[];
  readonly edges: LocalPlan["edges"];
  readonly policy: PolicySettings;
  readonly projects: readonly string[];
}

async function withClients<A>(
  use: (open: (options: DsecOptions) => Promise<Clients>) => Promise<A>,
): Promise<A> {
  const opened: Dsec[] = [];
  const open = async (options: DsecOptions): Promise<Clients> => {
    const [dsec, creator] = [new Dsec(options), new Dsec({ ...options, retryMs: 0 })];
    opened.push(creator, dsec);
    await importPlayer(dsec, programPath("dsec-player"));
    return { dsec, creator };
  };
  return use(open).finally(() => Promise.all(opened.map((it) => it[Symbol.asyncDispose]())));
}

async function putInForce({ policy: cluster }: Dsec, policy: PolicySettings): Promise<void> {
  const module = policy.module && packModule(await loadPolicyModule(policy.module));
  const { after } = await cluster.apply({ policy: blockOf(policy), module: module || undefined });
  for (;;) {
    const { gateways, edges } = await cluster.status();
    const all = [...gateways, ...edges].map(({ following }) => following);
    const failure = all.find((it) => it?.tried === after.version && it.failure)?.failure;
    if (failure) refuse(`the policy was refused: ${failure}`);
    if (all.every((it) => it?.version === after.version)) return;
    await sleep(followPeriodMs);
  }
}

export function withLocalSite<A>(
  { configFile, gateway, edges, policy, projects }: LocalShape,
  signal: AbortSignal,
  use: (site: Site) => Promise<A>,
): Promise<A> {
  if (process.geteuid?.() !== 0) refuse("a local cluster needs root on Linux");
  const drivers = configFile === undefined ? ["node.drivers=[oci]"] : [];
  const plan = {
    ...{ bin: fileURLToPath(new URL("main.js", import.meta.url)), configFile },
    // Nothing is learnt from the warm-up.
    gateway: ["policy={overcommit: none}", ...gateway],
    edges: edges.map((set) => [...drivers, ...set]),
  };
  return LocalCluster.use(plan, (cluster) =>
    withClients(async (open) => {
      const { url, apiKey } = cluster;
      const clients = new Map([["default", await open({ url, apiKey })]]);
      const admin = clients.get("default")!.dsec;
      for (const project of projects.filter((it) => !clients.has(it))) {
        clients.set(
          project,
          await open({ url, apiKey: (await admin.keys.create(project)).secret }),
        );
      }
      await warmUp(admin, signal);
      await putInForce(admin, policy);
      const power = {
        cut: (node: number) => cluster.crashEdge(node),
        restore: (node: number) => cluster.repairEdge(node),
      };
      const lookAtMemoryMiB = (): Promise<number> =>
        sleep(lookPeriodMs.kernel).then(() => cluster.readMemoryMiB());
      const clientsOf = (project: string): Clients => clients.get(project)!;
      return use({ admin, clientsOf, lookAtMemoryMiB, power, notes: [] });
    }),
  );
}

export function withGivenSite<A>(use: (site: Site) => Promise<A>): Promise<A> {
  return withClients(async (open) => {
    const clients = await open({});
    const admin = clients.dsec;
    const lookAtMemoryMiB = (): Promise<number> =>
      sleep(lookPeriodMs.reports).then(() => readMemoryMiB(admin));
    return use({ admin, clientsOf: () => clients, lookAtMemoryMiB, notes: [] });
  });
}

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
