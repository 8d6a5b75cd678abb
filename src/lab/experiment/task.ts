/**
 * What a run is. The rest of the runner knows only that a task and a seed give named numbers, so
 * another kind of task is a change to this file alone.
 */
import * as Effect from "effect/Effect";
import * as Either from "effect/Either";
import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { refuse } from "../../config/written.ts";
import { InputError } from "../../core/errors.ts";
import { simulate, type SimulateOptions } from "../../sim/api.ts";
import { readScenario, type Scenario, type ScenarioSource } from "../../sim/scenario/load.ts";
import { openTrace } from "../../sim/trace/open.ts";
import { Contents, hashOf, isFile } from "./fingerprint.ts";

/** Plain data, as it travels to a child process. File names are relative to the working folder. */
export interface Task {
  readonly kind: "simulation";
  readonly source: ScenarioSource;
  /** Set if the trace is several tables, all of which count as its content. */
  readonly traceFolder: string | undefined;
  /** Of the resolved scenario and the files that it names. */
  readonly fingerprint: string;
}

export interface Measurement {
  /** All that the run gave, so that asking for another metric repeats no run. */
  readonly numbers: Readonly<Record<string, number>>;
  readonly notes: readonly string[];
}

const formatsOfManyFiles = ["agentcgroup", "azure-vm"];

function numbersIn(value: unknown, path: readonly string[]): [string, number][] {
  if (typeof value === "number") return Number.isFinite(value) ? [[path.join("."), value]] : [];
  if (typeof value !== "object" || value === null || Array.isArray(value)) return [];
  return Object.entries(value).flatMap(([key, it]) => numbersIn(it, [...path, key]));
}

async function measure(options: SimulateOptions): Promise<Measurement> {
  const outcome = await Effect.runPromise(Effect.either(simulate(options)));
  if (Either.isLeft(outcome)) throw outcome.left;
  const result = outcome.right;
  const slo = { met: Number(result.slo.every((it) => it.met)) };
  const figures = { ...result, formatVersion: undefined, timeline: undefined, slo };
  return { numbers: Object.fromEntries(numbersIn(figures, [])), notes: result.notes };
}

/** Read off a simulation of one sandbox, so that no list has to follow the result's type. */
export async function metricNames(): Promise<string[]> {
  const workload = { generator: { jobs: [{ count: 1, size: 1, lifetime: 1 }] } };
  return Object.keys((await measure({ value: { cluster: { nodes: 1 }, workload } })).numbers);
}

async function fingerprintOf(
  scenario: Scenario,
  traceFolder: string | undefined,
  contents: Contents,
): Promise<string> {
  const { nodes, workload } = scenario;
  // Beside a file may lie logs that grow during the sweep.
  const names = traceFolder === workload.trace ? /^/ : /\.csv(\.gz)?$/i;
  const trace = traceFolder ? await contents.ofFolder(traceFolder, names) : workload.trace;
  const rest = { ...scenario, name: "", seed: 0, nodes: [], workload: { ...workload, trace } };
  return hashOf([nodes, await contents.inPlaceOfNames(rest)]);
}

/** Checks scenarios and their traces. A trace that many of them share is read once. */
export class TaskMaker {
  private readonly contents = new Contents();
  private readonly formatByTrace = new Map<string, string>();

  private async checkTrace({ workload }: Scenario): Promise<string | undefined> {
    const { trace: path, format } = workload;
    if (path === undefined) return undefined;
    if (existsSync(path) && !isFile(path) && !statSync(path).isDirectory()) {
      refuse(path, "every run reads the trace again, so it must be a file or a folder");
    }
    const key = JSON.stringify([path, format]);
    if (!this.formatByTrace.has(key)) {
      const trace = await openTrace(path, { format });
      await trace.close();
      this.formatByTrace.set(key, trace.format);
    }
    if (!isFile(path)) return path;
    return formatsOfManyFiles.includes(this.formatByTrace.get(key)!) ? dirname(path) : undefined;
  }

  /** Rejects with an `InputError`. */
  async make(source: ScenarioSource): Promise<Task> {
    const scenario = await readScenario(source);
    const traceFolder = await this.checkTrace(scenario);
    const fingerprint = await fingerprintOf(scenario, traceFolder, this.contents);
    return { kind: "simulation", source, traceFolder, fingerprint };
  }
}

export async function perform(
  { source, traceFolder, fingerprint }: Task,
  seed: number,
  onShare: (share: number) => void,
): Promise<Measurement> {
  const checkUnchanged = async (): Promise<void> => {
    const now = await fingerprintOf(await readScenario(source), traceFolder, new Contents());
    if (now === fingerprint) return;
    throw new InputError({ message: "a file of the scenario changed after the experiment began" });
  };
  await checkUnchanged();
  const set = [...(source.set ?? []), `seed=${seed}`];
  const measurement = await measure({ ...source, set, onProgress: (it) => onShare(it.share) });
  // Or else the numbers of an edited file would be stored under the old file's key.
  await checkUnchanged();
  return measurement;
}
