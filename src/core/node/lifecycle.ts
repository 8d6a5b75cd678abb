/** Moves each committed sandbox towards its goal, one backend operation at a time. */
import type { Outcome } from "../model.ts";
import type { Ask, Done, Operate } from "../protocol.ts";
import { clearDeadline, earliestMs } from "../support/deadlines.ts";
import { itemAt, popFront, pushBack } from "../support/fifo.ts";
import { find, itemsOf, remove } from "../support/serial-table.ts";
import {
  beginWarmUp,
  hold,
  isOvercommitted,
  memoryPeakAllows,
  peaksAllow,
  setStanding,
  setUse,
} from "./holdings.ts";
import { ownerOf, severalOwners } from "./owner.ts";
import { countPoolUse } from "./pools.ts";
import type { Node, NodeState, Sandbox } from "./state.ts";
import { armTimer, expiresAtMs, renewForPause } from "./timeouts.ts";
import { countCommitted, countEnded } from "./usage.ts";

export function operate(node: Node, sandbox: Sandbox, operation: Operate["operation"]): void {
  const { id } = node.state;
  const { serial, outcome } = sandbox;
  node.emit(
    operation === "stop"
      ? { _tag: "Operate", node: id, serial, operation, outcome }
      : { _tag: "Operate", node: id, serial, operation },
  );
}

export function residentMiB(sandbox: Sandbox): number {
  return sandbox.standing === "paused" ? sandbox.residualMiB : sandbox.memoryMiB;
}

export function expectRelief(state: NodeState, sandbox: Sandbox, reliefMiB: number): void {
  state.reliefMiB += reliefMiB - sandbox.reliefMiB;
  sandbox.reliefMiB = reliefMiB;
}

export function begin(node: Node, sandbox: Sandbox): void {
  sandbox.stage = "queued";
  countCommitted(node, sandbox);
  sandbox.lease = null;
  countPoolUse(node, sandbox, 1);
  if (node.state.queued.size === 0 && mayStart(node)) return start(node, sandbox);
  node.witness.notes?.(node, sandbox, { kind: "start-queue" });
  pushBack(node.state.queued, sandbox.serial);
}

function mayStart({ state, settings }: Node): boolean {
  return state.starting < settings.maxConcurrentStarts;
}

function start(node: Node, sandbox: Sandbox): void {
  const { state } = node;
  sandbox.stage = "starting";
  state.starting++;
  const id = { node: state.id, epoch: state.epoch, serial: sandbox.serial };
  node.emit({ _tag: "Start", sandbox: id, spec: sandbox.spec });
}

export function startQueued(node: Node): void {
  const { state } = node;
  while (state.queued.size > 0 && mayStart(node)) {
    const sandbox = find(state.sandboxes, popFront(state.queued));
    if (sandbox?.stage === "queued" && state.nextEpoch === state.epoch) start(node, sandbox);
  }
}

/** Frees all that the sandbox held, whether or not it ever ran. */
export function forget(node: Node, sandbox: Sandbox): void {
  const { state } = node;
  const { stage } = sandbox;
  sandbox.stage = "gone";
  state.spare.push(sandbox);
  remove(state.sandboxes, sandbox.serial);
  hold(node, sandbox, -1);
  if (state.sandboxes.size === 0) state.owner = null;
  else if (state.owner === severalOwners) state.owner = ownerOf(itemsOf(state.sandboxes));
  if (stage === "reserved" || stage === "queued" || stage === "starting") state.notReady--;
  if (stage === "starting") {
    state.starting--;
    startQueued(node);
  }
  wakeWaiting(node);
}

/** The first cause to be known stands. */
export function end(node: Node, sandbox: Sandbox, cause: Outcome): void {
  const { state } = node;
  const outcome = sandbox.goal === "stop" ? sandbox.outcome : cause;
  const pausedMs = sandbox.pausedAtMs < 0 ? 0 : Math.ceil(node.nowMs) - sandbox.pausedAtMs;
  const id = { node: state.id, epoch: state.epoch, serial: sandbox.serial };
  node.emit({ _tag: "Ended", sandbox: id, outcome, stalledMs: sandbox.stalledMs + pausedMs });
  state.memoryUsedMiB = Math.max(0, state.memoryUsedMiB - residentMiB(sandbox));
  expectRelief(state, sandbox, 0);
  clearDeadline(state.deadlines, sandbox);
  countEnded(node, sandbox);
  countPoolUse(node, sandbox, -1);
  forget(node, sandbox);
}

