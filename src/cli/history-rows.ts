/** Turns a cluster's history into a trace's rows, and counts what those lack. */
import type { HistoryEntry } from "../sdk/api/history.ts";
import type { TraceRow } from "../sim/trace/row.ts";
import type { RowBatches } from "../sim/trace/write.ts";

const lacks = {
  running: "still running, and left out",
  unstarted: "never started, and left out",
  cut: "cut short by an eviction, a loss or a failure, and so shorter than the task",
  unsampled: "without use: ended before any sample, or lost with the node",
};

/** Its arrival is in seconds since 1970. */
function rowOf(entry: HistoryEntry, durationMs: number): TraceRow {
  const { memoryMiB, diskMiB, backend, project, priority, qos } = entry;
  return {
    ...{ memoryMiB, diskMiB, backend, project, priority, qos },
    arrivalSeconds: entry.requestedAtMs / 1000,
    durationSeconds: durationMs / 1000,
    cpuMilli: Math.round(entry.cpu * 1000),
    job: entry.job || undefined,
    image: [entry.image, ...entry.layers].join(" "),
    imageMiB: entry.imageMiB ?? undefined,
    group: entry.group ?? undefined,
    use: entry.use?.map(([atMs, cpuMilli, memoryMiB, idle]) => {
      return { atSeconds: atMs / 1000, cpuMilli, memoryMiB, idle };
    }),
  };
}

export class HistoryRows {
  /** Infinity while there is no row. */
  firstArrivalSeconds = Infinity;
  private readonly counts = { running: 0, unstarted: 0, cut: 0, unsampled: 0 };
  private readonly imagesMiB = new Map<string | undefined, number>();

  take(entries: readonly HistoryEntry[]): TraceRow[] {
    return entries.flatMap((entry) => {
      if (entry.durationMs === null) {
        this.counts[entry.outcome === null ? "running" : "unstarted"]++;
        return [];
      }
      if (entry.platformFault) this.counts.cut++;
      if (entry.use === null) this.counts.unsampled++;
      const row = rowOf(entry, entry.durationMs);
      this.firstArrivalSeconds = Math.min(this.firstArrivalSeconds, row.arrivalSeconds);
      if (row.imageMiB !== undefined) this.imagesMiB.set(row.image, row.imageMiB);
      return [row];
    });
  }

  /** One that was lost with its node has none, and a replay sizes an image by its first row. */
  async *withImageSizes(batches: RowBatches): AsyncGenerator<TraceRow[], void> {
    for await (const rows of batches) {
      yield rows.map((row) =>
        row.imageMiB === undefined ? { ...row, imageMiB: this.imagesMiB.get(row.image) } : row,
      );
    }
  }

  notes(): string[] {
    const counted = Object.entries(this.counts).flatMap(([kind, count]) =>
      count === 0 ? [] : [`${count.toLocaleString("en-US")} ${lacks[kind as keyof typeof lacks]}`],
    );
    return [...counted, "creates that were rejected are not recorded"];
  }
}
