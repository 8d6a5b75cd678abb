/** Crosses an experiment's factors into cells and runs, and checks every one. */
import { listOf, quote, shorten } from "../../config/problems.ts";
import { closestName } from "../../config/suggest.ts";
import { refuse } from "../../config/written.ts";
import { InputError } from "../../core/errors.ts";
import type { Level, Setting } from "./factors.ts";
import { type Experiment, tracesPrefix } from "./file.ts";
import { hashOf, readRelease } from "./fingerprint.ts";
import { jobRatioMetric, metricNames, searchMetrics, sloMetric } from "./measure.ts";
import { type Task, TaskMaker } from "./task.ts";

export interface Run {
  /** Made of all that affects the run's numbers. */
  readonly key: string;
  readonly task: Task;
  readonly seed: number;
  /** For people: `k=2, seed 1`. */
  readonly name: string;
}

export interface Cell {
  /** One for each factor. */
  readonly labels: readonly string[];
  /** One for each seed. */
  readonly runs: readonly Run[];
}

export interface Sweep {
  readonly experiment: Experiment;
  readonly version: string;
  /** The last factor changes fastest. */
  readonly cells: readonly Cell[];
  /** Cells that resolve to one scenario share their runs, which are here once. */
  readonly runs: readonly Run[];
}

function checkMetrics({ metrics, placeOf }: Experiment, known: readonly string[]): void {
  for (const [index, metric] of metrics.entries()) {
    if (known.includes(metric)) continue;
    if (searchMetrics.includes(metric)) {
      refuse(placeOf(["metrics", index]), `metrics: ${metric} needs find: nodes or find: load`);
    }
    const parts = known.filter((it) => it.startsWith(`${metric}.`) || it.endsWith(`.${metric}`));
    const near = parts.length > 0 ? listOf(parts, "or") : closestName(metric, known);
    const groups = known.map((it) => it.replace(/\..*/, ".*"));
    const hint = near === undefined ? `expected ${listOf(groups, "or")}` : `did you mean ${near}?`;
    refuse(placeOf(["metrics", index]), `metrics: no number is named ${quote(metric)}; ${hint}`);
  }
}

function checkMeasured({ metrics, placeOf }: Experiment, cells: readonly Cell[]): void {
  const tasks = cells.map((it) => it.runs[0]!.task);
  const needs = [
    [sloMetric, "has an slo", tasks.some((it) => it.hasSlo)],
    [jobRatioMetric, "sets that limit", tasks.some((it) => it.checksJobRatio)],
  ] as const;
  for (const [metric, need, isMeasured] of needs) {
    if (isMeasured || !metrics.includes(metric)) continue;
    const cause = `${metric} is measured only where the scenario ${need}`;
    refuse(placeOf(["metrics", metrics.indexOf(metric)]), `metrics: ${cause}`);
  }
}

/** The scenario's loader speaks of flags and objects, where the user wrote lines of a file. */
function withOwnPlace(line: string, experiment: Experiment, settings: readonly Setting[]): string {
  for (const { text, at } of settings) {
    const label = `--set ${shorten(text, 120)}`;
    if (at && line.startsWith(`${label}:`))
      return experiment.placeOf(at) + line.slice(label.length);
  }
  const inline = /^configuration(: ([^\s:]*).*)$/.exec(line);
  if (inline === null) return line;
  return experiment.placeOf(["scenario", ...(inline[2]!.match(/[^.[\]]+/g) ?? [])]) + inline[1]!;
}

async function makeCells(experiment: Experiment, release: string): Promise<Cell[]> {
  const { factors, scenario, seeds, file, search } = experiment;
  const combinations = factors.reduce<Level[][]>(
    (rows, { levels }) => rows.flatMap((row) => levels.map((level) => [...row, level])),
    [[]],
  );
  const maker = new TaskMaker();
  const cells = [];
  for (const levels of combinations) {
    const labels = levels.map((it) => it.label);
    const names = factors.map(({ name }, index) => `${name}=${labels[index]}`);
    const settings = [...experiment.settings, ...levels.flatMap((it) => it.settings)];
    const task = await maker
      .make({ ...scenario, set: settings.map((it) => it.text) }, search, release)
      .catch((error: unknown) => {
        if (!(error instanceof InputError)) throw error;
        const lines = error.message.split("\n").map((it) => withOwnPlace(it, experiment, settings));
        if (error.message.includes(tracesPrefix))
          lines.push("Set DSEC_TRACES to a folder of the public traces, or give --trace.");
        const where = names.length > 0 ? `the cell ${names.join(", ")}` : "the scenario";
        throw new InputError({ message: [...lines, `(in ${where} of ${file})`].join("\n") });
      });
    const runs = seeds.map((seed) => ({
      key: hashOf([release, search ?? "simulation", task.fingerprint, seed]),
      task,
      seed,
      name: [...names, `seed ${seed}`].join(", "),
    }));
    cells.push({ labels, runs });
  }
  return cells;
}

/** Rejects with an `InputError`. The working folder is the experiment's until it settles. */
export async function planSweep(experiment: Experiment): Promise<Sweep> {
  checkMetrics(experiment, await metricNames(experiment.search !== undefined));
  const release = readRelease();
  const workingFolder = process.cwd();
  // The loader takes a file name in an override or an object as relative to the working folder.
  process.chdir(experiment.folder);
  const cells = await makeCells(experiment, hashOf(release)).finally(() =>
    process.chdir(workingFolder),
  );
  checkMeasured(experiment, cells);
  const runByKey = new Map(cells.flatMap((cell) => cell.runs.map((run) => [run.key, run])));
  return { experiment, version: release.version, cells, runs: [...runByKey.values()] };
}