function advance(node: Node, sandbox: Sandbox): void {
  const { stage, goal } = sandbox;
  if (goal === "stop") {
    if (stage === "queued") return end(node, sandbox, sandbox.outcome);
    if (stage !== "running" && stage !== "paused" && stage !== "waking") return;
    sandbox.stage = "stopping";
    operate(node, sandbox, "stop");
  } else if (goal === "pause" && stage === "running") {
    sandbox.stage = "pausing";
    sandbox.pausedAtMs = Math.ceil(node.nowMs);
    armTimer(node, sandbox);
    operate(node, sandbox, "pause");
  } else if (goal === "pause" && stage === "waking") sandbox.stage = "paused";
  else if (goal === "run" && stage === "paused") {
    sandbox.stage = "waking";
    pushBack(node.state.waking, sandbox.serial);
    node.state.hasNews = true;
  }
  if (stage === "waking" || sandbox.stage === "waking") wakeWaiting(node);
}

export function stop(node: Node, sandbox: Sandbox, outcome: Outcome): void {
  if (sandbox.goal === "stop") return;
  sandbox.goal = "stop";
  sandbox.outcome = outcome;
  expectRelief(node.state, sandbox, residentMiB(sandbox));
  advance(node, sandbox);
}

export function ask(node: Node, sandbox: Sandbox, action: Ask["action"]): void {
  if (action === "stop") return stop(node, sandbox, "stopped");
  if (action === "expire") return stop(node, sandbox, "expired");
  if (sandbox.goal === "stop") return;
  if (action === "pause" && !sandbox.abilities.pause) {
    const { serial } = sandbox;
    return node.emit({
      _tag: "Decline",
      node: node.state.id,
      serial,
      reason: "backend-cannot-pause",
    });
  }
  if (action === "use") {
    sandbox.idle = false;
    // A resume adds the pause to this.
    sandbox.activeAtMs = sandbox.pausedAtMs < 0 ? Math.ceil(node.nowMs) : sandbox.pausedAtMs;
  }
  sandbox.goal = action === "pause" ? "pause" : "run";
  advance(node, sandbox);
}

function mayResume(node: Node, sandbox: Sandbox): boolean {
  const { state } = node;
  const { residualMiB, spec } = sandbox;
  // Waiting helps only if something runs that may end. A fixed ratio is a promise even so.
  if (state.paused === state.sandboxes.size) {
    return state.memory.learns || memoryPeakAllows(node, sandbox, -residualMiB);
  }
  const usedMiB = state.memoryUsedMiB + sandbox.memoryMiB - residualMiB;
  const wouldPress =
    usedMiB > node.settings.pressure.pauseAt * state.spec.memoryMiB &&
    isOvercommitted(state, spec.memoryMiB - residualMiB);
  return !wouldPress && node.nowMs < state.staleAtMs && peaksAllow(node, sandbox, -residualMiB);
}

function resume(node: Node, sandbox: Sandbox): void {
  sandbox.stage = "resuming";
  node.state.memoryUsedMiB += sandbox.memoryMiB - sandbox.residualMiB;
  setStanding(node, sandbox, sandbox.hasGrown ? "settled" : "warming");
  if (!sandbox.hasGrown) beginWarmUp(node, sandbox);
  operate(node, sandbox, "resume");
}

/** With all paused, only the end of one that is further back can make room for the first. */
function overtakeIfStuck(node: Node): void {
  const { state } = node;
  for (let at = 1; at < state.waking.size && state.paused === state.sandboxes.size; at++) {
    const sandbox = find(state.sandboxes, itemAt(state.waking, at));
    if (sandbox?.stage === "waking" && mayResume(node, sandbox)) resume(node, sandbox);
  }
}

/** While any sandbox waits here, the node admits nothing new. */
export function wakeWaiting(node: Node): void {
  const { state } = node;
  while (state.waking.size > 0) {
    const sandbox = find(state.sandboxes, itemAt(state.waking, 0));
    if (sandbox?.stage === "waking") {
      if (state.nextEpoch > state.epoch) return;
      if (!mayResume(node, sandbox)) return overtakeIfStuck(node);
      resume(node, sandbox);
    }
    popFront(state.waking);
    state.hasNews = true;
  }
}

function runAgain(node: Node, sandbox: Sandbox): void {
  const pausedMs = Math.ceil(node.nowMs) - sandbox.pausedAtMs;
  sandbox.stalledMs += pausedMs;
  sandbox.activeAtMs += pausedMs;
  sandbox.pausedAtMs = -1;
  sandbox.stage = "running";
  armTimer(node, sandbox);
}

