/**
 * The bounded queue. Among requests that compete for the same nodes nobody overtakes the one whose
 * turn it is, so large requests do not starve. One that waits for quota holds up only its project.
 */
import type { SandboxSpec } from "../model.ts";
import type { RejectReason } from "../protocol.ts";
import {
  itemAt,
  makeFifo,
  popBack,
  popFront,
  pushBack,
  pushFront,
  takeFirst,
} from "../support/fifo.ts";
import { exceedsQuota } from "./leases.ts";
import { reject, tryOffer } from "./offers.ts";
import { canNeverFit, failedOnEmptyNodes, hasRoom } from "./pick.ts";
import { noteOffered, pollUsage, shareReader } from "./shares.ts";
import type { Lane, Placer, Request, View } from "./state.ts";

type Where = Pick<Placer, "state" | "settings">;
export type LaneName = Pick<Lane, "key" | "nodeClass" | "project" | "priority">;

function nodeClassOf(placer: Where, spec: SandboxSpec): string {
  const user = placer.settings.userIsolation ? JSON.stringify(spec.user) : "";
  const labels = spec.nodeLabels === null ? "" : JSON.stringify(spec.nodeLabels);
  const mayBurst = spec.cloudEligible && placer.state.cloudViews.length > 0;
  return `${spec.backend} ${spec.gpuMilli > 0} ${mayBurst} ${user}${labels}`;
}

export function laneNameOf(placer: Where, spec: SandboxSpec): LaneName {
  const { project, priority } = spec;
  const nodeClass = nodeClassOf(placer, spec);
  return { key: `${nodeClass}\n${priority}\n${project}`, nodeClass, project, priority };
}

function laneOf(placer: Placer, request: Request): Lane {
  const { key, nodeClass, project, priority } = laneNameOf(placer, request.members[0]!.spec);
  let lane = placer.state.lanes.get(key);
  if (lane === undefined) {
    const requests = makeFifo<Request>();
    lane = { key, nodeClass, project, priority, order: 0, requests, waitsForQuota: false };
    placer.state.lanes.set(key, lane);
    if (placer.state.due.usageMs === Infinity) pollUsage(placer);
  }
  return lane;
}

function noteLeft({ state }: Placer, lane: Lane, request: Request): Request {
  state.waitingSandboxes -= request.members.length;
  if (lane.requests.size === 0) state.lanes.delete(lane.key);
  else lane.order = itemAt(lane.requests, 0).order;
  return request;
}

/** Drops the newest requests of the least important, then the longest, lane. */
function shed(placer: Placer, limit: number): void {
  const { state } = placer;
  while (state.waitingSandboxes > limit) {
    const lane = [...state.lanes.values()].reduce((a, b) =>
      (b.priority - a.priority || a.requests.size - b.requests.size) <= 0 ? b : a,
    );
    reject(placer, noteLeft(placer, lane, popBack(lane.requests)), "queue-full");
  }
}

/** Offers a request now if it is its turn, or else lets it wait. It keeps its place on a retry. */
export function submit(placer: Placer, request: Request): void {
  const { state } = placer;
  const attempt = state.lanes.size === 0 ? tryOffer(placer, request) : null;
  if (attempt === "offered") return;
  if (exceedsQuota(placer, request)) return reject(placer, request, "quota");
  if (
    canNeverFit(placer, request) ||
    (attempt === "no-room" && failedOnEmptyNodes(placer, request))
  ) {
    return reject(placer, request, "unplaceable");
  }

  // A limit that has been lowered keeps the queue from growing, and turns out nobody.
  const limit = Math.max(placer.settings.queueLimit, state.waitingSandboxes);
  const lane = laneOf(placer, request);
  if (request.retries === 0) pushBack(lane.requests, request);
  else pushFront(lane.requests, request, (other) => other.order < request.order);
  lane.order = itemAt(lane.requests, 0).order;
  state.waitingSandboxes += request.members.length;
  state.due.queueMs = Math.min(state.due.queueMs, Math.max(request.deadlineMs, placer.nowMs));
  if (attempt !== null) lane.waitsForQuota = attempt === "no-quota";
  else if (lane.order === request.order) drain(placer);
  shed(placer, limit);
}

