/** AgentCgroup: coding agents in containers, as three tables that share a `rollout` id. */
import { inBatches } from "../block.ts";
import { limits } from "../limits.ts";
import { formatCount } from "../notes.ts";
import { diskMiB, memoryMiB, percentUpTo, type Quantity, seconds } from "../numbers.ts";
import { BadValue, fileError, quote, unexpected } from "../problems.ts";
import type { TraceRow, UseStep } from "../row.ts";
import { hasColumns, type Table, tableWith } from "../table.ts";
import type { TextFile } from "../text-file.ts";
import type { Batches, Format, Reading } from "./format.ts";
import { siblings } from "./siblings.ts";

const tables = {
  rollouts: ["rollout", "task", "duration_s"],
  samples: ["rollout", "t_s", "mem_mb", "cpu_pct_since_start"],
  tool_calls: ["rollout", "start_s", "end_s"],
} as const;
type TableName = keyof typeof tables;

const assumedCpuMilli = 2000;
const assumedMemoryMiB = 4096;
// The container is about this old at the first sample.
const firstSampleAgeSeconds = 0.1;

const megabytes = (size: Quantity): Quantity => ({ ...size, bare: 1e6 / 2 ** 20 });
// The samples fall on both sides of a whole MiB, so rounding up would bias every curve.
const sampledMemory: Quantity = { ...megabytes(memoryMiB), round: Math.round };
// Calls are timed from the first sample, and may begin just before it.
const callTime: Quantity = { ...seconds, min: -limits.seconds };

interface Sample {
  readonly atSeconds: number;
  readonly memoryMiB: number;
  /** Since the container started. */
  readonly cpuSeconds: number;
}

interface Rollout {
  readonly row: TraceRow;
  readonly samples: Sample[];
  readonly calls: { readonly startSeconds: number; readonly endSeconds: number }[];
}

async function openTable(name: TableName, given: TextFile, reading: Reading): Promise<Table> {
  if (hasColumns(given, tables[name])) return tableWith(given, tables[name], reading.notes);
  const [path] = await siblings(given.path, new RegExp(`^${name}\\.csv(\\.gz)?$`, "i"));
  if (path !== undefined) return tableWith(await reading.open(path), tables[name], reading.notes);
  throw fileError(given.path, `an AgentCgroup trace needs ${name}.csv in the same folder`);
}

function rolloutId(table: Table): (cells: readonly string[]) => string {
  const text = table.text("rollout");
  // pandas saves the id 7 as 7.0 once its column has had a gap.
  return (cells) => text(cells).replace(/^(\d+)[.,]0+$/, "$1");
}

async function readRollouts(table: Table): Promise<Map<string, Rollout>> {
  const id = rolloutId(table);
  const task = table.text("task");
  const duration = table.number("duration_s", seconds);
  const image = table.optionalNumber("image_mib", diskMiB);
  const workspace = table.optionalNumber("workspace_mb", megabytes(diskMiB));
  const rollouts = new Map<string, Rollout>();
  await table.load((cells) => {
    if (rollouts.has(id(cells))) throw unexpected("rollout", "an id not used above", id(cells));
    const row: TraceRow = {
      arrivalSeconds: 0,
      durationSeconds: duration(cells),
      cpuMilli: assumedCpuMilli,
      memoryMiB: assumedMemoryMiB,
      diskMiB: workspace(cells),
      backend: "container",
      job: task(cells),
      image: task(cells),
      imageMiB: image(cells),
    };
    rollouts.set(id(cells), { row, samples: [], calls: [] });
  });
  return rollouts;
}

async function join(
  table: Table,
  rollouts: ReadonlyMap<string, Rollout>,
  reading: Reading,
  add: (rollout: Rollout, cells: readonly string[]) => void,
): Promise<void> {
  const id = rolloutId(table);
  await table.load((cells, line) => {
    const rollout = rollouts.get(id(cells));
    if (rollout !== undefined) return add(rollout, cells);
    reading.notes.count(
      "skipped a sample or call of a rollout that is not listed",
      table.path,
      line,
    );
  });
}

function sampleReader(table: Table): (rollout: Rollout, cells: readonly string[]) => void {
  const at = table.number("t_s", seconds);
  const memory = table.number("mem_mb", sampledMemory);
  const meanPercent = table.number("cpu_pct_since_start", percentUpTo(limits.cpuMilli / 10));
  return ({ samples, row }, cells) => {
    if (samples.length >= limits.useSteps) {
      throw new BadValue(`${quote(row.job)} has more than ${formatCount(limits.useSteps)} samples`);
    }
    const atSeconds = at(cells);
    const cpuSeconds = (meanPercent(cells) / 100) * (atSeconds + firstSampleAgeSeconds);
    samples.push({ atSeconds, memoryMiB: memory(cells), cpuSeconds });
  };
}

