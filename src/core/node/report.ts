import type { Closure, Report } from "../protocol.ts";
import { peakOf, requestedOf } from "./gauge.ts";
import { memoryPeakMiB } from "./holdings.ts";
import { refusesFor } from "./pressure.ts";
import type { JobRow, Node, NodeState } from "./state.ts";

const plentyOfRoomBelowLoad = 0.7;
const noJobs: Report["jobs"] = [];
const newsShare = 0.02;

export function openSlots(node: Node): number {
  const { state } = node;
  // A stale sample means full, never free.
  const isClosed = node.nowMs >= state.staleAtMs || state.nextEpoch > state.epoch;
  if (isClosed || state.isDraining === true || state.waking.size > 0 || refusesFor(node, 0))
    return 0;
  const startSlots = node.settings.maxStartBacklog - state.notReady;
  return Math.max(0, Math.min(startSlots, state.spec.maxSandboxes - state.sandboxes.size));
}

/** For a node with no open slot. */
function closureOf(node: Node): Closure {
  const { state } = node;
  if (state.nextEpoch > state.epoch) return "fenced";
  if (state.isDraining === true) return "draining";
  if (node.nowMs >= state.staleAtMs) return "stale";
  if (refusesFor(node, 0)) return "pressure";
  if (state.waking.size > 0) return "resuming";
  return state.sandboxes.size >= state.spec.maxSandboxes ? "slots" : "starts";
}

function loadOf(state: NodeState): number {
  const { spec } = state;
  return Math.max(
    peakOf(state.cpu, 0) / spec.cpuMilli,
    memoryPeakMiB(state) / spec.memoryMiB,
    state.diskMiB / (spec.diskMiB || 1),
    state.sandboxes.size / spec.maxSandboxes,
  );
}

function notableJobsOf(state: NodeState): Report["jobs"] {
  const { coverMiB, memory, spec } = state;
  const leastMiB = newsShare * spec.memoryMiB;
  const isCovering = coverMiB > 0 && memoryPeakMiB(state) >= spec.memoryMiB / 2;
  const isNotable = ({ warmingMiB, charge, doubt }: JobRow): boolean =>
    (isCovering && doubt * warmingMiB >= coverMiB / 2) ||
    Math.abs(charge - memory.warmingCharge) * warmingMiB >= leastMiB;
  if (!state.warmingJobs.some(isNotable)) return noJobs;
  return state.warmingJobs.filter(isNotable).map(({ project, name, warmingMiB, charge, doubt }) => {
    const slackMiB = coverMiB - doubt * warmingMiB;
    return { project: project.project, job: name, charge, doubt, slackMiB };
  });
}

function validForMs({ state, settings, nowMs }: Node): number {
  const { staleAfter, samplePeriod, reportPeriod } = settings.protocol;
  return Math.max(state.staleAtMs - nowMs, Math.max(samplePeriod, reportPeriod) + staleAfter);
}

function hasFreeDiskMoved({ diskFreeMiB, reported }: NodeState): boolean {
  if (diskFreeMiB === undefined) return false;
  return Math.abs(diskFreeMiB - (reported.diskFreeMiB ?? Infinity)) > newsShare * diskFreeMiB;
}

/**
 * A node with plenty of room keeps small changes to itself for a while. Placers add their own
 * picks to its last report, so they lose little, and they hear far less.
 */
export function reportIfNews(node: Node): void {
  const { state, nowMs } = node;
  const { reported } = state;
  const { staleAfter, reportPeriod } = node.settings.protocol;
  const load = openSlots(node) < node.settings.maxStartBacklog / 2 ? 1 : loadOf(state);
  const validUntilMs = nowMs + validForMs(node);
  const nextChanceMs = state.staleAtMs - staleAfter;
  const isNews =
    state.reportsEveryChange ||
    nextChanceMs > reported.dueMs ||
    validUntilMs < reported.validUntilMs ||
    Math.max(load, reported.load) > plentyOfRoomBelowLoad ||
    Math.abs(load - reported.load) > newsShare ||
    reported.changes > newsShare * state.sandboxes.size ||
    reported.gpuMilli !== state.gpuMilli ||
    reported.layersVersion !== state.layersVersion ||
    hasFreeDiskMoved(state);
  if (!isNews) return;
  if (state.diskFreeMiB !== undefined) reported.diskFreeMiB = state.diskFreeMiB;
  reported.load = load;
  reported.gpuMilli = state.gpuMilli;
  reported.layersVersion = state.layersVersion;
  reported.validUntilMs = validUntilMs;
  reported.dueMs = nowMs + reportPeriod;
  reported.changes = 0;
  node.emit(makeReport(node));
}

export function makeReport(node: Node): Report {
  const { state } = node;
  let report: Report = {
    _tag: "Report",
    node: state.id,
    epoch: state.epoch,
    sequence: ++state.sequence,
    spec: state.spec,
    validForMs: validForMs(node),
    lastSerial: state.sandboxes.lastSerial,
    openSlots: openSlots(node),
    sandboxes: state.sandboxes.size,
    cpuRequestedMilli: requestedOf(state.cpu),
    memoryRequestedMiB: requestedOf(state.memory),
    diskRequestedMiB: state.diskMiB,
    gpuRequestedMilli: state.gpuMilli,
    cpuUsedMilli: state.cpuUsedMilli,
    memoryUsedMiB: state.memoryUsedMiB,
    cpuPeakMilli: peakOf(state.cpu, 0),
    memoryPeakMiB: memoryPeakMiB(state),
    cpuCharge: state.cpu.warmingCharge,
    memoryCharge: state.memory.warmingCharge,
    jobs: notableJobsOf(state),
    coverMiB: state.memory.learns && node.settings.warmUp.coverLargestJob ? state.coverMiB : null,
    owner: state.owner,
    layersVersion: state.layersVersion,
    cachedLayers: state.cachedLayers,
  };
  if (state.reportsClosure === true && report.openSlots === 0) {
    report = { ...report, closure: closureOf(node) };
  }
  return state.diskFreeMiB === undefined ? report : { ...report, diskFreeMiB: state.diskFreeMiB };
}
