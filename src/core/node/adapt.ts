/** Works out again the parts of a saved node that depend on its rules. */
import type { Rules } from "../machine.ts";
import type { OvercommitPolicy } from "../policies/types.ts";
import { addSpec, emptyTally } from "../quota/amount.ts";
import type { PolicySettings } from "../settings.ts";
import { itemsOf } from "../support/serial-table.ts";
import { countPercentile, type Gauge, makeGauge } from "./gauge.ts";
import { appraiseJobs, countEvidence, countWarming, noGrowth } from "./growth.ts";
import { hasBeenReady, requeueWarmUps } from "./holdings.ts";
import { ownerOf } from "./owner.ts";
import { changeLevel, type Percentile } from "./percentile.ts";
import { percentileFor } from "./records.ts";
import type { NodeState } from "./state.ts";
import { armTimer } from "./timeouts.ts";
import { isRead } from "./usage.ts";

function freshGauge(policy: OvercommitPolicy, old: Gauge): Gauge {
  const { capacity, warmingRequested, warmingUsed, settledRequested, settledUsed } = old;
  const sums = { warmingRequested, warmingUsed, settledRequested, settledUsed };
  return { ...makeGauge(policy, capacity), ...sums, workingRequested: old.workingRequested };
}

function freshPercentile(policy: OvercommitPolicy, level: number, atMs: number): Percentile | null {
  const percentile = percentileFor(policy);
  if (percentile !== null) changeLevel(percentile, 1, 0, level, atMs);
  return percentile;
}

function withFreshPredictors(old: NodeState, { settings, policies }: Rules): NodeState {
  const { cpu, memory } = policies.overcommit;
  const gauges = { cpu: freshGauge(cpu, old.cpu), memory: freshGauge(memory, old.memory) };
  const state: NodeState = { ...old, ...gauges, spare: [] };
  for (const sandbox of itemsOf(state.sandboxes)) {
    const ranMs = Math.max(-1, Math.ceil(state.sampledAtMs) - sandbox.stalledMs);
    sandbox.cpuPercentile = freshPercentile(cpu, sandbox.cpuMilli, ranMs);
    sandbox.memoryPercentile = freshPercentile(memory, sandbox.memoryMiB, ranMs);
    if (sandbox.standing === "settled") {
      countPercentile(state.cpu, sandbox.cpuPercentile, 1);
      countPercentile(state.memory, sandbox.memoryPercentile, 1);
    }
    // Fixed ratios time no warm-ups.
    if (!old.cpu.learns && !old.memory.learns && hasBeenReady(sandbox)) {
      sandbox.dueMs = sandbox.readyAtMs + sandbox.stalledMs + settings.warmUp.period;
    }
  }
  requeueWarmUps(state);
  return state;
}

function recountGrowth(state: NodeState, { settings }: Rules): void {
  const sandboxes = itemsOf(state.sandboxes);
  for (const { job } of sandboxes) Object.assign(job, noGrowth);
  state.warmingJobs.length = 0;
  for (const sandbox of state.memory.learns ? sandboxes : []) {
    const { standing, job, spec } = sandbox;
    if (standing !== "paused") countEvidence(sandbox, 1);
    if (standing === "warming") countWarming({ state, settings }, job, spec.memoryMiB);
  }
  appraiseJobs({ state, settings });
}

function recountProjects(state: NodeState, rules: Rules): void {
  for (const row of state.projects.values()) {
    Object.assign(row.tally, emptyTally());
    row.sent = null;
  }
  if (!isRead({ ...rules, state })) return;
  for (const { stage, job, spec } of itemsOf(state.sandboxes)) {
    if (stage !== "reserved") addSpec(job.project.tally, spec, 1);
  }
}

function moveTimers(state: NodeState, { settings }: Rules, before: PolicySettings): void {
  const sandboxes = itemsOf(state.sandboxes);
  const longerMs = Math.ceil(settings.warmUp.period - before.warmUp.period);
  if (longerMs !== 0) {
    for (const it of sandboxes) if (hasBeenReady(it)) it.dueMs += longerMs;
    requeueWarmUps(state);
  }
  for (const it of sandboxes) if (it.pausedAtMs >= 0) armTimer({ state, settings }, it);
  for (const it of state.pools.values()) {
    it.windowEndsAtMs += settings.pool.window - before.pool.window;
  }
  state.usageDueMs += settings.protocol.usagePeriod - before.protocol.usagePeriod;
}

export function adaptNode(
  saved: NodeState,
  rules: Rules,
  policiesDiffer: boolean,
  before?: PolicySettings,
): NodeState {
  if (before !== undefined) moveTimers(saved, rules, before);
  const state = policiesDiffer ? withFreshPredictors(saved, rules) : saved;
  if (policiesDiffer) recountGrowth(state, rules);
  recountProjects(state, rules);
  state.owner = rules.settings.userIsolation ? ownerOf(itemsOf(state.sandboxes)) : null;
  return state;
}
