/** Scenarios with limits lifted: one at a time to find what binds, or all for a yardstick. */
import * as Schema from "effect/Schema";
import { PolicySettings } from "../../core/settings.ts";
import type { Scenario } from "../../sim/scenario/load.ts";
import type { NodePlan } from "../../sim/scenario/nodes.ts";
import type { Resource } from "./result.ts";

// The most that a scenario may ask for.
const endless = { cpuMilli: 1e12, sizeMiB: 2 ** 40, count: 1e9, perSecond: 2 ** 40 };

/** What every added node brings more of. */
export const roomOnNodes = ["cpu", "memory", "disk", "gpus", "slots", "start-rate"] as const;

function withNodes(scenario: Scenario, change: (node: NodePlan) => NodePlan): Scenario {
  const changed = new Map([...new Set(scenario.nodes)].map((node) => [node, change(node)]));
  // The cloud pool does not grow with the cluster, so it stays as it is.
  const nodes = scenario.nodes.map((node) => (node.spec.cloud ? node : changed.get(node)!));
  return { ...scenario, nodes };
}

function withSpec(scenario: Scenario, part: Partial<NodePlan["spec"]>): Scenario {
  return withNodes(scenario, (node) => ({
    ...node,
    physicalCpuMilli: part.cpuMilli ?? node.physicalCpuMilli,
    physicalMemoryMiB: part.memoryMiB ?? node.physicalMemoryMiB,
    memoryLimitMiB: part.memoryMiB ?? node.memoryLimitMiB,
    spec: { ...node.spec, ...part },
  }));
}

function withoutStartLimits(scenario: Scenario): Scenario {
  const costs = { ...scenario.costs };
  for (const backend of ["fncall", "container", "microvm", "vm"] as const) {
    costs[backend] = { ...costs[backend], startsPerSecond: 1e12, stopsPerSecond: undefined };
  }
  const limits = { maxConcurrentStarts: endless.count, maxStartBacklog: endless.count };
  return { ...scenario, costs, policy: { ...scenario.policy, ...limits } };
}

function withBandwidth(scenario: Scenario, storageBandwidth: number): Scenario {
  const own = { networkBandwidth: endless.perSecond, diskBandwidth: endless.perSecond };
  return { ...scenario, costs: { ...scenario.costs, ...own, storageBandwidth } };
}

const relaxations: Record<Resource, (scenario: Scenario) => Scenario> = {
  cpu: (it) => withSpec(it, { cpuMilli: endless.cpuMilli }),
  memory: (it) => withSpec(it, { memoryMiB: endless.sizeMiB }),
  disk: (it) => withSpec(it, { diskMiB: endless.sizeMiB }),
  gpus: (it) =>
    withNodes(it, (node) =>
      node.spec.gpuMilli > 0 ? { ...node, spec: { ...node.spec, gpuMilli: endless.count } } : node,
    ),
  slots: (it) => withSpec(it, { maxSandboxes: endless.count }),
  "start-rate": withoutStartLimits,
  "layer-bandwidth": (it) => withBandwidth(it, endless.perSecond),
  quota: (it) => {
    const projects = Object.entries(it.policy.projects).map(
      ([name, { weight }]) => [name, { weight }] as const,
    );
    return { ...it, policy: { ...it.policy, projects: Object.fromEntries(projects) } };
  },
};

export function relaxed(scenario: Scenario, resources: readonly Resource[]): Scenario {
  return resources.reduce((it, resource) => relaxations[resource](it), scenario);
}

/** Rules for a shortage decide nothing without one, so scenarios that differ in them become equal. */
function policyWithoutShortage({ nodes, policy }: Scenario): PolicySettings {
  const usual = Schema.decodeSync(PolicySettings)({ overcommit: { name: "none" } });
  const hasCloud = nodes.some(({ spec }) => spec.cloud);
  // A cloud node can still fill up, and a quota can still make requests wait.
  const { overcommit, pressure, warmUp } = hasCloud ? policy : usual;
  const { queueing } = hasCloud || Object.keys(policy.projects).length > 0 ? policy : usual;
  return {
    ...usual,
    ...policy,
    ...{ module: undefined, overcommit, pressure, warmUp, queueing },
    placement: { name: "random" },
    userIsolation: false,
    pool: { ...policy.pool, maxSize: endless.count },
  };
}

/**
 * One endless node of each own kind, which never fails. What more nodes cannot buy stays: quotas,
 * start costs, the storage's bandwidth and the cloud pool.
 */
export function unlimited(scenario: Scenario): Scenario {
  const { nodes, failures, costs } = scenario;
  const small: Scenario = {
    ...scenario,
    nodes: [
      ...new Set(nodes.filter(({ spec }) => !spec.cloud)),
      ...nodes.filter(({ spec }) => spec.cloud),
    ],
    failures: { ...failures, nodeEvery: undefined, placerEvery: undefined, planned: [] },
    policy: policyWithoutShortage(scenario),
  };
  return withBandwidth(relaxed(small, roomOnNodes), costs.storageBandwidth);
}
