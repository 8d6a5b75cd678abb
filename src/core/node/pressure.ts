/** The ladder: refuse new work, reclaim cold memory, pause idle sandboxes, evict. */
import type { PressureStep, SandboxView } from "../policies/types.ts";
import type { Sample } from "../protocol.ts";
import { find, itemsOf } from "../support/serial-table.ts";
import { isOvercommitted } from "./holdings.ts";
import { ask, expectRelief, operate, residentMiB, stop } from "./lifecycle.ts";
import type { Node, Sandbox } from "./state.ts";

// When other programs have filled the disk, evicting small sandboxes would only lose them.
const leastDiskWorthEvictingMiB = 32;

interface Candidate extends SandboxView {
  readonly serial: number;
}

export function refusesFor({ state, settings }: Node, extraMiB: number): boolean {
  const isHigh = state.memoryUsedMiB > settings.pressure.refuseAt * state.spec.memoryMiB;
  return isHigh && isOvercommitted(state, extraMiB);
}

function isCandidate(sandbox: Sandbox, step: PressureStep): boolean {
  const { stage, abilities } = sandbox;
  if (sandbox.goal === "stop" || residentMiB(sandbox) === 0) return false;
  if (step === "evict") return true;
  if (step === "reclaim") return stage === "running" && abilities.reclaim && sandbox.coldMiB > 0;
  // A pause waits for a reclaim in flight. Passing over those would skip ahead to eviction.
  return (stage === "running" || stage === "reclaiming") && abilities.pause && sandbox.idle;
}

function candidateOf(sandbox: Sandbox, nowMs: number): Candidate {
  return {
    serial: sandbox.serial,
    spec: sandbox.spec,
    memoryMiB: residentMiB(sandbox),
    coldMiB: sandbox.coldMiB,
    paused: sandbox.standing === "paused",
    idleForMs: sandbox.idle ? Math.max(0, nowMs - sandbox.activeAtMs) : 0,
    ageMs: Math.max(0, nowMs - sandbox.readyAtMs),
  };
}

function act(node: Node, sandbox: Sandbox, step: PressureStep): void {
  if (step === "evict") return stop(node, sandbox, "evicted");
  expectRelief(node.state, sandbox, step === "pause" ? sandbox.memoryMiB : sandbox.coldMiB);
  if (step === "pause") return ask(node, sandbox, "pause");
  sandbox.stage = "reclaiming";
  operate(node, sandbox, "reclaim");
}

/** A step starts above its own threshold, and goes on down to the threshold below it. */
function climb(node: Node, step: PressureStep, aboveShare: number, downToShare: number): void {
  const { state } = node;
  const isAbove = (share: number): boolean =>
    state.memoryUsedMiB - state.reliefMiB > share * state.spec.memoryMiB;
  if (!isAbove(aboveShare)) return;
  const eligible = itemsOf(state.sandboxes).filter((sandbox) => isCandidate(sandbox, step));
  const bySerial = new Map(eligible.map((sandbox) => [sandbox.serial, sandbox]));
  const candidates = eligible.map((sandbox) => candidateOf(sandbox, node.nowMs));
  for (const { serial } of node.policies.pressure.choose(step, candidates)) {
    if (!isAbove(downToShare)) return;
    const sandbox = bySerial.get(serial);
    if (sandbox !== undefined && bySerial.delete(serial)) act(node, sandbox, step);
  }
}

export function relieve(node: Node): void {
  if (!isOvercommitted(node.state, 0)) return;
  const { refuseAt, reclaimAt, pauseAt, evictAt } = node.settings.pressure;
  climb(node, "reclaim", reclaimAt, Math.min(refuseAt, reclaimAt));
  climb(node, "pause", pauseAt, Math.max(refuseAt, reclaimAt));
  climb(node, "evict", evictAt, pauseAt);
}

/** A full disk fails every sandbox's writes, so the largest go until there is room again. */
export function relieveDisk(node: Node, { diskFreeMiB = 0, disks }: Sample): void {
  if (disks === undefined) return;
  let shortMiB = -diskFreeMiB;
  for (const { serial, diskMiB } of disks.toSorted((a, b) => b.diskMiB - a.diskMiB)) {
    if (shortMiB <= 0 || diskMiB < leastDiskWorthEvictingMiB) return;
    const sandbox = find(node.state.sandboxes, serial);
    if (sandbox !== null) stop(node, sandbox, "evicted");
    shortMiB -= diskMiB;
  }
}
