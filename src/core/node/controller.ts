/** The node controller: the last word on what runs on one node. */
import type { MachineKind } from "../machine.ts";
import { checkpointName } from "../policies/guard.ts";
import type { Ask, AskJob, NodeCommand, NodeEvent, Sample, SandboxUse } from "../protocol.ts";
import { earliestMs } from "../support/deadlines.ts";
import { find, itemsOf } from "../support/serial-table.ts";
import { adaptNode } from "./adapt.ts";
import { aborted, committed, lapse, lapseOverdue, neverRan, offered } from "./admission.ts";
import { adopt, queueAdoptedWarmUps } from "./adoption.ts";
import { hasSample, relearn, setUse } from "./holdings.ts";
import { jobOf, membersOf } from "./jobs.ts";
import {
  ask,
  done,
  end,
  expireDue,
  retryStops,
  startQueued,
  stop,
  wakeWaiting,
} from "./lifecycle.ts";
import { resizePools } from "./pools.ts";
import { refusesFor, relieve, relieveDisk } from "./pressure.ts";
import { reportIfNews } from "./report.ts";
import type { Node, NodeState, Sandbox } from "./state.ts";
import { armTimer, setTtl } from "./timeouts.ts";
import { reportUsageIfDue } from "./usage.ts";

function publish(node: Node): void {
  const { state } = node;
  state.hasNews = false;
  if (state.nextEpoch > state.epoch) return;
  reportUsageIfDue(node);
  reportIfNews(node);
}

function keepHouse(node: Node): void {
  lapseOverdue(node);
  retryStops(node);
  // `maxConcurrentStarts` may have been raised.
  startQueued(node);
  wakeWaiting(node);
  publish(node);
}

/** A sampler tells of each change once, so idleness counts whatever the backend is doing. */
function noteUse(node: Node, sandbox: Sandbox, use: SandboxUse, atMs: number): void {
  const { stage, pausedAtMs } = sandbox;
  if (stage === "reserved" || stage === "queued") return;
  // What a pause has swapped out will come back.
  if (pausedAtMs < 0 && stage !== "stopping") setUse(node, sandbox, use);
  sandbox.idle = use.idleForMs > 0;
  if (!sandbox.idle || stage === "starting" || pausedAtMs >= 0) return;
  // The sampler's idle time runs through a pause; the TTL's must not.
  sandbox.activeAtMs = Math.max(sandbox.activeAtMs, Math.ceil(atMs - use.idleForMs));
  armTimer(node, sandbox);
}

function sampled(node: Node, sample: Sample): void {
  const { state } = node;
  if (sample.atMs < state.sampledAtMs) return;
  // All are looked up first, so that the processor overlaps their cache misses.
  const { changed } = sample;
  const sandboxes = changed.map(({ serial }) => find(state.sandboxes, serial));
  for (let at = 0; at < changed.length; at++) {
    const sandbox = sandboxes[at] as Sandbox | null;
    if (sandbox !== null) noteUse(node, sandbox, changed[at]!, sample.atMs);
  }
  state.cpuUsedMilli = sample.cpuMilli;
  state.memoryUsedMiB = sample.memoryMiB;
  state.diskFreeMiB = sample.diskFreeMiB;
  if (sample.cachedLayers !== null) {
    state.cachedLayers = sample.cachedLayers;
    state.layersVersion++;
  }
  if (!hasSample(state)) queueAdoptedWarmUps(node, sample);
  relearn(node, sample);
  state.sampledAtMs = sample.atMs;
  state.staleAtMs = state.heartbeatAtMs = sample.nextDueMs + node.settings.protocol.staleAfter;
  relieve(node, sample);
  relieveDisk(node, sample);
  resizePools(node, refusesFor(node, 0));
  keepHouse(node);
}