function started(node: Node, sandbox: Sandbox): void {
  const { state } = node;
  sandbox.stage = "running";
  sandbox.readyAtMs = sandbox.activeAtMs = Math.ceil(node.nowMs);
  state.starting--;
  state.notReady--;
  state.hasNews = true;
  beginWarmUp(node, sandbox);
  armTimer(node, sandbox);
  startQueued(node);
}

function paused(node: Node, sandbox: Sandbox, { ok, memoryMiB }: Done): void {
  const { state } = node;
  const leftMiB = ok ? memoryMiB : sandbox.memoryMiB;
  expectRelief(state, sandbox, sandbox.goal === "stop" ? leftMiB : 0);
  if (!ok) {
    runAgain(node, sandbox);
    if (sandbox.goal === "pause") sandbox.goal = "run";
    const { serial } = sandbox;
    return node.emit({ _tag: "Decline", node: state.id, serial, reason: "pause-failed" });
  }
  sandbox.stage = "paused";
  sandbox.residualMiB = memoryMiB;
  state.memoryUsedMiB = Math.max(0, state.memoryUsedMiB - sandbox.memoryMiB + memoryMiB);
  setStanding(node, sandbox, "paused");
  wakeWaiting(node);
}

/** Only a new request tries again, so a backend that keeps failing is not hammered. */
function stayedPaused(node: Node, sandbox: Sandbox): void {
  const { state } = node;
  sandbox.stage = "paused";
  if (sandbox.goal === "run") sandbox.goal = "pause";
  state.memoryUsedMiB = Math.max(0, state.memoryUsedMiB - sandbox.memoryMiB + sandbox.residualMiB);
  setStanding(node, sandbox, "paused");
  expectRelief(state, sandbox, sandbox.goal === "stop" ? sandbox.residualMiB : 0);
  armTimer(node, sandbox);
  node.emit({ _tag: "Decline", node: state.id, serial: sandbox.serial, reason: "resume-failed" });
  wakeWaiting(node);
}

function reclaimed(node: Node, sandbox: Sandbox, { ok, memoryMiB }: Done): void {
  const { state } = node;
  sandbox.stage = "running";
  const leftMiB = ok ? memoryMiB : sandbox.memoryMiB;
  expectRelief(state, sandbox, sandbox.goal === "run" ? 0 : leftMiB);
  state.memoryUsedMiB = Math.max(0, state.memoryUsedMiB - sandbox.memoryMiB + leftMiB);
  setUse(node, sandbox, { cpuMilli: sandbox.cpuMilli, memoryMiB: leftMiB, coldMiB: 0 });
}

export function done(node: Node, sandbox: Sandbox, event: Done): void {
  const { operation, ok } = event;
  const { stage } = sandbox;
  if (operation === "start" && stage === "starting") {
    if (!ok) return end(node, sandbox, "failed");
    started(node, sandbox);
  } else if (operation === "stop" && stage === "stopping") {
    if (ok) return end(node, sandbox, sandbox.outcome);
    expectRelief(node.state, sandbox, 0);
    node.state.failedStops.push(sandbox.serial);
  } else if (operation === "pause" && stage === "pausing") paused(node, sandbox, event);
  else if (operation === "resume" && stage === "resuming") {
    if (!ok && event.isRolledBack === true) stayedPaused(node, sandbox);
    else {
      runAgain(node, sandbox);
      if (!ok) stop(node, sandbox, "failed");
    }
  } else if (operation === "reclaim" && stage === "reclaiming") reclaimed(node, sandbox, event);
  advance(node, sandbox);
}

/** Paced by samples, so a backend that keeps failing is not hammered. */
export function retryStops(node: Node): void {
  if (node.state.failedStops.length === 0) return;
  for (const serial of node.state.failedStops.splice(0)) {
    const sandbox = find(node.state.sandboxes, serial);
    if (sandbox !== null) operate(node, sandbox, "stop");
  }
}

export function expireDue(node: Node): void {
  const { deadlines } = node.state;
  while (earliestMs(deadlines) <= node.nowMs) {
    const sandbox = deadlines.items[0]!;
    clearDeadline(deadlines, sandbox);
    if (expiresAtMs(node, sandbox) > node.nowMs) {
      armTimer(node, sandbox);
      continue;
    }
    node.witness.notes?.(node, sandbox, { kind: "timer" });
    if (renewForPause(node, sandbox)) {
      ask(node, sandbox, "pause");
      continue;
    }
    // Its user wants it to run and the node has no room: that is the platform's fault.
    stop(node, sandbox, sandbox.stage === "waking" ? "evicted" : "expired");
  }
}
