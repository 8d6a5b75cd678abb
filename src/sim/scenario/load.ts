import { basename, extname } from "node:path";
import { loadConfig, type Loaded } from "../../config/load.ts";
import { loadNamedModule, resolvedPolicy } from "../../config/policy-module.ts";
import { InputError } from "../../core/errors.ts";
import type { OwnPolicies } from "../../core/policies/types.ts";
import { firstProblem, type Problem } from "./checks.ts";
import { type NodePlan, planNodes, poolsOf } from "./nodes.ts";
import { maxNodes, type Pool, ScenarioFile } from "./schema.ts";

/** Checked, with defaults filled in and file names made absolute. */
export interface Scenario extends ScenarioFile {
  readonly name: string;
  readonly nodes: readonly NodePlan[];
  /** Of the source of `policy.module`, if there is one. */
  readonly policyModuleHash?: string;
}

export interface ScenarioSource {
  /** A YAML or JSON file. */
  readonly file?: string | undefined;
  /** The same content as an object, in place of a file. */
  readonly value?: unknown;
  /** `PATH=VALUE` strings, as for `--set`. */
  readonly set?: readonly string[] | undefined;
}

async function listedPools(loaded: Loaded<ScenarioFile>): Promise<Pool[]> {
  const { nodeList } = loaded.value.cluster;
  if (nodeList === undefined) return [];
  const { readOpenbNodes } = await import("../trace/formats/openb.ts");
  const pools = await readOpenbNodes(loaded.resolvePath(["cluster", "nodeList"], nodeList));
  return pools.map(({ count, cpuMilli, memoryMiB, gpuMilli, labels }) => ({
    name: [`${cpuMilli / 1000} cores`, ...Object.values(labels)].join(", "),
    nodes: count,
    cpu: cpuMilli,
    memory: memoryMiB,
    gpus: gpuMilli,
    labels,
    cloud: false,
  }));
}

/** Rejects with an `InputError`. `own` is what the scenario's `policy.module` exports. */
export async function readScenarioAndPolicies({
  file,
  value,
  set,
}: ScenarioSource): Promise<{ scenario: Scenario; own: OwnPolicies }> {
  const loaded = loadConfig(ScenarioFile, { file, value, overrides: set, includes: ["costs"] });
  const refuse = (...[path, cause]: Problem): never => {
    throw new InputError({ message: `${loaded.placeOf(path)}: ${path.join(".")}: ${cause}` });
  };
  const { cluster, costs, workload } = loaded.value;
  const pools = poolsOf(cluster, await listedPools(loaded));
  const total = pools.reduce((sum, pool) => sum + pool.nodes, 0);
  if (total > maxNodes) refuse(["cluster"], `${total} nodes, but the limit is ${maxNodes}`);
  const nodes = planNodes(cluster, pools, costs);
  const problem = firstProblem(loaded.value, nodes);
  if (problem !== undefined) refuse(...problem);
  const trace = workload.trace && loaded.resolvePath(["workload", "trace"], workload.trace);
  const namedAfter = file ?? trace ?? "default";
  const name = loaded.value.name ?? basename(namedAfter, extname(namedAfter));
  const policy = resolvedPolicy(loaded);
  const scenario = { ...loaded.value, name, nodes, policy, workload: { ...workload, trace } };
  const module = await loadNamedModule(loaded);
  if (module === undefined) return { scenario, own: {} };
  return { scenario: { ...scenario, policyModuleHash: module.hash }, own: module.policies };
}

/** Plain data. The policy module is run too, so that a mistake in it shows before any work. */
export async function readScenario(source: ScenarioSource): Promise<Scenario> {
  return (await readScenarioAndPolicies(source)).scenario;
}
