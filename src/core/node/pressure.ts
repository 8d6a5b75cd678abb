/** The ladder: refuse new work, reclaim cold memory, pause idle sandboxes, evict. */
import type { PressureStep, SandboxView } from "../policies/types.ts";
import type { Sample } from "../protocol.ts";
import { find, itemsOf } from "../support/serial-table.ts";
import { isOvercommitted } from "./holdings.ts";
import { ask, expectRelief, operate, residentMiB, stop } from "./lifecycle.ts";
import type { Node, Sandbox } from "./state.ts";

// When other programs have filled the disk, evicting small sandboxes would only lose them.
const leastDiskWorthEvictingMiB = 32;

export interface Candidate extends SandboxView {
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

/** A VM's memory goes to a file, but a container's only to swap. */
function needsSwap({ spec }: Sandbox): boolean {
  return spec.backend === "container";
}

function sumOfRelief({ state }: Node, counts: (sandbox: Sandbox) => boolean): number {
  return itemsOf(state.sandboxes).reduce((sum, it) => sum + (counts(it) ? it.reliefMiB : 0), 0);
}

/** A stop waits for the pause or reclaim in flight, which may take seconds. */
function isTiedUp({ stage }: Sandbox): boolean {
  return stage === "pausing" || stage === "reclaiming";
}

export interface Rung {
  readonly step: PressureStep;
  readonly aboveShare: number;
  readonly downToShare: number;
  /** Use that this step is not taken for. Below zero, it is relief that cannot be waited for. */
  readonly excusedMiB?: number;
  readonly isUrgent?: boolean;
  /** Asked just before the step is taken on a sandbox. */
  readonly helps?: ((sandbox: Sandbox) => boolean) | undefined;
}

/** A step starts above its own threshold, and goes on down to the threshold below it. */
function climb(node: Node, rung: Rung): void {
  const { step, aboveShare, downToShare, excusedMiB = 0, helps } = rung;
  const { state } = node;
  const isAbove = (share: number): boolean =>
    state.memoryUsedMiB - state.reliefMiB - excusedMiB > share * state.spec.memoryMiB;
  if (!isAbove(aboveShare)) return;
  const eligible = itemsOf(state.sandboxes).filter((sandbox) => isCandidate(sandbox, step));
  const bySerial = new Map(eligible.map((sandbox) => [sandbox.serial, sandbox]));
  const candidates = eligible.map((sandbox) => candidateOf(sandbox, node.nowMs));
  const ranking = node.policies.pressure.choose(step, candidates);
  for (const victim of ranking) {
    if (!isAbove(downToShare)) return;
    const sandbox = bySerial.get(victim.serial);
    if (sandbox === undefined || !bySerial.delete(victim.serial)) continue;
    if (!(helps?.(sandbox) ?? true)) continue;
    node.witness.notes?.(node, sandbox, { kind: "memory", rung, victim, ranking, candidates });
    act(node, sandbox, step);
  }
}

/** Lets through the pauses whose memory has somewhere to go, after those in flight. */
function fitsInSwap(node: Node, swapFreeMiB: number): Rung["helps"] {
  let leftMiB: number | undefined;
  return (sandbox) => {
    if (!needsSwap(sandbox)) return true;
    leftMiB ??= swapFreeMiB - sumOfRelief(node, (it) => needsSwap(it) && it.stage === "pausing");
    if (sandbox.memoryMiB > leftMiB) return false;
    leftMiB -= sandbox.memoryMiB;
    return true;
  };
}

/** Half-way from `evictAt` to the kernel's limit, there is no time to wait for a gentler step. */
function evictIfUrgent(node: Node, { cacheMiB, limitMiB }: NonNullable<Sample["kernel"]>): void {
  const { spec, memoryUsedMiB } = node.state;
  const { evictAt } = node.settings.pressure;
  const share = Math.max(evictAt, (evictAt + limitMiB / spec.memoryMiB) / 2);
  if (memoryUsedMiB - cacheMiB <= share * spec.memoryMiB) return;
  climb(node, {
    step: "evict",
    aboveShare: share,
    downToShare: share,
    isUrgent: true,
    excusedMiB: cacheMiB - sumOfRelief(node, isTiedUp),
    helps: (sandbox) => !isTiedUp(sandbox),
  });
}

export function relieve(node: Node, { kernel }: Sample): void {
  const { state } = node;
  if (!isOvercommitted(state, 0)) return;
  const { refuseAt, reclaimAt, pauseAt, evictAt } = node.settings.pressure;
  const cacheMiB = kernel?.cacheMiB ?? 0;
  climb(node, {
    step: "reclaim",
    aboveShare: reclaimAt,
    downToShare: Math.min(refuseAt, reclaimAt),
  });
  if (kernel !== undefined) evictIfUrgent(node, kernel);
  climb(node, {
    step: "pause",
    aboveShare: pauseAt,
    downToShare: Math.max(refuseAt, reclaimAt),
    excusedMiB: cacheMiB,
    helps: kernel && fitsInSwap(node, kernel.swapFreeMiB),
  });
  climb(node, { step: "evict", aboveShare: evictAt, downToShare: pauseAt, excusedMiB: cacheMiB });
}

/** A full disk fails every sandbox's writes, so the largest go until there is room again. */
export function relieveDisk(node: Node, { diskFreeMiB = 0, disks }: Sample): void {
  if (disks === undefined) return;
  let shortMiB = -diskFreeMiB;
  for (const { serial, diskMiB } of disks.toSorted((a, b) => b.diskMiB - a.diskMiB)) {
    if (shortMiB <= 0 || diskMiB < leastDiskWorthEvictingMiB) return;
    const sandbox = find(node.state.sandboxes, serial);
    if (sandbox !== null) {
      node.witness.notes?.(node, sandbox, { kind: "disk", shortMiB, diskMiB, disks });
      stop(node, sandbox, "evicted");
    }
    shortMiB -= diskMiB;
  }
}
