/** Keeps parsed rows, so that a file is parsed once, and gives them back by arrival. */
import { inBatches, packRows, unpackRows } from "./block.ts";
import type { TraceRow } from "./row.ts";
import { Spool } from "./spool.ts";

export interface SortBudget {
  /** Packed rows that are sorted in memory at once. As objects they take five times as much. */
  readonly runBytes: number;
  /** Runs that are merged at once. */
  readonly fanIn: number;
  /** Packed rows that are kept in memory before they go to disk. */
  readonly spoolBytes: number;
}

const defaultBudget: SortBudget = { runBytes: 4 * 2 ** 20, fanIn: 64, spoolBytes: 4 * 2 ** 20 };

/** A stretch of the spool whose rows ascend. */
interface Run {
  readonly startOffset: number;
  endOffset: number;
  lastArrivalSeconds: number;
}

type Batches = AsyncGenerator<readonly TraceRow[], void>;

function ascends(rows: readonly TraceRow[], fromSeconds: number): boolean {
  return rows.every(
    (row, index) =>
      row.arrivalSeconds >= (index === 0 ? fromSeconds : rows[index - 1]!.arrivalSeconds),
  );
}

/** Ties go to the earlier source, which keeps file order. */
async function* merge(sources: readonly Batches[]): Batches {
  const cursors = sources.map((source) => ({ source, rows: [] as readonly TraceRow[], at: 0 }));
  const nextArrivals = new Float64Array(cursors.length);
  const refill = async (index: number): Promise<void> => {
    const cursor = cursors[index]!;
    cursor.rows = (await cursor.source.next()).value ?? [];
    cursor.at = 0;
    nextArrivals[index] = cursor.rows[0]?.arrivalSeconds ?? Infinity;
  };
  for (const index of cursors.keys()) await refill(index);

  let merged: TraceRow[] = [];
  for (;;) {
    // At this fan-in a scan costs no more than a heap.
    let first = 0;
    for (let index = 1; index < nextArrivals.length; index++) {
      if (nextArrivals[index]! < nextArrivals[first]!) first = index;
    }
    if (nextArrivals[first] === Infinity) return;
    const cursor = cursors[first]!;
    merged.push(cursor.rows[cursor.at++]!);
    if (cursor.at < cursor.rows.length) {
      nextArrivals[first] = cursor.rows[cursor.at]!.arrivalSeconds;
      continue;
    }
    yield* inBatches(merged);
    merged = [];
    await refill(first);
  }
}

/** An external merge sort. Rows that come in order go straight to the spool as one run. */
export class SortedRows {
  private readonly budget: SortBudget;
  private readonly spool: Spool;
  private runs: Run[] = [];
  private unsorted: Buffer[] = [];
  private unsortedBytes = 0;

  constructor(budget: SortBudget = defaultBudget) {
    this.budget = budget;
    this.spool = new Spool(budget.spoolBytes);
  }

  async add(rows: readonly TraceRow[]): Promise<void> {
    if (rows.length === 0) return;
    const lastSeconds = this.runs.at(-1)?.lastArrivalSeconds ?? -Infinity;
    if (this.unsorted.length === 0 && ascends(rows, lastSeconds)) return this.append(rows);
    // Packed at once, because a row's texts keep the whole chunk that they were cut from alive.
    const block = packRows(rows);
    this.unsorted.push(block);
    this.unsortedBytes += block.length;
    if (this.unsortedBytes >= this.budget.runBytes) await this.sortRun();
  }

  /** Call once, after the last `add`. */
  async finish(): Promise<void> {
    await this.sortRun();
    while (this.runs.length > this.budget.fanIn) {
      const runs = this.runs;
      this.runs = [];
      while (runs.length > 0) {
        for await (const rows of this.read(runs.splice(0, this.budget.fanIn), 0)) {
          await this.append(rows);
        }
      }
    }
  }

  /** With arrivals counted from `originSeconds`. */
  batches(originSeconds: number): Batches {
    return this.read(this.runs, originSeconds);
  }

  close(): Promise<void> {
    return this.spool.close();
  }

  private async sortRun(): Promise<void> {
    const rows = this.unsorted.flatMap((block) => unpackRows(block, 0));
    this.unsorted = [];
    this.unsortedBytes = 0;
    rows.sort((a, b) => a.arrivalSeconds - b.arrivalSeconds);
    for (const batch of inBatches(rows)) await this.append(batch);
  }

  /** Extends the last run with ascending rows, or starts a run if they begin before its end. */
  private async append(rows: readonly TraceRow[]): Promise<void> {
    let run = this.runs.at(-1);
    if (run === undefined || rows[0]!.arrivalSeconds < run.lastArrivalSeconds) {
      run = { startOffset: this.spool.endOffset, endOffset: 0, lastArrivalSeconds: 0 };
      this.runs.push(run);
    }
    await this.spool.append(packRows(rows));
    run.endOffset = this.spool.endOffset;
    run.lastArrivalSeconds = rows.at(-1)!.arrivalSeconds;
  }

  private async *read(runs: readonly Run[], originSeconds: number): Batches {
    const sources = runs.map((run) => this.readRun(run, originSeconds));
    yield* sources.length > 1 ? merge(sources) : (sources[0] ?? []);
  }

  private async *readRun(run: Run, originSeconds: number): Batches {
    for await (const block of this.spool.blocks(run.startOffset, run.endOffset)) {
      yield unpackRows(block, originSeconds);
    }
  }
}
