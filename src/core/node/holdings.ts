/** What the node's sandboxes hold, kept as running sums. */
import { roundingSlack } from "../fit.ts";
import type { LearnedOvercommit } from "../policies/types.ts";
import type { Sample, SandboxUse } from "../protocol.ts";
import { itemAt, popFront, pushBack } from "../support/fifo.ts";
import { find, itemsOf } from "../support/serial-table.ts";
import { countPercentile, learn, peakOf, requestedOf } from "./gauge.ts";
import { appraise, appraiseJobs, countEvidence, countWarming } from "./growth.ts";
import { joinJob, leaveJob } from "./jobs.ts";
import { countLayer } from "./layers.ts";
import { changeLevel } from "./percentile.ts";
import type { Node, NodeState, Sandbox } from "./state.ts";

function countUse({ cpu, memory }: NodeState, sandbox: Sandbox, sign: 1 | -1): void {
  if (memory.learns) countEvidence(sandbox, sign);
  if (sandbox.standing === "warming") {
    if (sandbox.cpuMilli > 0) cpu.workingRequested += sign * sandbox.spec.cpuMilli;
    cpu.warmingUsed += sign * sandbox.cpuMilli;
    memory.warmingUsed += sign * sandbox.memoryMiB;
  } else {
    cpu.settledUsed += sign * sandbox.cpuMilli;
    memory.settledUsed += sign * sandbox.memoryMiB;
    countPercentile(cpu, sandbox.cpuPercentile, sign);
    countPercentile(memory, sandbox.memoryPercentile, sign);
  }
}

function countStanding(node: Node, sandbox: Sandbox, sign: 1 | -1): void {
  const { state } = node;
  const { spec } = sandbox;
  state.hasNews = true;
  if (sandbox.standing === "paused") {
    state.fixedMiB += sign * sandbox.residualMiB;
    state.paused += sign;
    return;
  }
  countUse(state, sandbox, sign);
  if (sandbox.standing === "settled") {
    state.cpu.settledRequested += sign * spec.cpuMilli;
    state.memory.settledRequested += sign * spec.memoryMiB;
    return;
  }
  state.cpu.warmingRequested += sign * spec.cpuMilli;
  state.memory.warmingRequested += sign * spec.memoryMiB;
  if (state.memory.learns) countWarming(node, sandbox.job, sign * spec.memoryMiB);
}

export function setStanding(node: Node, sandbox: Sandbox, standing: Sandbox["standing"]): void {
  countStanding(node, sandbox, -1);
  sandbox.standing = standing;
  countStanding(node, sandbox, 1);
}

export function hold(node: Node, sandbox: Sandbox, sign: 1 | -1): void {
  const { state } = node;
  if (sign > 0) joinJob(state, sandbox);
  else leaveJob(state, sandbox);
  state.reported.changes++;
  countStanding(node, sandbox, sign);
  state.diskMiB += sign * sandbox.spec.diskMiB;
  state.gpuMilli += sign * sandbox.spec.gpuMilli;
  state.fixedMiB += sign * sandbox.abilities.overheadMiB;
  for (const layer of sandbox.spec.layers) countLayer(state, layer, sign);
}

export function setUse(
  node: Node,
  sandbox: Sandbox,
  use: Omit<SandboxUse, "serial" | "idleForMs">,
): void {
  if (sandbox.standing === "paused") return;
  const { cpu, memory } = node.policies.overcommit as Record<"cpu" | "memory", LearnedOvercommit>;
  const { cpuPercentile, memoryPercentile } = sandbox;
  // Time in pauses is no evidence.
  const ranMs = Math.ceil(node.nowMs) - sandbox.stalledMs;
  countUse(node.state, sandbox, -1);
  if (cpuPercentile && use.cpuMilli !== sandbox.cpuMilli) {
    changeLevel(cpuPercentile, cpu.percentile!, sandbox.cpuMilli, use.cpuMilli, ranMs);
  }
  if (memoryPercentile && use.memoryMiB !== sandbox.memoryMiB) {
    changeLevel(memoryPercentile, memory.percentile!, sandbox.memoryMiB, use.memoryMiB, ranMs);
  }
  sandbox.cpuMilli = use.cpuMilli;
  sandbox.memoryMiB = use.memoryMiB;
  sandbox.coldMiB = use.coldMiB;
  countUse(node.state, sandbox, 1);
}

