/** Alibaba's GPU cluster trace of 2023: a list of pods and a list of nodes. */
import type { Labels } from "../../../core/model.ts";
import { Notes } from "../notes.ts";
import { cpuMilli, integerFrom, memoryMiB, type Quantity, seconds } from "../numbers.ts";
import { roundToMicroseconds } from "../numbers.ts";
import { fileError, unexpected } from "../problems.ts";
import type { TraceRow } from "../row.ts";
import { hasColumns, tableWith } from "../table.ts";
import { openTextFile, type TextFile } from "../text-file.ts";
import type { Batches, Format, Reading } from "./format.ts";

const podColumns = ["cpu_milli", "memory_mib", "num_gpu", "creation_time"];
const nodeColumns = ["sn", "cpu_milli", "memory_mib", "gpu"];

const millicores: Quantity = { ...cpuMilli, bare: 1, expected: "thousandths of a core" };
const gpuCount = integerFrom(0, 1000);

const qosClasses = new Map<string, TraceRow["qos"]>([
  ["be", "best-effort"],
  ["ls", "latency-sensitive"],
  ["burstable", "latency-sensitive"],
  ["guaranteed", "latency-sensitive"],
  ["", undefined],
]);

/** The published `multigpu` lists hold requests alone. */
function lacksTimes(file: TextFile): boolean {
  return file.head[0]?.trim() === "name,cpu_milli,memory_mib,num_gpu,gpu_milli";
}

async function* readPods(file: TextFile, { notes }: Reading): Batches {
  if (hasColumns(file, nodeColumns)) {
    const advice = "the trace is the pod list, such as openb_pod_list_default.csv";
    throw fileError(file.path, `this is openb's list of nodes; ${advice}`);
  }
  if (lacksTimes(file)) {
    const advice = "use one that has, such as openb_pod_list_default.csv";
    throw fileError(file.path, `this list of pods has no times; ${advice}`);
  }
  const table = tableWith(file, podColumns, notes);
  const cpu = table.number("cpu_milli", millicores);
  const memory = table.number("memory_mib", memoryMiB);
  const gpus = table.number("num_gpu", gpuCount);
  const gpuShare = table.number("gpu_milli", integerFrom(0, 1000));
  const gpuSpec = table.text("gpu_spec");
  const qosName = table.text("qos");
  const created = table.number("creation_time", seconds);
  const deleted = table.number("deletion_time", seconds);
  const scheduled = table.optionalNumber("scheduled_time", seconds);

  yield* table.map((cells, line): TraceRow => {
    const qos = qosName(cells).toLowerCase();
    if (!qosClasses.has(qos))
      throw unexpected("qos", "LS, BE, Burstable or Guaranteed", qosName(cells));
    if (scheduled(cells) === undefined) {
      notes.count("a pod that was never scheduled runs for as long as it waited", file.path, line);
    }
    const [startSeconds, endSeconds] = [scheduled(cells) ?? created(cells), deleted(cells)];
    if (endSeconds < startSeconds) {
      throw unexpected("deletion_time", `${startSeconds} or later`, endSeconds);
    }
    // A wanted label lists its alternatives just as the trace does.
    const models = [...new Set(gpuSpec(cells).split("|"))].join("|");
    return {
      arrivalSeconds: created(cells),
      durationSeconds: roundToMicroseconds(endSeconds - startSeconds),
      cpuMilli: cpu(cells),
      memoryMiB: memory(cells),
      gpuMilli: gpus(cells) * gpuShare(cells),
      backend: "container",
      qos: qosClasses.get(qos),
      nodeLabels: models === "" ? undefined : { gpu: models },
    };
  });
}

export const openb: Format = {
  name: "openb",
  fileInFolder: /^openb_pod_list.*\.csv(\.gz)?$/i,
  recognises: (file) =>
    hasColumns(file, podColumns) || hasColumns(file, nodeColumns) || lacksTimes(file),
  read: readPods,
};

export interface OpenbNodePool {
  readonly count: number;
  readonly cpuMilli: number;
  readonly memoryMiB: number;
  readonly gpuMilli: number;
  /** `gpu` is the model, which is what a pod's `gpu_spec` asks for. */
  readonly labels: Labels;
}

/** The node list as pools of equal nodes, in order of first appearance. */
export async function readOpenbNodes(path: string): Promise<OpenbNodePool[]> {
  const notes = new Notes();
  const file = await openTextFile(path, notes);
  try {
    if (hasColumns(file, podColumns)) {
      const advice = "the cluster is the node list, such as openb_node_list_all_node.csv";
      throw fileError(path, `this is openb's list of pods; ${advice}`);
    }
    const table = tableWith(file, nodeColumns, notes);
    const cpu = table.number("cpu_milli", { ...millicores, min: 1 });
    const memory = table.number("memory_mib", { ...memoryMiB, min: 1, expected: "MiB, above 0" });
    const gpus = table.number("gpu", gpuCount);
    const model = table.text("model");
    const pools = new Map<string, OpenbNodePool>();
    await table.load((cells) => {
      const labels: Labels = model(cells) === "" ? {} : { gpu: model(cells) };
      const node = {
        cpuMilli: cpu(cells),
        memoryMiB: memory(cells),
        gpuMilli: 1000 * gpus(cells),
        labels,
      };
      const key = JSON.stringify(node);
      pools.set(key, { count: (pools.get(key)?.count ?? 0) + 1, ...node });
    });
    if (pools.size === 0) throw fileError(path, "no nodes");
    return [...pools.values()];
  } finally {
    await file.close();
  }
}
