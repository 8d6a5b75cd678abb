import { build } from "hdr-histogram-js";
import type { Distribution } from "./result.ts";

// The histogram holds whole numbers: a millionth is the finest step.
const stepsPerUnit = 1e6;

/** Percentiles of values from zero up, in constant memory. */
export class Histogram {
  count = 0;
  private sum = 0;
  private min = Infinity;
  private max = 0;
  private readonly counts = build({ bitBucketSize: 64, numberOfSignificantValueDigits: 3 });
  /** Equal values in a row, such as slowdowns of 1, are filed together. */
  private lastSteps = 0;
  private repeats = 0;

  record(value: number): void {
    this.count++;
    this.sum += value;
    if (value < this.min) this.min = value;
    if (value > this.max) this.max = value;
    const steps = Math.round(value * stepsPerUnit);
    if (steps !== this.lastSteps) this.file();
    this.lastSteps = steps;
    this.repeats++;
  }

  summary(): Distribution {
    if (this.count === 0) return { mean: 0, p50: 0, p90: 0, p99: 0, max: 0 };
    this.file();
    const [p50, p90, p99] = [this.percentile(50), this.percentile(90), this.percentile(99)];
    return { mean: this.sum / this.count, p50, p90, p99, max: this.max };
  }

  private file(): void {
    if (this.repeats > 0) this.counts.recordValueWithCount(this.lastSteps, this.repeats);
    this.repeats = 0;
  }

  private percentile(rank: number): number {
    const value = this.counts.getValueAtPercentile(rank) / stepsPerUnit;
    return Math.min(this.max, Math.max(this.min, value));
  }
}
