/** What the placer believes about each node: a stale report, plus its own picks in flight. */
import { abilitiesFor, roundingSlack } from "../fit.ts";
import type { NodeSpec, SandboxSpec } from "../model.ts";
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

/** The node's own test, on the assumption that this placer's picks there are all of one job. */
export function hasMemoryFor(view: View, spec: SandboxSpec): boolean {
  const { memoryPeakMiB, memoryCharge, jobs, coverMiB } = view.report;
  const own = jobs.find(({ project, job }) => job === spec.job && project === spec.project);
  const pickedMiB = view.pending.memoryMiB + spec.memoryMiB;
  const uncoveredMiB = own
    ? own.doubt * pickedMiB - own.slackMiB
    : (1 - memoryCharge) * spec.memoryMiB - (coverMiB ?? Infinity);
  const addedMiB = (own?.charge ?? memoryCharge) * pickedMiB + Math.max(0, uncoveredMiB);
  const { overheadMiB } = abilitiesFor(view.spec, spec)!;
  return memoryPeakMiB + addedMiB + overheadMiB <= view.spec.memoryMiB + roundingSlack;
}

function refresh(view: View): void {
  const { report, pending, spec } = view;
  const cpuPeakMilli = report.cpuPeakMilli + pending.cpuMilli * report.cpuCharge;
  const freeMilli = spec.cpuMilli - cpuPeakMilli + roundingSlack;
  view.sandboxes = report.sandboxes + pending.count;
  view.cpuRequestedMilli = report.cpuRequestedMilli + pending.cpuMilli;
  view.memoryRequestedMiB = report.memoryRequestedMiB + pending.memoryMiB;
  view.openSlots = report.openSlots - pending.count;
  view.cpuRoomMilli =
    freeMilli < 0 ? -1 : Math.floor(Math.min(spec.cpuMilli, freeMilli / report.cpuCharge));
  view.memoryRoomMiB = Math.floor(
    spec.memoryMiB - report.memoryPeakMiB - pending.memoryMiB - view.maxOverheadMiB,
  );
  view.diskRoomMiB = spec.diskMiB - report.diskRequestedMiB - pending.diskMiB;
  // A new sparse disk takes nothing yet, so picks in flight do not count against this.
  if (report.diskFreeMiB !== undefined) {
    view.diskRoomMiB = Math.min(view.diskRoomMiB, report.diskFreeMiB);
  }
  view.gpuRoomMilli = spec.gpuMilli - report.gpuRequestedMilli - pending.gpuMilli;
  view.load = Math.max(
    cpuPeakMilli / spec.cpuMilli,
    (report.memoryPeakMiB + pending.memoryMiB * report.memoryCharge) / spec.memoryMiB,
    view.sandboxes / spec.maxSandboxes,
  );
  if (pending.count === 0 || report.owner !== null) view.owner = report.owner;
}

export function addPick(placer: Placer, view: View, spec: SandboxSpec): void {
  addFootprint(view.pending, spec, 1);
  if (placer.settings.userIsolation) view.owner = spec.user;
  // The node will have them soon, which the rest of a burst must know before any report can tell.
  if (placer.policies.placement.readsLayers === true) {
    for (const { id } of spec.layers) view.cachedLayers.add(id);
  }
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

function maxOverheadOf({ backends }: NodeSpec): number {
  return Math.max(0, ...Object.values(backends).map((it) => it?.overheadMiB ?? 0));
}

function addView(state: PlacerState, report: Report): View {
  const view: View = {
    staleAtMs: 0,
    refusing: false,
    owner: null,
    openSlots: 0,
    cpuRoomMilli: 0,
    memoryRoomMiB: 0,
    diskRoomMiB: 0,
    gpuRoomMilli: 0,
    spec: report.spec,
    load: 0,
    id: report.node,
    sandboxes: 0,
    cpuRequestedMilli: 0,
    memoryRequestedMiB: 0,
    cpuUsedMilli: 0,
    memoryUsedMiB: 0,
    cachedLayers: new Set(report.cachedLayers),
    report,
    maxOverheadMiB: maxOverheadOf(report.spec),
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
  view.staleAtMs = -1;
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

  if (report.layersVersion !== view.report.layersVersion || report.epoch !== view.report.epoch) {
    view.cachedLayers = new Set(report.cachedLayers);
  }
  view.report = report;
  if (view.spec !== report.spec) view.maxOverheadMiB = maxOverheadOf(report.spec);
  view.spec = report.spec;
  view.cpuUsedMilli = report.cpuUsedMilli;
  view.memoryUsedMiB = report.memoryUsedMiB;
  view.staleAtMs = Math.ceil(placer.nowMs + report.validForMs);
  view.refusing = false;
  while (view.admitted.size > 0 && itemAt(view.admitted, 0).serial <= report.lastSerial) {
    addFootprint(view.pending, popFront(view.admitted).spec, -1);
  }
  refresh(view);
  return view;
}
