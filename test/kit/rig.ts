import { join } from "node:path";
import { folderWith } from "../cli/bin.ts";

export const moduleOf = (source) => join(folderWith({ "mine.ts": source }), "mine.ts");

/** Sizes of a scenario that a generator made. */
export function sizeOf({ cluster, workload }) {
  const sum = (items, amount) => items.reduce((total, it) => total + amount(it), 0);
  return {
    nodes: cluster.nodes ?? sum(cluster.pools, (pool) => pool.nodes),
    sandboxes: sum(workload.generator.jobs, (job) => job.count * job.size),
  };
}

/** So that no test hangs on the default policy. */
export const named = ["policy.placement=power-of-k", "policy.overcommit=per-resource"];

/** The twins take most of a run's time, and are of no use in the search for another violation. */
export function twinsUnless(invariant) {
  const twins = ["deterministic", "restorable"];
  return twins.includes(invariant) ? [] : twins;
}
