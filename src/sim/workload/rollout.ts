/** What a workload asks for. The core sees the spec alone, never the script. */
import type { ImageLayer, SandboxSpec } from "../../core/model.ts";
import type { Clock } from "../engine/engine.ts";
import type { Costs } from "../scenario/costs.ts";

export interface SimLayer extends ImageLayer {
  /** Unique in a run, and quicker to look up than `id`. */
  readonly key: number;
  readonly sizeMiB: number;
}

export interface SimSpec extends SandboxSpec {
  readonly layers: readonly SimLayer[];
}

export function makeLayer(costs: Costs, key: number, id: string, sizeMiB: number): SimLayer {
  const { loading, readShare, metadataShare, residentShare } = costs.layers;
  const storedShare = { cached: 0, "on-demand": readShare + metadataShare, "full-pull": 1, tar: 1 };
  return {
    id,
    diskMiB: Math.ceil(sizeMiB * Math.min(1, storedShare[loading])),
    memoryMiB: Math.ceil(sizeMiB * readShare * residentShare),
    key,
    sizeMiB,
  };
}

/**
 * A script is a flat list of segments of constant use: the time it takes without contention (ms),
 * mean CPU (milli), memory (MiB), and the share of its time in tool calls. A share of 0 is idle.
 */
export const segmentWidth = 4;

export interface Script {
  numbers: number[];
  /** How many of `numbers` count; the array is reused and may be longer. */
  length: number;
  durationMs: number;
}

export function emptyScript(): Script {
  return { numbers: [], length: 0, durationMs: 0 };
}

export function clearScript(script: Script): void {
  script.length = 0;
  script.durationMs = 0;
}

export function addSegment(
  script: Script,
  durationMs: number,
  cpuMilli: number,
  memoryMiB: number,
  toolShare: number,
): void {
  const { numbers, length } = script;
  numbers[length] = durationMs;
  numbers[length + 1] = Math.round(cpuMilli);
  numbers[length + 2] = Math.ceil(memoryMiB);
  numbers[length + 3] = toolShare;
  script.length += segmentWidth;
  script.durationMs += durationMs;
}

export interface Rollout {
  spec: SimSpec;
  /** Its own, to write into, unless the workload puts a shared one in its place. */
  script: Script;
  /** Names its random stream, which no policy can change. */
  stream: number;
}

export class Job {
  readonly name: string;
  readonly project: string;
  readonly stream: number;
  /** Requested and not yet ended. */
  open = 0;
  firstRequestAtMs = -1;
  lastEndAtMs = 0;
  /** Its trainer is preempted. */
  isAway = false;
  /** Called after each end, and when the trainer comes back. */
  refill: () => void = () => undefined;

  /** An empty name stands for sandboxes that belong to no job. */
  constructor(name: string, project: string, stream: number) {
    this.name = name;
    this.project = project;
    this.stream = stream;
  }
}

/** What a workload drives: the simulated cluster, or a trace writer. */
export interface Sink {
  readonly clock: Clock;
  /** A recycled record, which the caller fills and submits. */
  newRollout(job: Job): Rollout;
  /** All start, or none. The sink keeps the array. */
  submit(rollouts: Rollout[]): void;
  /** The job has ended, and will submit no more. */
  closeJob(job: Job): void;
  /** No more will be submitted once the open sandboxes have ended. */
  finish(): void;
}
