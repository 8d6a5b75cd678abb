/** Turns the `cluster:` block into one plan for each node. */
import type { Backend, BackendAbilities, NodeSpec } from "../../core/model.ts";
import { defaultHeadroomMiB } from "../../core/sampling.ts";
import type { Costs } from "./costs.ts";
import type { Cluster, Pool } from "./schema.ts";

export interface NodePlan {
  readonly pool: string;
  readonly physicalCpuMilli: number;
  readonly physicalMemoryMiB: number;
  /** Where the kernel kills. */
  readonly memoryLimitMiB: number;
  readonly pricePerHour?: number | undefined;
  readonly spec: NodeSpec;
}

const defaultNodes = 160;

/** Rounds running totals, so that the counts add up exactly. */
function scaled(pools: readonly Pool[], total: number): Pool[] {
  const written = pools.reduce((sum, pool) => sum + (pool.cloud ? 0 : pool.nodes), 0);
  let before = 0;
  return pools.map((pool) => {
    if (pool.cloud) return pool;
    const from = Math.round((before * total) / written);
    before += pool.nodes;
    return { ...pool, nodes: Math.round((before * total) / written) - from };
  });
}

export function poolsOf(cluster: Cluster, listed: readonly Pool[]): readonly Pool[] {
  const pools = [...cluster.pools, ...listed];
  if (pools.some((pool) => !pool.cloud && pool.nodes > 0)) {
    return cluster.nodes === undefined ? pools : scaled(pools, cluster.nodes);
  }
  const nodes = cluster.nodes ?? (pools.length > 0 ? 0 : defaultNodes);
  return [{ name: "nodes", nodes, cloud: false }, ...pools];
}

function abilitiesOf(backend: Backend, costs: Costs): BackendAbilities {
  const isCall = backend === "fncall";
  const { coldShare, overhead } = costs[backend];
  return { pause: !isCall, reclaim: coldShare > 0, pool: isCall, overheadMiB: overhead };
}

export function planNodes(cluster: Cluster, pools: readonly Pool[], costs: Costs): NodePlan[] {
  return pools.flatMap((pool, index) => {
    const physicalCpuMilli = pool.cpu ?? cluster.cpu;
    const physicalMemoryMiB = pool.memory ?? cluster.memory;
    const offered = pool.backends ?? cluster.backends;
    const spec: NodeSpec = {
      cpuMilli: physicalCpuMilli - costs.reservedCpu,
      memoryMiB: Math.ceil(physicalMemoryMiB * (1 - costs.reservedMemoryShare)),
      diskMiB: pool.disk ?? cluster.disk,
      gpuMilli: pool.gpus ?? cluster.gpus,
      maxSandboxes: pool.maxSandboxes ?? cluster.maxSandboxes,
      labels: { ...cluster.labels, ...pool.labels },
      cloud: pool.cloud,
      backends: Object.fromEntries(offered.map((it) => [it, abilitiesOf(it, costs)])),
    };
    const headroomMiB = cluster.headroom ?? defaultHeadroomMiB(spec.memoryMiB, physicalMemoryMiB);
    const plan = {
      pool: pool.name ?? `pool ${index + 1}`,
      physicalCpuMilli,
      physicalMemoryMiB,
      memoryLimitMiB: spec.memoryMiB + headroomMiB,
      pricePerHour: pool.pricePerHour ?? cluster.pricePerHour,
      spec,
    };
    return new Array<NodePlan>(pool.nodes).fill(plan);
  });
}