/** Offers waiting requests, in the queue policy's order, until none can go. */
export function drain(placer: Placer): void {
  if (placer.state.lanes.size === 0) return;
  const { queueing } = placer.policies;
  const shareOf = shareReader(placer);
  let open = [...placer.state.lanes.values()];
  while (open.length > 0) {
    const lane = open.reduce((a, b) => (queueing.compare(b, a, shareOf) < 0 ? b : a));
    const head = itemAt(lane.requests, 0);
    const attempt = tryOffer(placer, head);
    if (attempt === "no-room" && failedOnEmptyNodes(placer, head)) {
      reject(placer, noteLeft(placer, lane, popFront(lane.requests)), "unplaceable");
      open = open.filter((it) => it.requests.size > 0);
      continue;
    }
    lane.waitsForQuota = attempt === "no-quota";
    if (attempt === "offered") noteOffered(placer, noteLeft(placer, lane, popFront(lane.requests)));
    if (attempt === "no-room") open = open.filter((it) => it.nodeClass !== lane.nodeClass);
    else if (attempt === "no-quota" || lane.requests.size === 0) open.splice(open.indexOf(lane), 1);
  }
}

function whyTimeIsUp(lane: Lane): RejectReason {
  return lane.waitsForQuota ? "quota" : "queue-timeout";
}

export function cancel(placer: Placer, id: number): void {
  for (const lane of placer.state.lanes.values()) {
    const request = takeFirst(lane.requests, (it) => it.id === id);
    if (request === null) continue;
    reject(placer, noteLeft(placer, lane, request), whyTimeIsUp(lane));
    return drain(placer);
  }
}

/** One that a new quota could never hold would keep its project waiting until its deadline. */
export function rejectOverQuota(placer: Placer): void {
  placer.state.hasNewQuotas = false;
  for (const lane of [...placer.state.lanes.values()]) {
    const requests = Array.from({ length: lane.requests.size }, () => popFront(lane.requests));
    const tooLarge: Request[] = [];
    for (const request of requests) {
      if (exceedsQuota(placer, request)) tooLarge.push(request);
      else pushBack(lane.requests, request);
    }
    for (const request of tooLarge) reject(placer, noteLeft(placer, lane, request), "quota");
  }
}

/** Most reports change nothing for those who wait, and this test is far cheaper than a drain. */
export function drainIfRoomOn(placer: Placer, view: View): void {
  if (placer.state.lanes.size === 0) return;
  for (const { waitsForQuota, requests } of placer.state.lanes.values()) {
    if (waitsForQuota) continue;
    const fits = itemAt(requests, 0).members.some(({ spec }) => hasRoom(placer, view, spec));
    if (fits) return drain(placer);
  }
}

/** A request whose lease is on its way gets time for that answer, even with no queue timeout. */
function giveUpAtMs(placer: Placer, lane: Lane): number {
  const { deadlineMs } = itemAt(lane.requests, 0);
  const isAsking = lane.waitsForQuota && placer.state.accounts.get(lane.project)?.need != null;
  return isAsking ? deadlineMs + placer.settings.protocol.replyTimeout : deadlineMs;
}

export function expireWaiting(placer: Placer): void {
  const { state } = placer;
  for (const lane of [...state.lanes.values()]) {
    while (lane.requests.size > 0 && giveUpAtMs(placer, lane) <= placer.nowMs) {
      reject(placer, noteLeft(placer, lane, popFront(lane.requests)), whyTimeIsUp(lane));
      // Those behind it may be smaller, and may be out of time too.
      drain(placer);
    }
  }
  state.due.queueMs = Infinity;
  for (const lane of state.lanes.values()) {
    state.due.queueMs = Math.min(state.due.queueMs, giveUpAtMs(placer, lane));
  }
}
