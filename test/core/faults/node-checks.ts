/** What must hold on each node, judged by what its backends hold and were ordered to do. */
import assert from "node:assert/strict";
import { sum } from "../rigs/parts.ts";

/** The controller keeps whole milliseconds, and may round once for each pause. */
const roundingMs = 20;

function checkFit({ spec: node }, { backend, cloudEligible, nodeLabels }) {
  assert(backend in node.backends, "started a backend that the node lacks");
  assert(!node.cloud || cloudEligible, "sent an ineligible image to the cloud");
  for (const [key, value] of Object.entries(nodeLabels ?? {})) {
    assert.equal(node.labels[key], value, "started on a node without the label");
  }
}

export function checkNode(edge) {
  const { spec: node } = edge;
  const { settings } = edge.world.core;
  const boxes = [...edge.boxes.values()];
  const specs = boxes.map((box) => box.spec);
  const layers = [...new Map(specs.flatMap((it) => it.layers).map((it) => [it.id, it])).values()];
  specs.forEach((spec) => checkFit(edge, spec));
  const starting = boxes.filter((box) => box.state === "starting");
  assert(starting.length <= settings.maxConcurrentStarts, "too many concurrent starts");
  assert(boxes.length <= node.maxSandboxes, "too many sandboxes");
  assert(sum([...specs, ...layers], (it) => it.diskMiB) <= node.diskMiB, "too much disk");
  assert(sum(specs, (it) => it.gpuMilli) <= node.gpuMilli, "too many GPUs");
  if (settings.userIsolation) {
    assert(new Set(specs.map((it) => it.user)).size <= 1, "two users share a node");
  }

  const ratio = { none: 1, static: settings.overcommit.ratio }[settings.overcommit.name];
  if (ratio === undefined) return;
  const awake = boxes.filter((box) => box.state !== "paused").map((box) => box.spec);
  const paused = boxes.filter((box) => box.state === "paused");
  // A pause may leave more than the sandbox was charged, after others were admitted beside it.
  const fixedMiB =
    sum(paused, (box) => Math.min(box.memoryMiB, box.spec.memoryMiB / ratio)) +
    sum(layers, (it) => it.memoryMiB) +
    sum(specs, (it) => node.backends[it.backend].overheadMiB);
  assert(sum(awake, (it) => it.cpuMilli) / ratio <= node.cpuMilli + 1e-3, "too much CPU");
  const heldMiB = sum(awake, (it) => it.memoryMiB) / ratio + fixedMiB;
  assert(heldMiB <= node.memoryMiB + 1e-3, "too much memory");
}

export function checkOperation(edge, box, operation) {
  assert(box !== undefined, `ordered ${operation} of a sandbox that is not there`);
  assert.equal(box.operation, null, `ordered ${operation} during ${box.operation}`);
  if (operation === "stop") return;
  const ability = operation === "reclaim" ? "reclaim" : "pause";
  assert(edge.spec.backends[box.spec.backend][ability], `the backend cannot ${operation}`);
  assert.equal(box.state, operation === "resume" ? "paused" : "running", `cannot ${operation} now`);
}

function mayHaveExpired({ clock, core }, box) {
  const { ttlMs, idleTtlMs } = box.spec;
  const ranMs = (box.pausedAtMs ?? clock.nowMs) - box.readyAtMs - box.stalledMs + roundingMs;
  return (
    (ttlMs > 0 && ranMs >= ttlMs) ||
    (idleTtlMs > 0 && ranMs >= idleTtlMs) ||
    mayHavePausedTooLong({ clock, core }, box)
  );
}

function mayHavePausedTooLong({ clock, core }, box) {
  const pausedMs = box.stalledMs + clock.nowMs - (box.pausedAtMs ?? clock.nowMs);
  return pausedMs + roundingMs >= core.settings.pauseLimit;
}

/** Each outcome needs a cause. `box` is undefined for a sandbox that ended before its start. */
export function checkOutcome(edge, box, { sandbox, outcome, stalledMs }) {
  const { world } = edge;
  const { overcommit, pressure } = world.core.settings;
  const causes = {
    lost: () => sandbox.epoch < edge.epoch,
    failed: () => box?.hasFailed || world.keyChecker.wasAborted(sandbox),
    evicted: () =>
      (overcommit.name !== "none" && pressure.name !== "none") || mayHavePausedTooLong(world, box),
    expired: () => mayHaveExpired(world, box),
    stopped: () => world.clients.mayHaveStopped(sandbox),
  };
  assert(causes[outcome]?.() ?? box?.exitedAs === outcome, `ended as ${outcome} with no cause`);
  const pausedMs = box
    ? box.stalledMs + world.clock.nowMs - (box.pausedAtMs ?? world.clock.nowMs)
    : 0;
  assert(Math.abs(stalledMs - pausedMs) <= roundingMs, "misreported the time in pauses");
}
