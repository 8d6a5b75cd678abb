/** The placer proposes nodes from stale reports. The node has the last word. */
import type { MachineKind } from "../machine.ts";
import { checkpointName } from "../policies/guard.ts";
import type { PlacerCommand, PlacerEvent } from "../protocol.ts";
import { adaptPlacer } from "./adapt.ts";
import { applyGrant, checkLeases } from "./leases.ts";
import { cancel, drain, drainIfRoomOn, expireWaiting, rejectOverQuota } from "./queue.ts";
import { admitted, bound, checkAnswers, create, judged, refused } from "./rounds.ts";
import { applyUsage, pollUsage } from "./shares.ts";
import type { Placer, PlacerState } from "./state.ts";
import { applyReport, markLost } from "./views.ts";

function tick(placer: Placer): void {
  const { due } = placer.state;
  if (due.answersMs <= placer.nowMs) checkAnswers(placer);
  if (due.leasesMs <= placer.nowMs) {
    checkLeases(placer);
    if (placer.state.hasNewQuotas === true) rejectOverQuota(placer);
    drain(placer);
  }
  if (due.retryMs <= placer.nowMs) {
    due.retryMs = Infinity;
    drain(placer);
  }
  if (due.usageMs <= placer.nowMs) pollUsage(placer);
  if (due.queueMs <= placer.nowMs) expireWaiting(placer);
}

function handle(placer: Placer, event: PlacerEvent): void {
  switch (event._tag) {
    case "Report": {
      const view = applyReport(placer, event);
      if (view !== null) drainIfRoomOn(placer, view);
      return;
    }
    case "Create":
      return create(placer, event);
    case "Admit":
      return admitted(placer, event);
    case "Bound":
      return bound(placer, event);
    case "Verdict":
      return judged(placer, event);
    case "Refuse":
      return refused(placer, event);
    case "Tick":
      return tick(placer);
    case "Grant":
      applyGrant(placer, event);
      drain(placer);
      return expireWaiting(placer);
    case "ClusterUsage":
      applyUsage(placer, event);
      return drain(placer);
    case "Cancel":
      return cancel(placer, event.request);
    case "Unreachable": {
      const view = placer.state.views[event.node];
      if (view === undefined) return;
      view.refusing = true;
      view.cutOffAfter = view.report.sequence;
      return;
    }
    case "NodeLost":
      return markLost(placer.state, event.node, event.epoch);
  }
}

export const placerKind: MachineKind<PlacerState, PlacerEvent, PlacerCommand> = {
  name: "placer",
  handle,
  wakeAtMs: ({ due }) =>
    Math.min(due.answersMs, due.queueMs, due.retryMs, due.leasesMs, due.usageMs),
  policyNames: (policies) => checkpointName(policies.placement),
  adapt: adaptPlacer,
};
