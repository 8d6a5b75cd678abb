/** Plays a sandbox's script, step by step, as its client and its processes would. */
import { makeRandom, type Random, reseed } from "../../core/support/random.ts";
import { snap } from "../engine/engine.ts";
import { drawCallMs, toolCpuMilli } from "../workload/calls.ts";
import { durationOf, segmentWidth } from "../workload/rollout.ts";
import { toolShareSteps } from "./cpu.ts";
import { CpuMeter } from "./cpu-meter.ts";
import { Files } from "./files.ts";
import { type Guest, Time } from "./guest.ts";
import type { Host } from "./host.ts";
import { refreshResident } from "./memory.ts";
import { stepTimer, timerOf } from "./timers.ts";

const waitingForStorage = -1;

/** Takes the sandbox off the CPU, and keeps what is left of its step. */
export function holdStep(host: Host, guest: Guest): void {
  const { track } = guest;
  if (track === null) return;
  const leftMs = guest.get(Time.stepEndReading) - track.reading(host.engine.nowMs);
  guest.set(Time.stepLeft, Math.max(0, leftMs));
  guest.track = null;
  host.addCpu(track, 0 - guest.cpuMilli);
  guest.cpuMilli = 0;
  host.sampler.noteChange(guest);
}

export function goIdle(host: Host, guest: Guest): void {
  if (guest.isIdle) return;
  guest.isIdle = true;
  guest.set(Time.idleSince, host.engine.nowMs);
  host.sampler.noteChange(guest);
}

/** Starts or continues the current step, unless the trainer is away or the sandbox is paused. */
export function runStep(host: Host, guest: Guest): void {
  if (guest.stage !== "live" || guest.track !== null) return;
  if (guest.job.isAway) return goIdle(host, guest);
  if (guest.stepToolSteps === 0) goIdle(host, guest);
  else if (guest.isIdle || guest.isFrozen) {
    guest.isIdle = guest.sentIdle = false;
    host.tell({ _tag: "Ask", serial: guest.serial, action: "use" });
    if (guest.isFrozen) return;
  }
  const { nowMs, calendar } = host.engine;
  const track = host.cpu.trackFor(guest.stepToolSteps, guest.isBestEffort);
  guest.track = track;
  guest.cpuMilli = guest.isFrozen ? 0 : guest.stepCpuMilli;
  host.addCpu(track, guest.cpuMilli);
  host.sampler.noteChange(guest);
  // The timer is for the earliest that the step can end. If contention has slowed it by then, it
  // moves to its track.
  const timerAtMs = Math.max(nowMs, snap(nowMs + guest.get(Time.stepLeft)));
  guest.set(Time.stepTimerAt, timerAtMs);
  guest.set(Time.stepEndReading, track.reading(nowMs) + (timerAtMs - nowMs));
  calendar.push(timerAtMs, timerOf(guest.slot, stepTimer));
}

function complete(host: Host, guest: Guest): void {
  const { serial } = guest;
  guest.ending = "completed";
  host.world.metrics.noteCompleted(guest);
  // A function returns by itself; a sandbox stays until its client stops it.
  if (guest.spec.backend === "fncall") host.tell({ _tag: "Exited", serial, outcome: "exited" });
  else host.tell({ _tag: "Ask", serial, action: "stop" });
}

/** False if the sandbox did not survive it. */
function enterSegment(host: Host, guest: Guest): boolean {
  const { numbers, cursor } = guest;
  // As an integer, which the guest holds without a box.
  const wantedMiB = Math.min(numbers[cursor + 2]!, 2 ** 31 - 1) | 0;
  if (wantedMiB > guest.limitMiB) {
    guest.ending = "own-oom";
    host.tell({ _tag: "Exited", serial: guest.serial, outcome: "oom" });
    return false;
  }
  guest.set(Time.segmentLeft, numbers[cursor]!);
  guest.cursor += segmentWidth;
  const heldMiB = guest.costs.returnsFreePages ? wantedMiB : Math.max(wantedMiB, guest.wantedMiB);
  if (host.pageFaults === null) guest.wantedMiB = heldMiB;
  else host.pageFaults.resize(guest, heldMiB);
  if (guest.reclaimedMiB > 0 && numbers[cursor + 3]! > 0) {
    // New work reads back what reclaim took.
    const { nowMs } = host.engine;
    const readMs = host.layers.disk.serve(guest.reclaimedMiB, nowMs) - nowMs;
    guest.set(Time.stall, guest.get(Time.stall) + readMs);
    guest.reclaimedMiB = 0;
  }
  refreshResident(host, guest);
  return true;
}

