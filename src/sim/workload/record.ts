/** Writes down what a generator would ask of a cluster that starts every sandbox at once. */
import { Engine, snap } from "../engine/engine.ts";
import type { Scenario } from "../scenario/load.ts";
import type { TraceRow, UseStep } from "../trace/row.ts";
import { generatedJobs } from "./generator.ts";
import { runJobs } from "./job-loop.ts";
import {
  durationOf,
  emptyScript,
  type Job,
  type Rollout,
  type Script,
  segmentWidth,
  type Sink,
} from "./rollout.ts";

const eventsPerBatch = 2000;

interface Planned extends Rollout {
  readonly job: Job;
}

function toSeconds(ms: number): number {
  return Math.round(ms * 1000) / 1e6;
}

function curveOf({ numbers, first, end }: Script): UseStep[] {
  const steps: UseStep[] = [];
  for (let at = first, atMs = 0; at < end; atMs += numbers[at]!, at += segmentWidth) {
    const atSeconds = Math.round(atMs) / 1000;
    if (steps.at(-1)?.atSeconds === atSeconds) steps.pop();
    steps.push({
      atSeconds,
      cpuMilli: numbers[at + 1]!,
      memoryMiB: numbers[at + 2]!,
      idle: numbers[at + 3] === 0,
    });
  }
  return steps;
}

function rowOf(rollout: Rollout, arrivalMs: number, group: string | undefined): TraceRow {
  const { spec } = rollout;
  const { backend, cpuMilli, memoryMiB, diskMiB, gpuMilli, job, project, priority, qos } = spec;
  const hasImage = spec.layers.length > 0;
  return {
    arrivalSeconds: toSeconds(arrivalMs),
    durationSeconds: toSeconds(durationOf(rollout)),
    ...{ backend, cpuMilli, memoryMiB, diskMiB, gpuMilli, job, project, priority, qos, group },
    image: hasImage ? spec.layers.map(({ id }) => id).join("+") : undefined,
    imageMiB: hasImage ? spec.layers.reduce((sum, { sizeMiB }) => sum + sizeMiB, 0) : undefined,
    nodeLabels: spec.nodeLabels ?? undefined,
    use: curveOf(rollout),
  };
}

export function* generateRows(scenario: Scenario): Iterable<readonly TraceRow[]> {
  const engine = new Engine();
  const rows: TraceRow[] = [];
  let groups = 0;
  const sink: Sink = {
    clock: engine,
    newRollout(job): Planned {
      job.open++;
      return { ...emptyScript(), job, spec: undefined as never, stream: 0 };
    },
    submit(rollouts) {
      const group = rollouts.length > 1 ? `group-${++groups}` : undefined;
      for (const rollout of rollouts as Planned[]) {
        const { job } = rollout;
        rows.push(rowOf(rollout, engine.nowMs, group));
        engine.at(snap(engine.nowMs + durationOf(rollout)), endOne(job));
      }
    },
    closeJob: () => undefined,
    finish: () => undefined,
  };
  runJobs(sink, generatedJobs(scenario));
  while (!engine.runThrough(Infinity, engine.events + eventsPerBatch)) yield rows.splice(0);
  yield rows;
}

/** Made apart from `submit`, so that a pending timer holds the job and not the script. */
function endOne(job: Job): () => void {
  return () => {
    job.open--;
    job.refill?.();
  };
}
