/** A scenario's workload, ready to be played: as jobs, or as a trace's rows. */
import { basename } from "node:path";
import type { Scenario } from "../scenario/load.ts";
import type { Trace } from "../trace/open.ts";
import { generatedJobs } from "./generator.ts";
import type { JobStream } from "./job-loop.ts";
import { maxRowsResampled, type Model, modelsOf, resampledJobs } from "./resample.ts";

export interface OpenWorkload {
  /** One line, for people. */
  readonly description: string;
  /** Assumptions that the input forced. */
  readonly notes: readonly string[];
  readonly expectedSandboxes: number;
  readonly source: readonly JobStream[] | Trace;
}

function generated(scenario: Scenario, models?: Model[]): Omit<OpenWorkload, "notes"> {
  const { period, repeat, jobs } = scenario.workload.generator;
  const source = generatedJobs(scenario, models);
  const count = repeat * jobs.reduce((sum, job) => sum + job.count, 0);
  const seconds = (period * repeat) / 1000;
  const span = seconds < 3600 ? `${seconds} s` : `${Number((seconds / 3600).toPrecision(3))} h`;
  return {
    description: `${count} generated ${count === 1 ? "job" : "jobs"} over ${span}`,
    expectedSandboxes: source.reduce((sum, stream) => sum + stream.expectedSandboxes, 0),
    source,
  };
}

function* notesOn({ workload }: Scenario, trace: Trace): Iterable<string> {
  const { resample, use, generator } = workload;
  yield* trace.notes;
  if (!trace.hasUse) {
    const [cpu, memory] = [use.cpu, use.memory].map((it) => Number((100 * it).toPrecision(4)));
    yield `Rows without measured use are taken to use ${cpu}% of their CPU and ${memory}% of their memory; workload.use changes that.`;
  }
  if (resample?.into === undefined && generator.scale !== 1) {
    yield "workload.generator.scale is ignored, as the trace takes the generator's place.";
  }
  if (resample !== undefined && trace.rowCount > maxRowsResampled) {
    yield `Resampling draws from a random ${maxRowsResampled} of the trace's rows.`;
  }
}

async function fromTrace(scenario: Scenario, path: string, trace: Trace): Promise<OpenWorkload> {
  const { resample } = scenario.workload;
  const notes = [...notesOn(scenario, trace)];
  const name = `${basename(path)} (${trace.format}, ${trace.rowCount} rows)`;
  if (resample === undefined) {
    return { description: name, notes, expectedSandboxes: trace.rowCount, source: trace };
  }
  const models = await modelsOf(scenario, trace);
  if (resample.sandboxes === undefined) {
    const jobs = generated(scenario, models);
    return { ...jobs, description: `${jobs.description}, resampled from ${name}`, notes };
  }
  return {
    description: `${resample.sandboxes} resampled from ${name}`,
    notes,
    expectedSandboxes: resample.sandboxes,
    source: [resampledJobs(scenario, resample.sandboxes, models)],
  };
}

/** Rejects with an `InputError` for a bad trace. */
export async function withWorkload<A>(
  scenario: Scenario,
  play: (workload: OpenWorkload) => Promise<A>,
): Promise<A> {
  const { trace: path, format } = scenario.workload;
  if (path === undefined) return play({ ...generated(scenario), notes: [] });
  const { openTrace } = await import("../trace/open.ts");
  const trace = await openTrace(path, { format });
  try {
    return await play(await fromTrace(scenario, path, trace));
  } finally {
    await trace.close();
  }
}
