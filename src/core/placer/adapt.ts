/** Works out again the parts of a placer that depend on its rules. */
import type { Rules } from "../machine.ts";
import type { PolicySettings } from "../settings.ts";
import { itemAt, makeFifo, pushBack } from "../support/fifo.ts";
import { itemsOf } from "../support/serial-table.ts";
import { adaptLeases } from "./leases.ts";
import { laneNameOf } from "./queue.ts";
import type { PlacerState, Request } from "./state.ts";

function waitingIn({ lanes }: PlacerState): Request[] {
  return [...lanes.values()].flatMap(({ requests }) =>
    Array.from({ length: requests.size }, (_, position) => itemAt(requests, position)),
  );
}

/** Only the first of a lane is timed, so all of a lane must be under one timeout. */
function moveDeadlines(state: PlacerState, byMs: number): void {
  const underWay = itemsOf(state.tickets).map(({ request }) => request);
  for (const request of new Set([...waitingIn(state), ...underWay])) request.deadlineMs += byMs;
}

/** Or else newcomers would form lanes of their own, and overtake. */
function regroup(state: PlacerState, { settings }: Rules): void {
  const waiting = waitingIn(state).sort((a, b) => a.order - b.order);
  state.lanes.clear();
  for (const request of waiting) {
    const name = laneNameOf({ state, settings }, request.members[0]!.spec);
    const lane = state.lanes.get(name.key) ?? {
      ...name,
      ...{ order: request.order, requests: makeFifo<Request>(), waitsForQuota: false },
    };
    state.lanes.set(name.key, lane);
    pushBack(lane.requests, request);
  }
}

export function adaptPlacer(
  saved: PlacerState,
  rules: Rules,
  policiesDiffer: boolean,
  before?: PolicySettings,
): PlacerState {
  const { settings, policies } = rules;
  const state = policiesDiffer
    ? { ...saved, placement: policies.placement.initialState?.() }
    : saved;
  adaptLeases(state, rules);
  if (before === undefined) return state;
  const longerMs = settings.queueTimeout - before.queueTimeout;
  if (longerMs !== 0) moveDeadlines(state, longerMs);
  if (settings.userIsolation !== before.userIsolation) regroup(state, rules);
  const { due } = state;
  // Those who wait may fit now, be out of time, or be ranked by shares that nobody has asked for.
  if (state.lanes.size > 0) due.retryMs = due.queueMs = due.usageMs = 0;
  return state;
}
