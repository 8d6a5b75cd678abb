/** Opens the cluster that a live run plays on: the one at `DSEC_URL`, or one of its own. */
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { loadPolicyModule } from "../config/policy-module.ts";
import type { PolicySettings } from "../core/settings.ts";
import { importPlayer } from "../lab/live/player.ts";
import { type Clients, readMemoryMiB, type Site, warmUp } from "../lab/live/site.ts";
import { LocalCluster, type LocalPlan } from "../runtime/local-cluster.ts";
import { blockOf } from "../runtime/policy/block.ts";
import { packModule } from "../runtime/policy/module-files.ts";
import { programPath } from "../runtime/programs.ts";
import { Dsec, type DsecOptions } from "../sdk/index.ts";
import { flag, refuse } from "./definition.ts";
import { membersOf, troubleLines } from "./policy-text.ts";
import { untilFollowed } from "./policy-wait.ts";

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
  await cluster.apply({ policy: blockOf(policy), module: module || undefined });
  const members = membersOf(await untilFollowed(cluster, "all"));
  const behind = members.filter((it) => it.following?.version !== it.wanted);
  if (behind.length > 0) refuse(`the policy is not in force: ${troubleLines(behind).join("; ")}`);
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
