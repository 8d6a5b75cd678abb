/**
 * How much memory each job's newcomers will come to need. Rollouts of one job resemble each other,
 * so those that this node has measured give a range for the rest: from what they use to what they
 * may grow to. With none measured, it runs from nothing to the whole request. A job is charged the
 * node's own charge, kept within that range, and the node keeps room for any one job to reach the top.
 */
import type { Rules } from "../machine.ts";
import type { JobGrowth, JobRow, NodeState, Sandbox } from "./state.ts";

type Where = Pick<Rules, "settings"> & { readonly state: NodeState };

export const noGrowth: JobGrowth = {
  warmingMiB: 0,
  charge: 1,
  doubt: 0,
  measured: 0,
  settledRequestedMiB: 0,
  settledUsedMiB: 0,
  youngRequestedMiB: 0,
  youngUsedMiB: 0,
};

export function countEvidence(sandbox: Sandbox, sign: 1 | -1): void {
  const { job, memoryMiB } = sandbox;
  // One that still waits for its first command says nothing about those that have had theirs.
  if (sandbox.cpuMilli === 0) return;
  job.measured += sign;
  if (sandbox.standing === "settled") {
    job.settledRequestedMiB += sign * sandbox.spec.memoryMiB;
    job.settledUsedMiB += sign * memoryMiB;
  } else {
    job.youngRequestedMiB += sign * sandbox.spec.memoryMiB;
    job.youngUsedMiB += sign * memoryMiB;
  }
}

/** The share of their requests that the job's measured sandboxes need, if the young grow so. */
function needOf(job: JobRow, margin: number, grownMiB: number): number {
  const { settledRequestedMiB, youngRequestedMiB } = job;
  const settledMiB = Math.min(settledRequestedMiB, margin * job.settledUsedMiB);
  const youngMiB = Math.min(youngRequestedMiB, Math.max(margin * job.youngUsedMiB, grownMiB));
  return (settledMiB + youngMiB) / (settledRequestedMiB + youngRequestedMiB);
}

/** Sets the job's `charge` and `doubt`. */
export function appraise({ state: { memory }, settings: { warmUp } }: Where, job: JobRow): void {
  let least = 0;
  let most = 1;
  // Sandboxes of no job need not resemble each other.
  if (warmUp.perJob && job.name !== "" && job.settledRequestedMiB + job.youngRequestedMiB > 0) {
    // What the overcommit policy adds to the use of the whole node, it adds to each job's.
    const peakMiB = memory.settledCharge * memory.settledRequested;
    const margin = memory.settledUsed > 0 ? Math.max(1, peakMiB / memory.settledUsed) : 1;
    const grownMiB = warmUp.growth === undefined ? Infinity : warmUp.growth * job.youngUsedMiB;
    least = needOf(job, margin, 0);
    // The next may be unlike all so far, so one more counts as using its whole request.
    const likely = (job.measured * needOf(job, margin, grownMiB) + 1) / (job.measured + 1);
    most = Math.max(likely, warmUp.leastCover);
  }
  job.charge = Math.min(most, Math.max(least, memory.warmingCharge));
  job.doubt = warmUp.coverLargestJob ? most - job.charge : 0;
}

function countCharged(state: NodeState, job: JobRow, deltaMiB: number): void {
  state.memory.jobsExtra += (job.charge - state.memory.warmingCharge) * deltaMiB;
  state.coverMiB = Math.max(state.coverMiB, job.doubt * job.warmingMiB);
}

export function countWarming(where: Where, job: JobRow, deltaMiB: number): void {
  if (deltaMiB === 0) return;
  const { state } = where;
  const { warmingJobs } = state;
  if (job.warmingMiB === 0) {
    appraise(where, job);
    warmingJobs.push(job);
  }
  job.warmingMiB += deltaMiB;
  countCharged(state, job, deltaMiB);
  if (job.warmingMiB > 0) return;
  warmingJobs[warmingJobs.indexOf(job)] = warmingJobs.at(-1)!;
  warmingJobs.pop();
  if (warmingJobs.length === 0) state.memory.jobsExtra = state.coverMiB = 0;
}

/** Between two calls a warming job's charge stands still, so that an offer costs a product. */
export function appraiseJobs(where: Where): void {
  const { state } = where;
  state.memory.jobsExtra = state.coverMiB = 0;
  for (const job of state.warmingJobs) {
    appraise(where, job);
    countCharged(state, job, job.warmingMiB);
  }
}
