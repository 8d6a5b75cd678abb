/** What a workload asks for. The core sees the spec alone, never the script. */
import type { ImageLayer, SandboxSpec } from "../../core/model.ts";
import type { Random } from "../../core/support/random.ts";
import type { Clock } from "../engine/engine.ts";
import type { Costs } from "../scenario/costs.ts";
import type { FileUse } from "../scenario/workload.ts";

export interface SimLayer extends ImageLayer {
  /** Above zero, unique in a run, and quicker to look up than `id`. */
  readonly key: number;
  readonly sizeMiB: number;
}

export interface SimSpec extends SandboxSpec {
  readonly layers: readonly SimLayer[];
}

export function makeLayer(costs: Costs, index: number, id: string, sizeMiB: number): SimLayer {
  const { loading, readShare, metadataShare, residentShare } = costs.layers;
  const storedShare = { cached: 0, "on-demand": readShare + metadataShare, "full-pull": 1, tar: 1 };
  return {
    id,
    diskMiB: Math.ceil(sizeMiB * Math.min(1, storedShare[loading])),
    memoryMiB: Math.ceil(sizeMiB * readShare * residentShare),
    key: index + 1,
    sizeMiB,
  };
}

/**
 * A script is a flat list of segments of constant use: the time it takes without contention (ms),
 * mean CPU (milli), memory (MiB), and the share of its time in tool calls. A share of 0 is idle.
 */
export const segmentWidth = 4;

export interface Script {
  /** May hold other things outside `first` to `end`. There is room up to `limit`. */
  numbers: Float64Array;
  first: number;
  end: number;
  limit: number;
}

export function emptyScript(): Script {
  return { numbers: new Float64Array(0), first: 0, end: 0, limit: 0 };
}

/** A copy with room for as many segments again, and a few more. */
export function copyOf({ numbers, first, end }: Script): Script {
  const copy = new Float64Array(2 * (end - first) + 2 * segmentWidth);
  copy.set(numbers.subarray(first, end));
  return { numbers: copy, first: 0, end: end - first, limit: copy.length };
}

export function setScript(target: Script, { numbers, first, end, limit }: Script): void {
  target.numbers = numbers;
  target.first = first;
  target.end = end;
  target.limit = limit;
}

export function durationOf({ numbers, first, end }: Omit<Script, "limit">): number {
  let durationMs = 0;
  for (let at = first; at < end; at += segmentWidth) durationMs += numbers[at]!;
  return durationMs;
}

export function addSegment(
  script: Script,
  durationMs: number,
  cpuMilli: number,
  memoryMiB: number,
  toolShare: number,
): void {
  if (script.end === script.limit) setScript(script, copyOf(script));
  const { numbers, end } = script;
  numbers[end] = durationMs;
  numbers[end + 1] = Math.round(cpuMilli);
  numbers[end + 2] = Math.ceil(memoryMiB);
  numbers[end + 3] = toolShare;
  script.end += segmentWidth;
}

/** Its script starts empty. A workload writes into it, or sets a shared one. */
export interface Rollout extends Script {
  spec: SimSpec;
  /** Names its random stream, which no policy can change. */
  stream: number;
}

export class Job {
  readonly name: string;
  readonly project: string;
  readonly stream: number;
  /** Requested and not yet ended. */
  open = 0;
  /** Rejected, and still counted as in flight. */
  heldBack = 0;
  /** Restarts since a rollout last completed. */
  vainRestarts = 0;
  /** For its preemptions; it outlasts the pauses between a trace's rows. */
  random: Random | null = null;
  /** In place of the workload's. */
  files: FileUse | null = null;
  firstRequestAtMs = -1;
  lastEndAtMs = 0;
  /** Its trainer is preempted. */
  isAway = false;
  /** Called after each end, and when the trainer comes back. Null for a job whose arrivals wait for nothing. */
  refill: (() => void) | null = null;

  /** An empty name stands for sandboxes that belong to no job. */
  constructor(name: string, project: string, stream: number) {
    this.name = name;
    this.project = project;
    this.stream = stream;
  }

  noteRequested(nowMs: number): void {
    if (this.firstRequestAtMs < 0) this.firstRequestAtMs = nowMs;
    this.open++;
  }

  noteEnded(nowMs: number, isCompleted: boolean): void {
    if (isCompleted) this.vainRestarts = 0;
    this.open--;
    this.lastEndAtMs = nowMs;
  }
}

/** What a workload drives: the simulated cluster, a live one, or a trace writer. */
export interface Sink {
  readonly clock: Pick<Clock, "nowMs" | "at">;
  /** A recycled record, which the caller fills and submits. */
  newRollout(job: Job): Rollout;
  /** All start, or none. The sink keeps the array. */
  submit(rollouts: Rollout[]): void;
  /** The job has ended, and will submit no more. */
  closeJob(job: Job): void;
  /** No more will be submitted once the open sandboxes have ended. */
  finish(): void;
}
