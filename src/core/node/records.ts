/**
 * Sandbox records are recycled, which spares the garbage collector most of its work. So nothing
 * may keep a record past its sandbox's end: queues hold serials.
 */
import { abilitiesFor } from "../fit.ts";
import type { OvercommitPolicy } from "../policies/types.ts";
import type { Newcomer } from "./holdings.ts";
import { clearPercentile, makePercentile, type Percentile } from "./percentile.ts";
import type { Node, Sandbox } from "./state.ts";

export function percentileFor(policy: OvercommitPolicy): Percentile | null {
  return "percentile" in policy && policy.percentile !== undefined ? makePercentile() : null;
}

/** What a sample reads comes first, so that it shares a cache line. */
function makeRecord({ state, policies }: Node, { spec, job }: Newcomer): Sandbox {
  return {
    serial: 0,
    stage: "reserved",
    standing: "warming",
    pausedAtMs: -1,
    stalledMs: 0,
    cpuMilli: 0,
    memoryMiB: 0,
    coldMiB: 0,
    idle: false,
    cpuPercentile: percentileFor(policies.overcommit.cpu),
    memoryPercentile: percentileFor(policies.overcommit.memory),
    spec,
    job,
    abilities: abilitiesFor(state.spec, spec)!,
    lease: null,
    goal: "run",
    outcome: "stopped",
    hasGrown: false,
    dueMs: 0,
    readyAtMs: 0,
    activeAtMs: 0,
    heapIndex: -1,
    residualMiB: 0,
    reliefMiB: 0,
  };
}

function clear({ state }: Node, sandbox: Sandbox, { spec, job }: Newcomer): Sandbox {
  sandbox.stage = "reserved";
  sandbox.standing = "warming";
  sandbox.goal = "run";
  sandbox.pausedAtMs = -1;
  sandbox.stalledMs = sandbox.readyAtMs = sandbox.activeAtMs = 0;
  sandbox.cpuMilli = sandbox.memoryMiB = sandbox.coldMiB = sandbox.residualMiB = 0;
  sandbox.idle = sandbox.hasGrown = false;
  if (sandbox.cpuPercentile) clearPercentile(sandbox.cpuPercentile);
  if (sandbox.memoryPercentile) clearPercentile(sandbox.memoryPercentile);
  sandbox.spec = spec;
  sandbox.job = job;
  sandbox.abilities = abilitiesFor(state.spec, spec)!;
  return sandbox;
}

/** The record of a reservation. */
export function takeRecord(node: Node, newcomer: Newcomer, serial: number): Sandbox {
  const spare = node.state.spare.pop();
  const sandbox = spare === undefined ? makeRecord(node, newcomer) : clear(node, spare, newcomer);
  sandbox.serial = serial;
  return sandbox;
}
