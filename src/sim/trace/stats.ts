import type { Backend } from "../../core/model.ts";
import * as Deadlines from "../../core/support/deadlines.ts";
import { Histogram } from "../histogram.ts";
import type { Distribution } from "../result.ts";
import type { Trace } from "./open.ts";
import type { TraceRow } from "./row.ts";

/** Peaks are those of an endless cluster, where every sandbox starts as it arrives. */
export interface TraceStats {
  readonly formatVersion: 1;
  readonly format: string;
  readonly rows: number;
  readonly rowsWithUse: number;
  /** The last arrival. */
  readonly spanSeconds: number;
  readonly peakConcurrent: number;
  /** Within one whole second of the trace's clock. */
  readonly peakArrivalsPerSecond: number;
  readonly peakRequested: {
    readonly cpuCores: number;
    readonly memoryGiB: number;
    readonly gpus: number;
  };
  readonly durationSeconds: Distribution;
  readonly cpuCores: Distribution;
  readonly memoryMiB: Distribution;
  readonly backends: Readonly<Partial<Record<Backend | "unspecified", number>>>;
  readonly notes: readonly string[];
}

interface Request extends Deadlines.Scheduled {
  readonly cpuMilli: number;
  readonly memoryMiB: number;
  readonly gpuMilli: number;
}

// Through whole microseconds, so that 0.1 + 0.2 ends exactly when 0.3 arrives.
function toMs(seconds: number): number {
  return Math.round(seconds * 1e6) / 1000;
}

class Occupancy {
  readonly peak = { sandboxes: 0, cpuMilli: 0, memoryMiB: 0, gpuMilli: 0 };
  private readonly now = { ...this.peak };
  private readonly running = Deadlines.makeDeadlines<Request>();

  arrive({ arrivalSeconds, durationSeconds, cpuMilli, memoryMiB, gpuMilli = 0 }: TraceRow): void {
    const { running, now, peak } = this;
    while (Deadlines.earliestMs(running) <= toMs(arrivalSeconds)) {
      const ended = running.items[0]!;
      Deadlines.clearDeadline(running, ended);
      this.count(ended, -1);
    }
    const request = { heapIndex: -1, cpuMilli, memoryMiB, gpuMilli };
    Deadlines.setDeadline(running, request, toMs(arrivalSeconds + durationSeconds));
    this.count(request, 1);
    peak.sandboxes = Math.max(peak.sandboxes, now.sandboxes);
    peak.cpuMilli = Math.max(peak.cpuMilli, now.cpuMilli);
    peak.memoryMiB = Math.max(peak.memoryMiB, now.memoryMiB);
    peak.gpuMilli = Math.max(peak.gpuMilli, now.gpuMilli);
  }

  private count(request: Request, sign: 1 | -1): void {
    this.now.sandboxes += sign;
    this.now.cpuMilli += sign * request.cpuMilli;
    this.now.memoryMiB += sign * request.memoryMiB;
    this.now.gpuMilli += sign * request.gpuMilli;
  }
}

export async function measureTrace(trace: Trace): Promise<TraceStats> {
  const occupancy = new Occupancy();
  const [duration, cpu, memory] = [new Histogram(), new Histogram(), new Histogram()];
  const backends = new Map<string, number>();
  let [second, arrivalsInSecond, peakArrivalsPerSecond, rowsWithUse] = [0, 0, 0, 0];
  for await (const rows of trace.batches()) {
    for (const row of rows) {
      occupancy.arrive(row);
      duration.record(row.durationSeconds);
      cpu.record(row.cpuMilli / 1000);
      memory.record(row.memoryMiB);
      const backend = row.backend ?? "unspecified";
      backends.set(backend, (backends.get(backend) ?? 0) + 1);
      if (row.use !== undefined) rowsWithUse++;
      if (Math.floor(row.arrivalSeconds) !== second) arrivalsInSecond = 0;
      second = Math.floor(row.arrivalSeconds);
      peakArrivalsPerSecond = Math.max(peakArrivalsPerSecond, ++arrivalsInSecond);
    }
  }
  const { peak } = occupancy;
  return {
    formatVersion: 1,
    format: trace.format,
    rows: trace.rowCount,
    rowsWithUse,
    spanSeconds: trace.spanSeconds,
    peakConcurrent: peak.sandboxes,
    peakArrivalsPerSecond,
    peakRequested: {
      cpuCores: peak.cpuMilli / 1000,
      memoryGiB: peak.memoryMiB / 1024,
      gpus: peak.gpuMilli / 1000,
    },
    durationSeconds: duration.summary(),
    cpuCores: cpu.summary(),
    memoryMiB: memory.summary(),
    backends: Object.fromEntries(backends),
    notes: trace.notes,
  };
}
