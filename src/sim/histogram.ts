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

  record(value: number): void {
    this.count++;
    this.sum += value;
    if (value < this.min) this.min = value;
    if (value > this.max) this.max = value;
    this.counts.recordValue(Math.round(value * stepsPerUnit));
  }

  summary(): Distribution {
    if (this.count === 0) return { mean: 0, p50: 0, p90: 0, p99: 0, max: 0 };
    const [p50, p90, p99] = [this.percentile(50), this.percentile(90), this.percentile(99)];
    return { mean: this.sum / this.count, p50, p90, p99, max: this.max };
  }

  private percentile(rank: number): number {
    const value = this.counts.getValueAtPercentile(rank) / stepsPerUnit;
    return Math.min(this.max, Math.max(this.min, value));
  }
}