function waitForStorage(host: Host, guest: Guest, forMs: number): void {
  guest.set(Time.stepLeft, forMs);
  guest.stepCpuMilli = 0;
  guest.stepToolSteps = waitingForStorage;
  runStep(host, guest);
}

function waitsForPages(host: Host, guest: Guest): boolean {
  return host.pageFaults!.stalls(guest, () => runStep(host, guest));
}

/** Shortens the step to the next think or tool call. */
function cutCall(guest: Guest, random: Random, toolShare: number): void {
  let callLeftMs = guest.get(Time.callLeft);
  if (callLeftMs <= 0) {
    guest.isInTool = !guest.isInTool;
    callLeftMs = drawCallMs(random, guest.isInTool, toolShare);
  }
  const stepMs = Math.min(guest.get(Time.stepLeft), callLeftMs);
  const { isInTool, stepCpuMilli, limitCpuMilli } = guest;
  guest.set(Time.stepLeft, stepMs);
  guest.set(Time.callLeft, callLeftMs - stepMs);
  guest.stepCpuMilli = isInTool ? toolCpuMilli(stepCpuMilli, toolShare, limitCpuMilli) : 0;
  guest.stepToolSteps = isInTool ? toolShareSteps : 0;
}

export function nextStep(host: Host, guest: Guest): void {
  const { files } = guest;
  holdStep(host, guest);
  if (host.pageFaults !== null && waitsForPages(host, guest)) return;
  if (files !== null) {
    // A step's writes drain while it runs, and the next step waits for what is left of them.
    const backlogMs = snap(files.writtenAtMs - host.engine.nowMs);
    files.writtenAtMs = 0;
    if (backlogMs > 0) return waitForStorage(host, guest, backlogMs);
  }
  if (guest.get(Time.segmentLeft) <= 0) {
    if (guest.cursor === guest.end) return complete(host, guest);
    if (!enterSegment(host, guest)) return;
  }
  const stallMs = guest.get(Time.stall);
  if (stallMs > 0) {
    guest.set(Time.stall, 0);
    return waitForStorage(host, guest, stallMs);
  }
  const segment = guest.cursor - segmentWidth;
  const toolShare = guest.numbers[segment + 3]!;
  guest.set(Time.stepLeft, guest.get(Time.segmentLeft));
  guest.stepCpuMilli = Math.min(guest.limitCpuMilli, guest.numbers[segment + 1]!);
  guest.stepToolSteps = toolShare > 0 ? Math.max(1, (toolShare * toolShareSteps + 0.5) | 0) : 0;
  files?.cutSlice();
  if (guest.random !== null && toolShare > 0 && toolShare < 1)
    cutCall(guest, guest.random, toolShare);
  files?.beginStep(guest.numbers[segment + 2]!, toolShare);
  guest.set(Time.segmentLeft, guest.get(Time.segmentLeft) - guest.get(Time.stepLeft));
  if (guest.isIdle && guest.stepToolSteps > 0) {
    guest.set(Time.stepLeft, guest.get(Time.stepLeft) + guest.costs.exec);
  }
  runStep(host, guest);
}

export function beginScript(host: Host, guest: Guest): void {
  const { scenario } = host.world;
  guest.cursor = guest.first;
  guest.set(Time.duration, durationOf(guest));
  guest.files = Files.of(host, guest);
  if (scenario.detail === "calls") {
    guest.random = reseed(guest.random ?? makeRandom(0, 0), ~scenario.seed, guest.stream);
    guest.isInTool = true;
    guest.meter = new CpuMeter();
  }
  nextStep(host, guest);
}

/** The part of the script that is done, in its own time. */
export function progressMs(guest: Guest): number {
  if (guest.get(Time.duration) === 0) return 0;
  const enteredMs = durationOf({ numbers: guest.numbers, first: guest.first, end: guest.cursor });
  return Math.max(0, enteredMs - guest.get(Time.segmentLeft) - guest.get(Time.stepLeft));
}
