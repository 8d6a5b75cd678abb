/** Feeds a scenario's workload to a simulated cluster until every sandbox has ended. */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { CoreService } from "../core/core.ts";
import { lineage } from "../core/quota/projects.ts";
import { snap } from "./engine/engine.ts";
import { summarise } from "./metrics/summarise.ts";
import type { SimulationResult } from "./result.ts";
import type { Scenario } from "./scenario/load.ts";
import type { Trace } from "./trace/open.ts";
import { runJobs } from "./workload/job-loop.ts";
import { withWorkload } from "./workload/open.ts";
import { Replay, requestsOf } from "./workload/replay.ts";
import { World } from "./world.ts";

export interface Progress {
  /** From 0 to 1. */
  readonly share: number;
  readonly simulatedSeconds: number;
  readonly concurrent: number;
  readonly started: number;
}

export interface RunOptions {
  readonly onProgress?: ((progress: Progress) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Called once, before the workload starts. */
  readonly watch?: ((world: World) => void) | undefined;
  /** Runs each short stretch of work in which the core may be called, so that it can time them. */
  readonly supervise?: (<Value>(stretch: () => Value) => Value) | undefined;
}

// Between slices the process can show progress and hear Ctrl-C.
const eventsPerSlice = 200_000;
const eventsPerStretch = 1000;

class Run {
  readonly world: World;
  private readonly options: RunOptions;
  private readonly shareDone: (world: World) => number;
  private sliceEnd = eventsPerSlice;

  constructor(world: World, options: RunOptions, shareDone: (world: World) => number) {
    this.world = world;
    this.options = options;
    this.shareDone = shareDone;
  }

  /** False if the caller must `breathe` and try again. */
  reaches(limitMs: number): boolean {
    const { engine } = this.world;
    const { supervise } = this.options;
    if (supervise === undefined) return engine.runThrough(limitMs, this.sliceEnd);
    while (engine.events < this.sliceEnd) {
      if (supervise(() => engine.runThrough(limitMs, engine.events + eventsPerStretch)))
        return true;
    }
    return false;
  }

  async breathe(): Promise<void> {
    const { engine, metrics } = this.world;
    this.sliceEnd = engine.events + eventsPerSlice;
    this.options.onProgress?.({
      share: Math.min(1, this.shareDone(this.world)),
      simulatedSeconds: engine.nowMs / 1000,
      concurrent: metrics.concurrent.value,
      started: metrics.startLatencySeconds.count,
    });
    await nextTurn();
    this.options.signal?.throwIfAborted();
  }

  async toEnd(): Promise<void> {
    while (!this.reaches(Infinity)) await this.breathe();
  }
}

function endedOf(total: number): (world: World) => number {
  return ({ metrics, guests }) =>
    (metrics.totals.requested - metrics.losses.preempted - guests.open) / total;
}

async function replay(run: Run, trace: Trace): Promise<void> {
  const { world } = run;
  const rows = new Replay(world.scenario, world);
  for await (const requests of requestsOf(trace.batches())) {
    for (const request of requests) {
      const arrivalMs = snap(request[0]!.arrivalSeconds * 1000);
      // All that ends at this time ends first.
      while (!run.reaches(arrivalMs)) await run.breathe();
      world.engine.nowMs = arrivalMs;
      rows.submit(request);
    }
  }
  world.finish();
  await run.toEnd();
  rows.closeJobs();
}

function* hintsOn({ metrics, scenario }: World): Iterable<string> {
  const { unplaceable } = metrics.losses;
  if (unplaceable > 0) {
    yield `${unplaceable} sandboxes would not fit even an empty cluster. Compare their CPU, memory, disk, GPUs, labels, backend and group size with the scenario's cluster, which by default has no GPUs.`;
  }
  const seen = new Set([...metrics.projects.keys()].flatMap(lineage));
  const unused = Object.keys(scenario.policy.projects).filter((project) => !seen.has(project));
  if (unused.length > 0) yield `No sandbox was in these policy.projects: ${unused.join(", ")}.`;
}

/** Rejects with an `InputError` for a bad trace. */
export async function runScenario(
  scenario: Scenario,
  core: CoreService,
  options: RunOptions = {},
): Promise<SimulationResult> {
  const beganAtMs = performance.now();
  const build = (): World => new World(scenario, core);
  const world = options.supervise?.(build) ?? build();
  options.watch?.(world);
  const { description: workload, notes: assumed } = await withWorkload(scenario, async (open) => {
    const run = new Run(world, options, endedOf(open.expectedSandboxes));
    if ("batches" in open.source) await replay(run, open.source);
    else {
      runJobs(world, open.source);
      await run.toEnd();
    }
    return open;
  });
  world.checkNothingIsLeft();
  const notes = [...assumed, ...hintsOn(world)];
  const wallSeconds = (performance.now() - beganAtMs) / 1000;
  const peakRssMiB = process.resourceUsage().maxRSS / 1024;
  return summarise(world, { workload, notes, wallSeconds, peakRssMiB });
}
