/** What a run is, and how its key follows the files that it reads. */
import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { refuse } from "../../config/written.ts";
import { InputError } from "../../core/errors.ts";
import { readScenario, type Scenario, type ScenarioSource } from "../../sim/scenario/load.ts";
import { openTrace } from "../../sim/trace/open.ts";
import { prepare, type ShareUnlimited } from "../plan/plan.ts";
import { Contents, hashOf, isFile } from "./fingerprint.ts";
import { type Measurement, measureOnce, measureSearch, type Search } from "./measure.ts";
import { Store } from "./store.ts";

/** Plain data, as it travels to a child process. File names are relative to the working folder. */
export interface Task {
  /** Without it, the task is one simulation. */
  readonly search: Search | undefined;
  /** A hash of the code that performs it. */
  readonly release: string;
  /** A search always has one. */
  readonly hasSlo: boolean;
  readonly checksJobRatio: boolean;
  readonly source: ScenarioSource;
  /** Set if the trace is several tables, all of which count as its content. */
  readonly traceFolder: string | undefined;
  /** Of the resolved scenario and the files that it names. */
  readonly fingerprint: string;
}

const formatsOfManyFiles = ["agentcgroup", "azure-vm"];

async function fingerprintOf(
  scenario: Scenario,
  traceFolder: string | undefined,
  contents: Contents,
): Promise<string> {
  const { nodes, workload } = scenario;
  // Beside a file may lie logs that grow during the sweep.
  const names = traceFolder === workload.trace ? /^/ : /\.csv(\.gz)?$/i;
  const trace = traceFolder ? await contents.ofFolder(traceFolder, names) : workload.trace;
  // The module counts by its content, as every file does.
  const ignored = { name: "", seed: 0, nodes: [], policyModuleHash: undefined };
  const rest = { ...scenario, ...ignored, workload: { ...workload, trace } };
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
  async make(source: ScenarioSource, search: Search | undefined, release: string): Promise<Task> {
    const scenario = await readScenario(source);
    const traceFolder = await this.checkTrace(scenario);
    const fingerprint = await fingerprintOf(scenario, traceFolder, this.contents);
    if (search) await prepare({ ...source, find: search.find }, new AbortController().signal, []);
    const checksJobRatio = scenario.slo.jobCompletionP99Ratio !== undefined;
    const hasSlo =
      search !== undefined || Object.values(scenario.slo).some((it) => it !== undefined);
    return { search, release, hasSlo, checksJobRatio, source, traceFolder, fingerprint };
  }
}

export async function perform(
  { search, release, source, traceFolder, fingerprint }: Task,
  seed: number,
  storeFolder: string,
  onShare: (share: number) => void,
): Promise<Measurement> {
  const checkUnchanged = async (): Promise<void> => {
    const now = await fingerprintOf(await readScenario(source), traceFolder, new Contents());
    if (now === fingerprint) return;
    throw new InputError({ message: "a file of the scenario changed after the experiment began" });
  };
  await checkUnchanged();
  const set = [...(source.set ?? []), `seed=${seed}`];
  const share: ShareUnlimited = async (scenario, run) => {
    const store = new Store(storeFolder);
    const key = hashOf([release, await fingerprintOf(scenario, traceFolder, new Contents()), seed]);
    const stored = store.loadUnlimited(key);
    if (stored !== undefined) return stored;
    const result = await run();
    await checkUnchanged();
    store.saveUnlimited(key, result);
    return result;
  };
  const measurement = search
    ? await measureSearch({ ...source, set }, search, share)
    : await measureOnce({ ...source, set, onProgress: (it) => onShare(it.share) }, share);
  // Or else the numbers of an edited file would be stored under the old file's key.
  await checkUnchanged();
  return measurement;
}
