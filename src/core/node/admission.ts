/** Reserve, then commit. Nothing starts on an offer, so offers may be repeated or lost. */
import { abilitiesFor, suits } from "../fit.ts";
import type { Abort, Commit, Offer, Verdict } from "../protocol.ts";
import { itemAt, popFront, pushBack } from "../support/fifo.ts";
import { find, insert, nextSerial } from "../support/serial-table.ts";
import { hold, type Newcomer, peaksAllow } from "./holdings.ts";
import { jobOf } from "./jobs.ts";
import { isInUse } from "./layers.ts";
import { begin, forget, stop } from "./lifecycle.ts";
import { refusesFor } from "./pressure.ts";
import { takeRecord } from "./records.ts";
import { makeReport, openSlots } from "./report.ts";
import type { Node, NodeState, Sandbox } from "./state.ts";

// A commit for a sandbox older than these gets the answer "gone", which is always safe.
const maxFatesKept = 16_384;

function admits(node: Node, newcomer: Newcomer): boolean {
  const { state } = node;
  const { spec } = newcomer;
  if (openSlots(node) === 0 || !suits(state.spec, spec)) return false;
  let extraMiB = abilitiesFor(state.spec, spec)!.overheadMiB;
  let diskMiB = spec.diskMiB;
  for (const layer of spec.layers) {
    if (isInUse(state, layer)) continue;
    extraMiB += layer.memoryMiB;
    diskMiB += layer.diskMiB;
  }
  return (
    (state.owner === null || state.owner === spec.user) &&
    state.diskMiB + diskMiB <= state.spec.diskMiB &&
    (state.diskFreeMiB === undefined || spec.diskMiB <= state.diskFreeMiB) &&
    state.gpuMilli + spec.gpuMilli <= state.spec.gpuMilli &&
    !refusesFor(node, spec.memoryMiB + extraMiB) &&
    peaksAllow(node, newcomer, extraMiB)
  );
}

export function offered(node: Node, offer: Offer): void {
  const { state } = node;
  const { placer, ticket, spec, lease } = offer;
  const newcomer = { spec, job: jobOf(state, spec) };
  if (offer.epoch !== state.epoch || !admits(node, newcomer)) {
    node.emit({ _tag: "Refuse", placer, ticket, report: makeReport(node) });
    // That placer shuns this node until its next report.
    state.reported.dueMs = node.nowMs;
    return;
  }
  const sandbox = takeRecord(node, newcomer, nextSerial(state.sandboxes));
  const lapsesAtMs = node.nowMs + node.settings.protocol.reservationTtl;
  sandbox.lease = lease;
  // The ledger counts on no lease starting anything after its expiry.
  sandbox.dueMs = Math.floor(Math.min(lapsesAtMs, lease?.expiresAtMs ?? Infinity));
  insert(state.sandboxes, sandbox);
  hold(node, sandbox, 1);
  pushBack(state.reserved, sandbox.serial);
  state.notReady++;
  if (node.settings.userIsolation) state.owner = spec.user;
  const id = { node: state.id, epoch: state.epoch, serial: sandbox.serial };
  node.emit({ _tag: "Admit", placer, ticket, sandbox: id });
}

function noteFate(state: NodeState, serial: number, fate: "lapsed" | "aborted"): void {
  state.fates.set(serial, fate);
  if (state.fates.size <= maxFatesKept) return;
  // Half at a time: finding a map's first key gets slow after many deletions.
  for (const old of [...state.fates.keys()].slice(0, maxFatesKept / 2)) {
    state.fates.delete(old);
    state.forgottenSerial = Math.max(state.forgottenSerial, old);
  }
}

export function lapse(node: Node, sandbox: Sandbox | null): void {
  if (sandbox?.stage !== "reserved") return;
  noteFate(node.state, sandbox.serial, "lapsed");
  forget(node, sandbox);
}

/** The controller has no other way to know this of a serial that it did not give out. */
export function neverRan({ state }: Node, serial: number): void {
  const isPast = serial <= state.sandboxes.lastSerial && find(state.sandboxes, serial) === null;
  if (isPast && !state.fates.has(serial)) noteFate(state, serial, "lapsed");
}

export function lapseOverdue(node: Node): void {
  const { reserved, sandboxes } = node.state;
  for (; reserved.size > 0; popFront(reserved)) {
    const sandbox = find(sandboxes, itemAt(reserved, 0));
    if (sandbox?.stage === "reserved" && sandbox.dueMs > node.nowMs) return;
    lapse(node, sandbox);
  }
}

function verdictOn(state: NodeState, serial: number): Verdict["verdict"] {
  const fate = state.fates.get(serial);
  if (fate !== undefined) return fate === "lapsed" ? "lapsed" : "gone";
  if (find(state.sandboxes, serial) !== null) return "committed";
  return serial > state.forgottenSerial && serial <= state.sandboxes.lastSerial
    ? "committed"
    : "gone";
}

/** A message for an ended epoch gets no answer: the store tells its sender of the loss. */
export function committed(node: Node, { epoch, placer, ticket, serial }: Commit): void {
  const { state } = node;
  if (epoch !== state.epoch) return;
  const sandbox = find(state.sandboxes, serial);
  if (sandbox?.stage === "reserved" && node.nowMs < sandbox.dueMs) {
    node.emit({ _tag: "Verdict", placer, ticket, verdict: "committed" });
    // Now, while it is in cache, and not at the next sample.
    if (itemAt(state.reserved, 0) === serial) popFront(state.reserved);
    return begin(node, sandbox);
  }
  lapse(node, sandbox);
  node.emit({ _tag: "Verdict", placer, ticket, verdict: verdictOn(state, serial) });
}

export function aborted(node: Node, { epoch, placer, ticket, serial }: Abort): void {
  const { state } = node;
  if (epoch !== state.epoch) return;
  const sandbox = find(state.sandboxes, serial);
  if (sandbox?.stage === "reserved") lapse(node, sandbox);
  else if (!state.fates.has(serial)) {
    noteFate(state, serial, "aborted");
    if (sandbox !== null) stop(node, sandbox, "failed");
  }
  node.emit({ _tag: "Verdict", placer, ticket, verdict: verdictOn(state, serial) });
}