export function beginWarmUp({ state, settings, nowMs }: Node, sandbox: Sandbox): void {
  if (!state.cpu.learns && !state.memory.learns) return;
  sandbox.dueMs = Math.ceil(nowMs + settings.warmUp.period);
  pushBack(state.warming, sandbox.serial);
  pushBack(state.warmingDueMs, sandbox.dueMs);
}

/** Lines up all that have become ready and are still warming, by their `dueMs`. */
export function requeueWarmUps(state: NodeState): void {
  const { warming, warmingDueMs } = state;
  warming.size = warmingDueMs.size = 0;
  if (!state.cpu.learns && !state.memory.learns) return;
  const sandboxes = itemsOf(state.sandboxes).filter(
    (sandbox) => sandbox.standing === "warming" && hasBeenReady(sandbox),
  );
  for (const { serial, dueMs } of sandboxes.sort((a, b) => a.dueMs - b.dueMs)) {
    pushBack(warming, serial);
    pushBack(warmingDueMs, dueMs);
  }
}

export function hasBeenReady({ stage }: Sandbox): boolean {
  return stage !== "reserved" && stage !== "queued" && stage !== "starting";
}

export function hasSample(state: NodeState): boolean {
  return state.sampledAtMs > -Infinity;
}

export function relearn(node: Node, sample: Sample): void {
  const { state, settings } = node;
  while (state.warming.size > 0 && itemAt(state.warmingDueMs, 0) <= node.nowMs) {
    const sandbox = find(state.sandboxes, popFront(state.warming));
    const dueMs = popFront(state.warmingDueMs);
    if (sandbox?.dueMs !== dueMs || sandbox.standing !== "warming") continue;
    sandbox.hasGrown = true;
    setStanding(node, sandbox, "settled");
  }
  const { cpu, memory } = node.policies.overcommit;
  // The first look at adopted sandboxes must not weigh as much as a long history.
  const elapsedMs = hasSample(state)
    ? sample.atMs - state.sampledAtMs
    : settings.protocol.samplePeriod;
  if ("predictPeak" in cpu) {
    const priorCharge = settings.warmUp.cpuCharge;
    learn(state.cpu, cpu, { used: sample.cpuMilli, elapsedMs, priorCharge });
  }
  if ("predictPeak" in memory) {
    const used = sample.memoryMiB - state.fixedMiB - state.poolMiB;
    learn(state.memory, memory, { used, elapsedMs, priorCharge: settings.warmUp.memoryCharge });
    appraiseJobs(node);
  }
}

export function memoryPeakMiB(state: NodeState): number {
  return peakOf(state.memory, state.coverMiB) + state.fixedMiB + state.poolMiB;
}

export type Newcomer = Pick<Sandbox, "spec" | "job">;

export function memoryPeakAllows(node: Node, { spec, job }: Newcomer, extraMiB: number): boolean {
  const { state } = node;
  const { memory } = state;
  if (memory.learns && job.warmingMiB === 0) appraise(node, job);
  const coverMiB = Math.max(state.coverMiB, job.doubt * (job.warmingMiB + spec.memoryMiB));
  const charge = memory.learns ? job.charge : memory.warmingCharge;
  const peakMiB = peakOf(memory, coverMiB) + charge * spec.memoryMiB;
  return (
    peakMiB + state.fixedMiB + state.poolMiB + extraMiB <= state.spec.memoryMiB + roundingSlack
  );
}

/** Whether the predicted peaks stay within the node, with one more sandbox that is yet to grow. */
export function peaksAllow(node: Node, newcomer: Newcomer, extraMiB: number): boolean {
  const { state } = node;
  const cpuPeakMilli = peakOf(state.cpu, 0) + state.cpu.warmingCharge * newcomer.spec.cpuMilli;
  return (
    cpuPeakMilli <= state.spec.cpuMilli + roundingSlack &&
    memoryPeakAllows(node, newcomer, extraMiB)
  );
}

/** While every request could be met at once, high use is no danger and the ladder stays off. */
export function isOvercommitted(state: NodeState, extraMiB: number): boolean {
  const heldMiB = requestedOf(state.memory) + state.fixedMiB + state.memory.foreignUsed;
  return heldMiB + extraMiB > state.spec.memoryMiB;
}
