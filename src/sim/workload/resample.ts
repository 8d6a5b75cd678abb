/** Draws a trace's rollouts with replacement, to load a cluster of any size with real behaviour. */
import { integerBelow, makeRandom, mix, reseed } from "../../core/support/random.ts";
import type { Scenario } from "../scenario/load.ts";
import type { Trace } from "../trace/open.ts";
import type { TraceRow } from "../trace/row.ts";
import type { JobStream } from "./job-loop.ts";
import { emptyScript, Job, type Script, setScript, type SimSpec } from "./rollout.ts";
import { RowReader } from "./rows.ts";
import { startTimesMs } from "./start-times.ts";

export const maxRowsResampled = 50_000;
const submitsPerSecond = 10_000;

/** An even sample of the rows, or all of them if they are few. */
async function sampleRows(trace: Trace, seed: number): Promise<TraceRow[]> {
  const random = makeRandom(seed, -2);
  const kept: TraceRow[] = [];
  let seen = 0;
  for await (const rows of trace.batches()) {
    for (const row of rows) {
      const slot = seen++ < maxRowsResampled ? kept.length : integerBelow(random, seen);
      if (slot < maxRowsResampled) kept[slot] = row;
    }
  }
  return kept;
}

export interface Model {
  readonly spec: SimSpec;
  readonly script: Script;
}

function jobNameOf({ workload }: Scenario): string {
  return workload.resample?.over === undefined ? "resampled" : "";
}

export async function modelsOf(scenario: Scenario, trace: Trace): Promise<Model[]> {
  const reader = new RowReader(scenario);
  return (await sampleRows(trace, scenario.seed)).map((row) => {
    const script = emptyScript();
    reader.write(script, row);
    // A job lies in one project.
    return { spec: reader.specOf({ ...row, project: "default" }, jobNameOf(scenario)), script };
  });
}

export function resampledJobs(
  scenario: Scenario,
  sandboxes: number,
  models: readonly Model[],
): JobStream {
  const { concurrent, over } = scenario.workload.resample!;
  const name = jobNameOf(scenario);
  const random = makeRandom(0, 0);
  const arrivals = { repeat: 1, sampling: "poisson", count: sandboxes, surges: [] } as const;
  return {
    startsMs:
      over === undefined
        ? [0].values()
        : startTimesMs({ ...arrivals, period: over }, makeRandom(scenario.seed, -3)),
    plan: (index) => ({
      job: new Job(name, "default", index),
      size: over === undefined ? sandboxes : 1,
      inFlight: concurrent ?? 1,
      submitsPerSecond,
      group: 1,
      wholeGroups: false,
      fill(rollout, member) {
        rollout.stream = mix(index, member);
        reseed(random, scenario.seed, rollout.stream);
        const { spec, script } = models[integerBelow(random, models.length)]!;
        rollout.spec = spec;
        setScript(rollout, script);
      },
    }),
  };
}
