/** A sandbox's use over its running time, in a bounded number of steps. The journal stores it. */
import { hasUseMoved } from "../../core/sampling.ts";
import type { UseStep } from "../../sdk/api/history.ts";

export const maxSteps = 64;
// Too little memory kills, while too little CPU only slows, so memory's shape counts most.
const cpuWeight = 0.02;
const idleWeight = 0.01;
// The swings of a sandbox that is smaller than this matter to no node.
const leastScaleMiB = 64;

/** Sums, and not rates, so that joining two loses neither CPU time nor memory over time. */
export type Span = readonly [ms: number, cpuMs: number, memoryMiBMs: number, isIdle: boolean];

const coresOf = ([ms, cpuMs]: Span): number => cpuMs / ms;
export const memoryMiBOf = ([ms, , memoryMiBMs]: Span): number => memoryMiBMs / ms;

function join(a: Span, b: Span): Span {
  return [a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] && b[3]];
}

function isAlike(a: Span, b: Span): boolean {
  return (
    a[3] === b[3] &&
    !hasUseMoved(1000 * coresOf(a), memoryMiBOf(a), 1000 * coresOf(b), memoryMiBOf(b))
  );
}

/** The squared error that joining them adds, as in Ward's clustering. */
function lossOf(a: Span, b: Span, scaleMiB: number): number {
  const memory = (memoryMiBOf(a) - memoryMiBOf(b)) / scaleMiB;
  const cpu = (coresOf(a) - coresOf(b)) / Math.max(1, coresOf(a), coresOf(b));
  const error = memory ** 2 + cpuWeight * cpu ** 2 + (a[3] === b[3] ? 0 : idleWeight);
  return (error * a[0] * b[0]) / (a[0] + b[0]);
}

/** The highest step is spared, however short it is. */
function joinCheapest(spans: Span[]): void {
  const levelsMiB = spans.map(memoryMiBOf);
  const peakMiB = Math.max(...levelsMiB);
  const peak = levelsMiB.indexOf(peakMiB);
  let [cheapest, leastLoss] = [0, Infinity];
  for (let at = 0; at + 1 < spans.length; at++) {
    if (at === peak || at + 1 === peak) continue;
    const loss = lossOf(spans[at]!, spans[at + 1]!, Math.max(leastScaleMiB, peakMiB));
    if (loss < leastLoss) [cheapest, leastLoss] = [at, loss];
  }
  spans.splice(cheapest, 2, join(spans[cheapest]!, spans[cheapest + 1]!));
}

/** `span` must take some time. */
export function extend(spans: Span[], span: Span): void {
  const last = spans.at(-1);
  if (last !== undefined && isAlike(last, span)) spans[spans.length - 1] = join(last, span);
  else if (spans.push(span) > maxSteps) joinCheapest(spans);
}

export function stepsOf(spans: readonly Span[]): UseStep[] {
  let endMs = 0;
  return spans.map((span) => {
    const [ms, , , isIdle] = span;
    endMs += ms;
    return [endMs - ms, Math.round(1000 * coresOf(span)), Math.round(memoryMiBOf(span)), isIdle];
  });
}
