/** What the placer believes about each node: a stale report, plus its own picks in flight. */
import type { SandboxSpec } from "../model.ts";
import type { Report } from "../protocol.ts";
import { itemAt, makeFifo, popFront, pushBack } from "../support/fifo.ts";
import type { Footprint, Placer, PlacerState, View } from "./state.ts";

export function emptyFootprint(): Footprint {
  return { count: 0, cpuMilli: 0, memoryMiB: 0, diskMiB: 0, gpuMilli: 0 };
}

export function addFootprint(footprint: Footprint, spec: SandboxSpec, count: number): void {
  footprint.count += count;
  footprint.cpuMilli += count * spec.cpuMilli;
  footprint.memoryMiB += count * spec.memoryMiB;
  footprint.diskMiB += count * spec.diskMiB;
  footprint.gpuMilli += count * spec.gpuMilli;
}

function refresh(view: View): void {
  const { report, pending, spec } = view;
  view.sandboxes = report.sandboxes + pending.count;
  view.cpuRequestedMilli = report.cpuRequestedMilli + pending.cpuMilli;
  view.memoryRequestedMiB = report.memoryRequestedMiB + pending.memoryMiB;
  view.cpuPeakMilli = report.cpuPeakMilli + pending.cpuMilli * report.cpuCharge;
  view.memoryPeakMiB = report.memoryPeakMiB + pending.memoryMiB * report.memoryCharge;
  view.load = Math.max(
    view.cpuPeakMilli / spec.cpuMilli,
    view.memoryPeakMiB / spec.memoryMiB,
    view.sandboxes / spec.maxSandboxes,
  );
  if (pending.count === 0 || report.owner !== null) view.owner = report.owner;
}

export function addPick(placer: Placer, view: View, spec: SandboxSpec): void {
  addFootprint(view.pending, spec, 1);
  if (placer.settings.userIsolation) view.owner = spec.user;
  refresh(view);
}

export function dropPick(view: View, spec: SandboxSpec): void {
  addFootprint(view.pending, spec, -1);
  refresh(view);
}

export function notePickAdmitted(view: View, spec: SandboxSpec, serial: number): void {
  if (serial <= view.report.lastSerial) dropPick(view, spec);
  else pushBack(view.admitted, { serial, spec });
}

function addView(state: PlacerState, report: Report): View {
  const view: View = {
    id: report.node,
    spec: report.spec,
    sandboxes: 0,
    cpuRequestedMilli: 0,
    memoryRequestedMiB: 0,
    cpuUsedMilli: 0,
    memoryUsedMiB: 0,
    load: 0,
    cachedLayers: new Set(),
    report,
    staleAtMs: 0,
    refusing: false,
    owner: null,
    cpuPeakMilli: 0,
    memoryPeakMiB: 0,
    pending: emptyFootprint(),
    admitted: makeFifo(),
  };
  state.views[report.node] = view;
  (report.spec.cloud ? state.cloudViews : state.ownViews).push(view);
  return view;
}

export function isLost(state: PlacerState, node: number, epoch: number): boolean {
  return state.lostEpochs.size > 0 && epoch <= (state.lostEpochs.get(node) ?? -1);
}

export function markLost(state: PlacerState, node: number, epoch: number): void {
  if (isLost(state, node, epoch)) return;
  state.lostEpochs.set(node, epoch);
  const view = state.views[node];
  if (view === undefined || view.report.epoch > epoch) return;
  view.staleAtMs = -Infinity;
  while (view.admitted.size > 0) dropPick(view, popFront(view.admitted).spec);
}

/** Returns the node's view, or null if the report is no news. */
export function applyReport(placer: Placer, report: Report): View | null {
  const { state } = placer;
  if (isLost(state, report.node, report.epoch)) return null;
  let view = state.views[report.node];
  if (view === undefined) view = addView(state, report);
  else if (report.epoch > view.report.epoch) markLost(state, report.node, report.epoch - 1);
  else if (report.epoch < view.report.epoch || report.sequence <= view.report.sequence) return null;

  if (report.cachedLayers !== view.report.cachedLayers || view.cachedLayers.size === 0) {
    if (report.cachedLayers !== null) view.cachedLayers = new Set(report.cachedLayers);
  }
  view.report = report;
  view.spec = report.spec;
  view.cpuUsedMilli = report.cpuUsedMilli;
  view.memoryUsedMiB = report.memoryUsedMiB;
  view.staleAtMs = placer.nowMs + report.validForMs;
  view.refusing = false;
  while (view.admitted.size > 0 && itemAt(view.admitted, 0).serial <= report.lastSerial) {
    addFootprint(view.pending, popFront(view.admitted).spec, -1);
  }
  refresh(view);
  const lostAtMs = view.staleAtMs + placer.settings.protocol.lostAfter;
  if (lostAtMs < state.due.healthMs) state.due.healthMs = lostAtMs;
  return view;
}

/** Asks the store to end the epochs of silent nodes. */
export function checkHealth(placer: Placer): void {
  const { state, nowMs } = placer;
  const { lostAfter } = placer.settings.protocol;
  const serving = [...state.ownViews, ...state.cloudViews].filter((it) => it.staleAtMs > -Infinity);
  const silent = serving.filter((view) => view.staleAtMs + lostAfter <= nowMs);
  state.due.healthMs = Infinity;
  for (const { staleAtMs } of serving) {
    const lostAtMs = staleAtMs + lostAfter;
    state.due.healthMs = Math.min(
      state.due.healthMs,
      lostAtMs > nowMs ? lostAtMs : nowMs + lostAfter,
    );
  }
  // When most of a cluster falls silent, this placer is the likelier one to be cut off.
  const stale = serving.filter((view) => view.staleAtMs <= nowMs);
  if (serving.length > 2 && stale.length * 2 > serving.length) return;
  for (const { id, report } of silent) {
    placer.emit({ _tag: "DeclareLost", node: id, epoch: report.epoch });
  }
}