function callReader(table: Table): (rollout: Rollout, cells: readonly string[]) => void {
  const start = table.number("start_s", callTime);
  const end = table.number("end_s", callTime);
  return ({ calls }, cells) => {
    const [startSeconds, endSeconds] = [start(cells), end(cells)];
    if (endSeconds < startSeconds)
      throw unexpected("end_s", `${startSeconds} or later`, endSeconds);
    calls.push({ startSeconds, endSeconds });
  };
}

/** One step a sample, with the CPU used until the next. */
function useCurve({ row, samples, calls }: Rollout): UseStep[] {
  samples.sort((a, b) => a.atSeconds - b.atSeconds);
  calls.sort((a, b) => a.startSeconds - b.startSeconds);
  const distinct = samples.filter((it, index) => it.atSeconds !== samples[index + 1]?.atSeconds);
  let [callCount, busyUntilSeconds, cpuMilli] = [0, -Infinity, 0];
  let countedCpuSeconds = distinct[0]?.cpuSeconds ?? 0;
  return distinct.map((sample, index) => {
    const next = distinct[index + 1];
    if (next !== undefined) {
      // The average is rounded, so the total can dip. A rise counts only once it passes the old
      // total; clamping each difference instead would turn that noise into CPU use.
      const usedSeconds = Math.max(0, next.cpuSeconds - countedCpuSeconds);
      countedCpuSeconds += usedSeconds;
      const cores = usedSeconds / (next.atSeconds - sample.atSeconds);
      cpuMilli = Math.min(limits.cpuMilli, Math.round(1000 * cores));
    }
    const endSeconds = next?.atSeconds ?? row.durationSeconds;
    while ((calls[callCount]?.startSeconds ?? Infinity) < endSeconds) {
      busyUntilSeconds = Math.max(busyUntilSeconds, calls[callCount++]!.endSeconds);
    }
    return {
      atSeconds: index === 0 ? 0 : sample.atSeconds,
      cpuMilli,
      memoryMiB: sample.memoryMiB,
      idle: busyUntilSeconds < sample.atSeconds,
    };
  });
}

function* toRows(rollouts: Iterable<Rollout>, reading: Reading): Generator<TraceRow, void> {
  let unsampled = 0;
  for (const rollout of rollouts) {
    const { durationSeconds } = rollout.row;
    // The last sample is often the end itself, and closes the step before it.
    const use = useCurve(rollout).filter((it, at) => at === 0 || it.atSeconds < durationSeconds);
    // The runs had no limit, so an assumed one must not kill them.
    const requestMiB = use.reduce((most, it) => Math.max(most, it.memoryMiB), assumedMemoryMiB);
    if (use.length === 0) unsampled++;
    yield { ...rollout.row, memoryMiB: requestMiB, use: use.length > 0 ? use : undefined };
  }
  if (unsampled > 0) reading.notes.add(`rollouts without samples: ${formatCount(unsampled)}`);
}

async function* read(file: TextFile, reading: Reading): Batches {
  if (!agentCgroup.recognises(file)) {
    throw fileError(
      file.path,
      "expected AgentCgroup's rollouts.csv, samples.csv or tool_calls.csv",
    );
  }
  reading.notes.add("AgentCgroup has no arrival times: every rollout arrives at 0");
  reading.notes.add(
    `AgentCgroup ran without limits: each rollout is assumed to request ${assumedCpuMilli / 1000} ` +
      `cores and ${assumedMemoryMiB} MiB, or its peak memory if that is more`,
  );
  const rollouts = await readRollouts(await openTable("rollouts", file, reading));
  const samples = await openTable("samples", file, reading);
  await join(samples, rollouts, reading, sampleReader(samples));
  const calls = await openTable("tool_calls", file, reading);
  await join(calls, rollouts, reading, callReader(calls));
  yield* inBatches(toRows(rollouts.values(), reading));
}

export const agentCgroup: Format = {
  name: "agentcgroup",
  fileInFolder: /^rollouts\.csv(\.gz)?$/i,
  recognises: (file) => Object.values(tables).some((columns) => hasColumns(file, columns)),
  read,
};
