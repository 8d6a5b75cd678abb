/** What the measurements of one calibration share. */
import { setTimeout as sleep } from "node:timers/promises";
import { quantile } from "simple-statistics";
import type { Dsec } from "../../sdk/index.ts";

export interface Probe {
  readonly dsec: Dsec;
  /** On every sandbox that it makes. */
  readonly labels: Readonly<Record<string, string>>;
  /** For the starts of one backend. Its other measurements take about as long together. */
  readonly budgetMs: number;
  /** The longest that a change in a sandbox's memory takes to reach a node's report. */
  readonly reportLagMs: number;
  readonly signal: AbortSignal;
}

const leastSamples = 3;
/** Back to back they would find every cache warm, as a rollout's requests do not. */
const restMs = 100;
const ranks = [0, 10, 25, 50, 75, 90, 95, 99, 100];

export async function timed<A>(work: () => Promise<A>): Promise<[ms: number, value: A]> {
  const beganAtMs = performance.now();
  const value = await work();
  return [performance.now() - beganAtMs, value];
}

export function rest({ signal }: Probe, forMs = restMs): Promise<void> {
  return sleep(forMs, undefined, { signal });
}

/** One at a time, for that share of the budget. */
export async function sample<A>(
  probe: Probe,
  share: number,
  take: () => Promise<A>,
  most = Infinity,
): Promise<A[]> {
  const untilMs = performance.now() + share * probe.budgetMs;
  const samples: A[] = [];
  while (samples.length < leastSamples || (samples.length < most && performance.now() < untilMs)) {
    await rest(probe);
    samples.push(await take());
  }
  return samples;
}

/** As a costs file writes it. What the model adds by itself may be more than the whole. */
export function asDuration(ms: number): string {
  return `${Math.max(0, Number(ms.toPrecision(3)))}ms`;
}

export function asQuantiles(samplesMs: number[], lessMs: number): object {
  const knots = ranks.map((it) => [`p${it}`, asDuration(quantile(samplesMs, it / 100) - lessMs)]);
  return { quantiles: Object.fromEntries(knots) as object };
}
