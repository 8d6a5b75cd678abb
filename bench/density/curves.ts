/** AgentCgroup's rollouts, cut to a length that a benchmark can wait for, and dealt by a seed. */
import { join } from "node:path";
import { integerBelow, makeRandom, uniform } from "../../src/core/support/random.ts";
import { openTrace } from "../../src/sim/trace/open.ts";
import type { TraceRow, UseStep } from "../../src/sim/trace/row.ts";

export const request = { cores: 4, memoryMiB: 4096 };
// The shorter runs of the trace broke off, most of them before their first tool call.
const leastSeconds = 60;

export interface Span extends UseStep {
  readonly seconds: number;
}

export type Curve = readonly Span[];

function curveOf({ use = [], durationSeconds }: TraceRow): Curve {
  return use.map((step, at) => ({
    ...step,
    seconds: (use[at + 1]?.atSeconds ?? durationSeconds) - step.atSeconds,
  }));
}

export function secondsOf(curve: Curve): number {
  return curve.reduce((sum, it) => sum + it.seconds, 0);
}

/** Weighted by time, over all curves. */
export function meanOf(curves: readonly Curve[], field: "cpuMilli" | "memoryMiB"): number {
  const spans = curves.flat();
  return spans.reduce((sum, it) => sum + it[field] * it.seconds, 0) / secondsOf(spans);
}

export async function readCurves(): Promise<Curve[]> {
  const folder = process.env["DSEC_TRACES"];
  if (!folder) throw new Error("Set DSEC_TRACES to a folder of the public traces: docs/traces.md");
  const trace = await openTrace(join(folder, "agentcgroup"));
  const curves: Curve[] = [];
  try {
    for await (const rows of trace.batches()) curves.push(...rows.map(curveOf));
  } finally {
    await trace.close();
  }
  return curves.filter((it) => secondsOf(it) >= leastSeconds && it.some(({ idle }) => !idle));
}

/** A longer curve gives one window, at a random place. */
export function cutTo(curves: readonly Curve[], mostSeconds: number, seed: number): Curve[] {
  const random = makeRandom(seed, 0);
  return curves.map((curve) => {
    const from = uniform(random) * Math.max(0, secondsOf(curve) - mostSeconds);
    const window = curve.filter(
      ({ atSeconds }) => atSeconds >= from && atSeconds < from + mostSeconds,
    );
    return window.map((it) => ({ ...it, atSeconds: it.atSeconds - window[0]!.atSeconds }));
  });
}

/** Indexes without end: each of them once in a random order, and then again. */
export function* deal(count: number, seed: number, stream: number): Generator<number, never> {
  const random = makeRandom(seed, stream);
  for (;;) {
    const deck = Array.from({ length: count }, (_, at) => at);
    while (deck.length > 0) yield deck.splice(integerBelow(random, deck.length), 1)[0]!;
  }
}
