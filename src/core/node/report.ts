import type { Report } from "../protocol.ts";
import { peakOf, requestedOf } from "./gauge.ts";
import { memoryPeakMiB } from "./holdings.ts";
import { refusesFor } from "./pressure.ts";
import type { Node } from "./state.ts";

export function openSlots(node: Node): number {
  const { state } = node;
  // A stale sample means full, never free.
  const isClosed = node.nowMs >= state.staleAtMs || state.nextEpoch > state.epoch;
  if (isClosed || state.waking.size > 0 || refusesFor(node, 0)) return 0;
  const startSlots = node.settings.maxStartBacklog - state.notReady;
  return Math.max(0, Math.min(startSlots, state.spec.maxSandboxes - state.sandboxes.size));
}

export function makeReport(node: Node): Report {
  const { state } = node;
  const { staleAfter, samplePeriod } = node.settings.protocol;
  const freshForMs = state.staleAtMs - node.nowMs;
  return {
    _tag: "Report",
    node: state.id,
    epoch: state.epoch,
    sequence: ++state.sequence,
    spec: state.spec,
    validForMs: freshForMs > 0 ? freshForMs : samplePeriod + staleAfter,
    lastSerial: state.sandboxes.lastSerial,
    openSlots: openSlots(node),
    sandboxes: state.sandboxes.size,
    cpuRequestedMilli: requestedOf(state.cpu),
    memoryRequestedMiB: requestedOf(state.memory),
    diskRequestedMiB: state.diskMiB,
    gpuRequestedMilli: state.gpuMilli,
    cpuUsedMilli: state.cpuUsedMilli,
    memoryUsedMiB: state.memoryUsedMiB,
    cpuPeakMilli: peakOf(state.cpu, 0, 0),
    memoryPeakMiB: memoryPeakMiB(state),
    cpuCharge: state.cpu.warmingCharge,
    memoryCharge: state.memory.warmingCharge,
    owner: state.owner,
    cachedLayers: state.cachedLayers,
  };
}
