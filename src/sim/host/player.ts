/** Plays a sandbox's script, step by step, as its client and its processes would. */
import { makeRandom, type Random, reseed, uniform } from "../../core/support/random.ts";
import { snap } from "../engine/engine.ts";
import { normalAt } from "../scenario/distribution.ts";
import { segmentWidth } from "../workload/rollout.ts";
import type { Guest } from "./guest.ts";
import type { Host } from "./host.ts";
import { refreshResident } from "./memory.ts";
import { stepTimer, timerOf } from "./timers.ts";

// Lognormal fits to the AgentCgroup rollouts. Half of all tool calls are shell commands.
const think = { medianMs: 3250, sigma: 0.88 };
const shell = { medianMs: 549, sigma: 1.6 };
const fileTool = { medianMs: 26, sigma: 0.94 };
type Lognormal = typeof think;

function meanMs({ medianMs, sigma }: Lognormal): number {
  return medianMs * Math.exp((sigma * sigma) / 2);
}

function drawMs({ medianMs, sigma }: Lognormal, random: Random): number {
  return medianMs * Math.exp(sigma * normalAt(uniform(random)));
}

const thinkPerTool = meanMs(think) / ((meanMs(shell) + meanMs(fileTool)) / 2);

/** Cuts the next think or tool call out of a segment. Tool calls are scaled to take their share. */
function cutCall(guest: Guest): void {
  const { stepToolShare: share, random } = guest;
  if (guest.callLeftMs <= 0) {
    guest.isInTool = !guest.isInTool;
    const tool = uniform(random!) < 0.5 ? shell : fileTool;
    const toolScale = (thinkPerTool * share) / (1 - share);
    guest.callLeftMs = guest.isInTool ? toolScale * drawMs(tool, random!) : drawMs(think, random!);
  }
  guest.stepMs = Math.min(guest.stepMs, guest.callLeftMs);
  guest.callLeftMs -= guest.stepMs;
  const toolCpuMilli = Math.min(guest.spec.cpuMilli, Math.round(guest.stepCpuMilli / share));
  guest.stepCpuMilli = guest.isInTool ? toolCpuMilli : 0;
  guest.stepToolShare = guest.isInTool ? 1 : 0;
}

/** Takes the sandbox off the CPU, and keeps what is left of its step. */
export function holdStep(host: Host, guest: Guest): void {
  const { track } = guest;
  if (track === null) return;
  guest.stepMs = Math.max(0, guest.stepEndsAt - track.reading(host.world.engine.nowMs));
  guest.track = null;
  host.addCpu(track, -guest.cpuMilli);
  guest.cpuMilli = 0;
  host.sampler.noteChange(guest);
}

export function goIdle(host: Host, guest: Guest): void {
  if (guest.isIdle) return;
  guest.isIdle = true;
  guest.idleSinceMs = host.world.engine.nowMs;
  host.sampler.noteChange(guest);
}

/** Starts or continues the current step, unless the trainer is away or the sandbox is paused. */
export function runStep(host: Host, guest: Guest): void {
  if (guest.stage !== "live" || guest.track !== null) return;
  if (guest.job.isAway) return goIdle(host, guest);
  if (guest.stepIsIdle) goIdle(host, guest);
  else if (guest.isIdle || guest.isFrozen) {
    guest.isIdle = guest.sentIdle = false;
    host.tell({ _tag: "Ask", serial: guest.serial, action: "use" });
    if (guest.isFrozen) return;
  }
  const track = host.cpu.trackFor(guest.stepToolShare, guest.spec.qos);
  guest.track = track;
  guest.cpuMilli = guest.isFrozen ? 0 : guest.stepCpuMilli;
  host.addCpu(track, guest.cpuMilli);
  host.sampler.noteChange(guest);
  guest.stepEndsAt = snap(track.reading(host.world.engine.nowMs) + guest.stepMs);
  track.timers.push(guest.stepEndsAt, timerOf(guest, stepTimer));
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
  const { numbers } = guest.script;
  const wantedMiB = numbers[guest.cursor + 2]! | 0;
  if (wantedMiB > guest.spec.memoryMiB) {
    guest.ending = "own-oom";
    host.tell({ _tag: "Exited", serial: guest.serial, outcome: "oom" });
    return false;
  }
  guest.segmentLeftMs = numbers[guest.cursor]!;
  guest.wantedMiB = guest.costs.returnsFreePages ? wantedMiB : Math.max(wantedMiB, guest.wantedMiB);
  if (guest.reclaimedMiB > 0 && numbers[guest.cursor + 3]! > 0) {
    // New work reads back what reclaim took.
    const { nowMs } = host.world.engine;
    guest.stallMs += host.layers.disk.serve(guest.reclaimedMiB, nowMs) - nowMs;
    guest.reclaimedMiB = 0;
  }
  refreshResident(host, guest);
  return true;
}

export function nextStep(host: Host, guest: Guest): void {
  holdStep(host, guest);
  if (guest.segmentLeftMs <= 0) {
    guest.cursor += segmentWidth;
    if (guest.cursor >= guest.script.length) return complete(host, guest);
    if (!enterSegment(host, guest)) return;
  }
  if (guest.stallMs > 0) {
    guest.stepMs = guest.stallMs;
    guest.stallMs = guest.stepToolShare = 0;
    guest.stepCpuMilli = 0;
    guest.stepIsIdle = false;
    return runStep(host, guest);
  }
  const { numbers } = guest.script;
  guest.stepMs = guest.segmentLeftMs;
  guest.stepCpuMilli = Math.min(guest.spec.cpuMilli, numbers[guest.cursor + 1]!) | 0;
  guest.stepToolShare = numbers[guest.cursor + 3]!;
  if (guest.random !== null && guest.stepToolShare > 0 && guest.stepToolShare < 1) cutCall(guest);
  guest.stepIsIdle = guest.stepToolShare === 0;
  guest.segmentLeftMs -= guest.stepMs;
  runStep(host, guest);
}

export function beginScript(host: Host, guest: Guest): void {
  const { scenario } = host.world;
  if (scenario.detail === "calls") {
    guest.random = reseed(guest.random ?? makeRandom(0, 0), ~scenario.seed, guest.stream);
    guest.isInTool = true;
  }
  nextStep(host, guest);
}

/** The part of the script that is done, in its own time. */
export function progressMs(guest: Guest): number {
  let doneMs = -guest.segmentLeftMs - guest.stepMs;
  for (let at = 0; at <= guest.cursor && at < guest.script.length; at += segmentWidth) {
    doneMs += guest.script.numbers[at]!;
  }
  return guest.readyAtMs < 0 ? 0 : Math.max(0, doneMs);
}
