/** Settings that are each valid, but together could never finish. */
import { maxOpenSandboxes } from "../host/guest.ts";
import { Sampler } from "./distribution.ts";
import type { NodePlan } from "./nodes.ts";
import type { ScenarioFile } from "./schema.ts";

export type Problem = readonly [path: readonly (string | number)[], cause: string];

export const maxViews = 1_000_000;
const maxGeneratedSandboxes = 1_000_000_000;

function* clusterProblems(
  { cluster }: ScenarioFile,
  nodes: readonly NodePlan[],
): Iterable<Problem> {
  if (nodes.every(({ spec }) => spec.cloud)) {
    yield [["cluster", "pools"], "expected at least one node that is not a cloud node"];
  }
  if (nodes.some(({ spec }) => spec.cpuMilli <= 0)) {
    yield [["costs", "reservedCpu"], "it leaves a node no CPU"];
  }
  if (nodes.length * cluster.placers > maxViews) {
    yield [["cluster", "placers"], `nodes times placers may be at most ${maxViews}`];
  }
}

function* timingProblems({ costs, policy }: ScenarioFile): Iterable<Problem> {
  const { replyTimeout, reservationTtl, leaseTerm } = policy.protocol;
  for (const delay of ["messageDelay", "storeDelay"] as const) {
    if (2 * costs[delay] < replyTimeout) continue;
    yield [["costs", delay], "no answer would come within policy.protocol.replyTimeout"];
  }
  const toCommitMs = 2 * (costs.messageDelay + costs.storeDelay) + 1;
  if (toCommitMs >= reservationTtl) {
    yield [
      ["policy", "protocol", "reservationTtl"],
      "every reservation would lapse before its commit",
    ];
  }
  if (2 * toCommitMs >= leaseTerm) {
    yield [["policy", "protocol", "leaseTerm"], "every lease would end before it could be used"];
  }
}

/** By the median job, which is enough to catch a slip of a few zeros. */
function* sizeProblems({
  workload: { generator, trace, resample },
}: ScenarioFile): Iterable<Problem> {
  if (trace !== undefined && resample?.into === undefined) return;
  let total = 0;
  for (const [index, { size, inFlight, count }] of generator.jobs.entries()) {
    const path = ["workload", "generator", "jobs", index];
    const medianSize = generator.scale * new Sampler(size).at(0.5);
    total += medianSize * count * generator.repeat;
    if (medianSize * new Sampler(inFlight).at(0.5) > maxOpenSandboxes) {
      yield [path, `one job would have more than ${maxOpenSandboxes} sandboxes open at once`];
    }
    if (total > maxGeneratedSandboxes) {
      yield [path, `the jobs would make more than ${maxGeneratedSandboxes} sandboxes`];
    }
  }
}

export function firstProblem(file: ScenarioFile, nodes: readonly NodePlan[]): Problem | undefined {
  return [...clusterProblems(file, nodes), ...timingProblems(file), ...sizeProblems(file)][0];
}
