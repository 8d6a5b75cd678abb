/** Keeps a node at one density in a closed loop, and compares each rollout with itself alone. */
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { makeRandom, uniform } from "../../src/core/support/random.ts";
import { messageOf } from "../../src/runtime/problem.ts";
import { type Curve, deal, request } from "./curves.ts";
import { type BoundedNode, countOomKills, image } from "./node.ts";
import { play, type Step } from "./player.ts";
import type { Resource } from "./resources.ts";

const lookPeriodMs = 250;
const rampMsPerSandbox = 60;
/** Filling the node leaves a backlog of starts, which a steady state does not have. */
const settleMs = 10_000;

export interface Bench {
  /** A root file system with the player. */
  readonly root: string;
  readonly resource: Resource;
  readonly curves: readonly Curve[];
  readonly seed: number;
}

export interface Timing {
  /** From the create request to the command's result. */
  readonly totalMs: number;
  readonly stepsMs: readonly number[];
}

export interface Trial {
  /** Those that count, each with the index of its curve. */
  readonly rollouts: { readonly at: number; readonly totalMs: number }[];
  readonly callSlowdowns: number[];
  readonly createsMs: number[];
  /** Looks at the full node: the requests of those that play over its size, and its use. */
  readonly overcommits: number[];
  readonly useShares: number[];
  /** Why each rollout was lost. The first ends the trial. */
  readonly losses: string[];
  oomKills: number;
}

interface Hooks {
  readonly onPlay?: () => void;
  readonly onEnd?: () => void;
  /** Withdraws a create that still waits. */
  readonly signal?: AbortSignal;
}

const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);

async function rollOut(
  { resource }: Bench,
  node: BoundedNode,
  steps: readonly Step[],
  { onPlay, onEnd, signal }: Hooks = {},
): Promise<Timing & { createMs: number }> {
  const startMs = performance.now();
  const size = { cpu: resource.cpu, memoryMiB: request.memoryMiB, diskMiB: 64 };
  const box = await node.dsec.create({ image, job: "rollouts", ...size, signal });
  const createMs = performance.now() - startMs;
  onPlay?.();
  try {
    const stepsMs = await play(box, steps, node.core).finally(onEnd);
    return { totalMs: performance.now() - startMs, stepsMs, createMs };
  } finally {
    await box.remove();
  }
}

/**
 * Each rollout alone on the node. It is run for what must be measured, its start and its page faults,
 * and its waits and work are added at their nominal times, which no real run could beat by much.
 */
export async function timeAlone(bench: Bench, node: BoundedNode): Promise<Timing[]> {
  const timings: Timing[] = [];
  // The first is run twice, so that it does not pay for the image.
  for (const curve of [bench.curves[0]!, ...bench.curves]) {
    const steps = curve.map((it) => bench.resource.stepOf(it));
    const hurried = steps.map((it) => ({ ...it, workMs: 0, busyMs: 0, waitMs: 0 }));
    const { totalMs, stepsMs } = await rollOut(bench, node, hurried);
    const nominalMs = steps.map((it) => it.busyMs + it.waitMs);
    timings.push({
      totalMs: totalMs + sum(nominalMs),
      stepsMs: stepsMs.map((it, at) => it + nominalMs[at]!),
    });
  }
  return timings.slice(1);
}

/** In full, which takes as long as the rollout. */
export async function playAloneMs(bench: Bench, node: BoundedNode, at: number): Promise<number> {
  const steps = bench.curves[at]!.map((it) => bench.resource.stepOf(it));
  return (await rollOut(bench, node, steps)).totalMs;
}

/** The trace's samples are a second apart, so calls that touch the same or adjacent ones are one. */
export function callTimesMs(curve: Curve, stepsMs: readonly number[]): number[] {
  const calls: number[] = [];
  curve.forEach(({ idle }, at) => {
    if (idle) return;
    calls.push((curve[at - 1]?.idle === false ? calls.pop()! : 0) + stepsMs[at]!);
  });
  return calls;
}

export async function runTrial(
  bench: Bench,
  node: BoundedNode,
  alone: readonly Timing[],
  slots: number,
): Promise<Trial> {
  const { curves, resource, seed } = bench;
  const trial: Trial = {
    ...{ rollouts: [], callSlowdowns: [], createsMs: [], overcommits: [], useShares: [] },
    ...{ losses: [], oomKills: -countOomKills() },
  };
  // Whole decks, so that every rollout counts equally often, and enough to fill the node once more.
  const counted = curves.length * Math.ceil(slots / curves.length);
  const [fillers, deck] = [deal(curves.length, seed, 1), deal(curves.length, seed, 2)];
  const random = makeRandom(seed, 3);
  const over = new AbortController();
  setMaxListeners(0, over.signal);
  const filled = new Set<number>();
  let [playing, dealt, steadyAtMs] = [0, 0, Infinity];
  const isSteady = (): boolean => performance.now() >= steadyAtMs;
  const hooksOf = (slot: number): Hooks => ({
    signal: over.signal,
    onPlay(): void {
      playing++;
      if (filled.add(slot).size < slots) return;
      steadyAtMs = Math.min(steadyAtMs, performance.now() + settleMs);
    },
    onEnd: (): void => void playing--,
  });
  const stepsOf = (at: number): Step[] => curves[at]!.map((it) => resource.stepOf(it));

  async function playNext(slot: number): Promise<void> {
    const at = deck.next().value;
    const counts = dealt++ < counted;
    const { totalMs, stepsMs, createMs } = await rollOut(bench, node, stepsOf(at), hooksOf(slot));
    if (!counts) return;
    const callsAloneMs = callTimesMs(curves[at]!, alone[at]!.stepsMs);
    const callsMs = callTimesMs(curves[at]!, stepsMs);
    trial.callSlowdowns.push(...callsMs.map((it, call) => it / callsAloneMs[call]!));
    trial.createsMs.push(createMs);
    if (trial.rollouts.push({ at, totalMs }) === counted) over.abort();
  }

  // The node fills with rollouts that begin part-way, as in a steady state. Only their loss counts.
  async function keepSlot(slot: number): Promise<void> {
    await sleep(slot * rampMsPerSandbox);
    while (!isSteady() && !over.signal.aborted) {
      const steps = stepsOf(fillers.next().value);
      const from = Math.floor(uniform(random) * steps.length);
      await rollOut(bench, node, steps.slice(from), hooksOf(slot));
    }
    while (!over.signal.aborted) await playNext(slot);
  }

  const loops = Array.from({ length: slots }, (_, slot) =>
    keepSlot(slot).catch((error: unknown) => {
      if (!over.signal.aborted) trial.losses.push(messageOf(error));
      over.abort();
    }),
  );
  let last = { atMs: performance.now(), ...node.read() };
  while (!over.signal.aborted) {
    const look = await sleep(lookPeriodMs).then(() => ({
      atMs: performance.now(),
      ...node.read(),
    }));
    const cores = (look.cpuMs - last.cpuMs) / (look.atMs - last.atMs);
    last = look;
    if (!isSteady() || over.signal.aborted) continue;
    trial.overcommits.push(playing / resource.requestsPerNode);
    trial.useShares.push(resource.shareOf(cores, look.memoryMiB));
  }
  trial.oomKills += countOomKills();
  await node.dsec.removeMany({ all: true });
  await Promise.all(loops);
  return trial;
}
