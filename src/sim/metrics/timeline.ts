/** Time series in constant memory: when the columns are full, neighbouring steps merge. */
import type { Actor, Clock } from "../engine/engine.ts";

const maxSteps = 4096;

/** A quantity over time. Change `value` freely, and `observe` it once it is settled. */
export class Level {
  value = 0;
  peak = 0;
  stepPeak = 0;
  /** The integral over the current step, in units times ms. */
  stepArea = 0;
  private seen = 0;
  private seenAtMs = 0;

  observe(nowMs: number): void {
    this.stepArea += this.seen * (nowMs - this.seenAtMs);
    this.seen = this.value;
    this.seenAtMs = nowMs;
    if (this.value > this.stepPeak) this.stepPeak = this.value;
  }

  add(delta: number, nowMs: number): void {
    this.value += delta;
    this.observe(nowMs);
  }

  takePeak(nowMs: number): number {
    this.observe(nowMs);
    const { stepPeak } = this;
    this.peak = Math.max(this.peak, stepPeak);
    this.stepPeak = this.value;
    return stepPeak;
  }

  takeArea(nowMs: number): number {
    this.observe(nowMs);
    const { stepArea } = this;
    this.stepArea = 0;
    return stepArea;
  }
}

export interface Column {
  /** Ends a step, and gives its value. */
  readonly take: () => number;
  readonly merge: (earlier: number, later: number) => number;
}

/** Each `factor` neighbours become one. */
export function merged(
  values: readonly number[],
  factor: number,
  merge: Column["merge"],
): number[] {
  const steps: number[] = [];
  for (let at = 0; at < values.length; at += factor) {
    let value = values[at]!;
    const end = Math.min(at + factor, values.length);
    for (let next = at + 1; next < end; next++) value = merge(value, values[next]!);
    steps.push(value);
  }
  return steps;
}

export class Recorder<Name extends string> implements Actor {
  heapIndex = -1;
  stepMs = 1000;
  steps = 0;
  readonly columns: Readonly<Record<Name, Column>>;
  readonly values: Record<Name, number[]>;
  private readonly names: Name[];
  private readonly clock: Clock;

  constructor(clock: Clock, columns: Readonly<Record<Name, Column>>) {
    this.clock = clock;
    this.columns = columns;
    this.names = Object.keys(columns) as Name[];
    this.values = Object.fromEntries(this.names.map((name) => [name, []])) as never;
    clock.schedule(this, this.stepMs);
  }

  endStep(): void {
    for (const name of this.names) this.values[name].push(this.columns[name].take());
    this.steps++;
  }

  fire(): void {
    this.endStep();
    if (this.steps === maxSteps) {
      for (const name of this.names) {
        this.values[name] = merged(this.values[name], 2, this.columns[name].merge);
      }
      this.steps /= 2;
      this.stepMs *= 2;
    }
    this.clock.schedule(this, (this.steps + 1) * this.stepMs);
  }
}
