import type { SimulationResult } from "../../sim/result.ts";
import type { Scenario } from "../../sim/scenario/load.ts";
import type { Cost } from "./result.ts";

/** Every node is paid for throughout, but not while only stragglers are left. */
export function costOf(
  { nodes }: Scenario,
  { simulatedSeconds, timeline }: SimulationResult,
): Cost {
  const busySeconds = timeline.stepSeconds * timeline.concurrent.length;
  const hours = Math.min(simulatedSeconds, busySeconds) / 3600;
  const pools = [...new Set(nodes)].map((kind) => {
    const count = nodes.filter((node) => node === kind).length;
    const nodeHours = count * hours;
    const money = kind.pricePerHour === undefined ? null : kind.pricePerHour * nodeHours;
    return { pool: kind.pool, cloud: kind.spec.cloud, nodes: count, nodeHours, money };
  });
  const isPriced = pools.every(({ money }) => money !== null);
  const money = isPriced ? pools.reduce((sum, pool) => sum + pool.money!, 0) : null;
  return { hours, nodeHours: nodes.length * hours, money, pools };
}
