/**
 * Rows packed for the spool. A block lives only as long as the process that made it.
 *
 * Layout: three counts, the times as doubles, all else as integers, then each distinct text once.
 */
import type { Backend, Labels, Qos } from "../../core/model.ts";
import { emptyRow } from "./columns.ts";
import { roundToMicroseconds } from "./numbers.ts";
import type { TraceRow, UseStep } from "./row.ts";

// A multiple of eight, so that the doubles after it are aligned.
const headerBytes = 16;
const optionalFields = 13;

export function packRows(rows: readonly TraceRow[]): Buffer {
  const stepCount = rows.reduce((sum, row) => sum + (row.use?.length ?? 0), 0);
  const times = new Float64Array(2 * rows.length + stepCount);
  const ints = new Int32Array((3 + optionalFields) * rows.length + 3 * stepCount);
  const textIds = new Map<string, number>();
  let [timeCount, intCount, present] = [0, 0, 0];
  const putInt = (bit: number, value: number): void => {
    present |= 1 << bit;
    ints[intCount++] = value;
  };
  // Neighbouring rows mostly share their job and image, and comparing is cheaper than hashing.
  const lastTexts = new Array<string | undefined>(optionalFields).fill(undefined);
  const lastIds = new Int32Array(optionalFields);
  const putText = (bit: number, text: string): void => {
    if (text !== lastTexts[bit]) {
      let id = textIds.get(text);
      if (id === undefined) textIds.set(text, (id = textIds.size));
      lastTexts[bit] = text;
      lastIds[bit] = id;
    }
    putInt(bit, lastIds[bit]!);
  };

  for (const row of rows) {
    const presentAt = intCount++;
    present = 0;
    times[timeCount++] = row.arrivalSeconds;
    times[timeCount++] = row.durationSeconds;
    ints[intCount++] = row.cpuMilli;
    ints[intCount++] = row.memoryMiB;
    if (row.diskMiB !== undefined) putInt(0, row.diskMiB);
    if (row.gpuMilli !== undefined) putInt(1, row.gpuMilli);
    if (row.imageMiB !== undefined) putInt(2, row.imageMiB);
    if (row.priority !== undefined) putInt(3, row.priority);
    if (row.backend !== undefined) putText(4, row.backend);
    if (row.job !== undefined) putText(5, row.job);
    if (row.project !== undefined) putText(6, row.project);
    if (row.user !== undefined) putText(7, row.user);
    if (row.image !== undefined) putText(8, row.image);
    if (row.group !== undefined) putText(9, row.group);
    if (row.qos !== undefined) putText(10, row.qos);
    if (row.nodeLabels !== undefined) putText(11, JSON.stringify(row.nodeLabels));
    if (row.use !== undefined) {
      putInt(12, row.use.length);
      for (const step of row.use) {
        times[timeCount++] = step.atSeconds;
        ints[intCount++] = step.cpuMilli;
        ints[intCount++] = step.memoryMiB;
        ints[intCount++] = Number(step.idle);
      }
    }
    ints[presentAt] = present;
  }
  return Buffer.concat([
    new Uint8Array(Int32Array.of(rows.length, timeCount, intCount, 0).buffer),
    new Uint8Array(times.buffer),
    new Uint8Array(ints.buffer, 0, 4 * intCount),
    Buffer.from(JSON.stringify([...textIds.keys()])),
  ]);
}

/** The block must start at a multiple of eight bytes, as a newly allocated buffer does. */
export function unpackRows(block: Buffer, originSeconds: number): TraceRow[] {
  const { buffer, byteOffset } = block;
  const [rowCount = 0, timeCount = 0, intCount = 0] = new Int32Array(buffer, byteOffset, 3);
  const times = new Float64Array(buffer, byteOffset + headerBytes, timeCount);
  const ints = new Int32Array(buffer, times.byteOffset + times.byteLength, intCount);
  const textsAt = headerBytes + times.byteLength + ints.byteLength;
  const texts = JSON.parse(block.toString("utf8", textsAt)) as string[];
  const labels: Labels[] = [];
  const rows: TraceRow[] = [];
  let [time, int] = [0, 0];

  while (rows.length < rowCount) {
    const row = emptyRow();
    const present = ints[int++]!;
    const arrival = times[time++]!;
    row.arrivalSeconds =
      originSeconds === 0 ? arrival : roundToMicroseconds(arrival - originSeconds);
    row.durationSeconds = times[time++]!;
    row.cpuMilli = ints[int++]!;
    row.memoryMiB = ints[int++]!;
    if (present & (1 << 0)) row.diskMiB = ints[int++];
    if (present & (1 << 1)) row.gpuMilli = ints[int++];
    if (present & (1 << 2)) row.imageMiB = ints[int++];
    if (present & (1 << 3)) row.priority = ints[int++];
    if (present & (1 << 4)) row.backend = texts[ints[int++]!] as Backend;
    if (present & (1 << 5)) row.job = texts[ints[int++]!];
    if (present & (1 << 6)) row.project = texts[ints[int++]!];
    if (present & (1 << 7)) row.user = texts[ints[int++]!];
    if (present & (1 << 8)) row.image = texts[ints[int++]!];
    if (present & (1 << 9)) row.group = texts[ints[int++]!];
    if (present & (1 << 10)) row.qos = texts[ints[int++]!] as Qos;
    if (present & (1 << 11)) {
      const id = ints[int++]!;
      row.nodeLabels = labels[id] ??= JSON.parse(texts[id]!) as Labels;
    }
    if (present & (1 << 12)) {
      const use: UseStep[] = [];
      for (let left = ints[int++]!; left > 0; left--) {
        use.push({
          atSeconds: times[time++]!,
          cpuMilli: ints[int++]!,
          memoryMiB: ints[int++]!,
          idle: ints[int++] === 1,
        });
      }
      row.use = use;
    }
    rows.push(row);
  }
  return rows;
}

/** Cuts rows into batches of bounded size, however long their curves and texts are. */
export function* inBatches(rows: Iterable<TraceRow>): Generator<TraceRow[], void> {
  let batch: TraceRow[] = [];
  let roughBytes = 0;
  for (const row of rows) {
    batch.push(row);
    roughBytes += 200 + 60 * (row.use?.length ?? 0) + (row.nodeLabels === undefined ? 0 : 500);
    roughBytes += (row.job?.length ?? 0) + (row.image?.length ?? 0) + (row.group?.length ?? 0);
    roughBytes += (row.project?.length ?? 0) + (row.user?.length ?? 0);
    if (roughBytes < 256 * 1024) continue;
    yield batch;
    [batch, roughBytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}