function tick(node: Node): void {
  expireDue(node);
  if (node.nowMs < node.state.heartbeatAtMs) return;
  // A node whose sampler is stuck is full, but it is not lost.
  node.state.heartbeatAtMs = node.nowMs + node.settings.protocol.samplePeriod;
  keepHouse(node);
}

function findCommitted({ state }: Node, serial: number): Sandbox | null {
  const sandbox = find(state.sandboxes, serial);
  return sandbox?.stage === "reserved" ? null : sandbox;
}

function asked(node: Node, { serial, action }: Ask): void {
  const sandbox = findCommitted(node, serial);
  if (action === "pause" && sandbox?.goal === "run" && sandbox.abilities.pause) {
    node.witness.notes?.(node, sandbox, { kind: "asked" });
  }
  if (sandbox !== null) ask(node, sandbox, action);
  else node.emit({ _tag: "Decline", node: node.state.id, serial, reason: "no-such-sandbox" });
}

function askedJob(node: Node, event: AskJob): void {
  const { state } = node;
  const members = membersOf(state, jobOf(state, event)).filter(({ stage }) => stage !== "reserved");
  for (const sandbox of members) ask(node, sandbox, event.action);
}

function fenced(node: Node, epoch: number): void {
  const { state } = node;
  if (epoch <= state.nextEpoch) return;
  state.nextEpoch = epoch;
  for (const sandbox of itemsOf(state.sandboxes)) {
    if (sandbox.stage === "reserved") lapse(node, sandbox);
    else stop(node, sandbox, "lost");
  }
}

function reportNow(node: Node): void {
  const { state } = node;
  state.usageDueMs = state.reported.dueMs = -Infinity;
  if (hasSample(state)) publish(node);
}

function dispatch(node: Node, event: NodeEvent): void {
  switch (event._tag) {
    case "Sample":
      return sampled(node, event);
    case "Offer":
      return offered(node, event);
    case "Commit":
      return committed(node, event);
    case "Done": {
      const sandbox = findCommitted(node, event.serial);
      return sandbox === null ? undefined : done(node, sandbox, event);
    }
    case "Ask":
      return asked(node, event);
    case "SetTtl": {
      const sandbox = findCommitted(node, event.serial);
      return sandbox === null ? undefined : setTtl(node, sandbox, event);
    }
    case "Exited": {
      const sandbox = findCommitted(node, event.serial);
      return sandbox === null ? undefined : end(node, sandbox, event.outcome);
    }
    case "Tick":
      return tick(node);
    case "Release":
      if (event.epoch === node.state.epoch) lapse(node, find(node.state.sandboxes, event.serial));
      return;
    case "Abort":
      return aborted(node, event);
    case "AskJob":
      return askedJob(node, event);
    case "Fence":
      return fenced(node, event.epoch);
    case "Adopt":
      return adopt(node, event);
    case "NeverRan":
      return neverRan(node, event.serial);
    case "Drain":
      node.state.isDraining = event.isDraining;
      return reportNow(node);
    case "AskReport":
      return reportNow(node);
  }
}

function handle(node: Node, event: NodeEvent): void {
  dispatch(node, event);
  const { state } = node;
  if (state.nextEpoch > state.epoch && state.sandboxes.size === 0) {
    state.epoch = state.nextEpoch;
    state.usageDueMs = state.reported.dueMs = -Infinity;
    publish(node);
  } else if (state.reportsEveryChange && state.hasNews && hasSample(state)) {
    // Before the first sample more may be adopted, and the ledger would hear of too few.
    publish(node);
  }
}

export const nodeKind: MachineKind<NodeState, NodeEvent, NodeCommand> = {
  name: "node controller",
  handle,
  wakeAtMs: (state) => Math.min(state.heartbeatAtMs, earliestMs(state.deadlines)),
  policyNames: ({ overcommit }) =>
    `${checkpointName(overcommit.cpu)}, ${checkpointName(overcommit.memory)}`,
  adapt: adaptNode,
};
