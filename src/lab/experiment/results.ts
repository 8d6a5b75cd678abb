/** A sweep's outcomes as figures: what `--json` prints, and all that the CSV and HTML are made of. */
import { mergeNotes } from "./notes.ts";
import type { Outcome } from "./pool.ts";
import { compare, type Comparison } from "./published.ts";
import { estimate, estimateDifference, estimateRatio } from "./statistics.ts";
import type { Summary } from "./summary.ts";
import type { Cell, Sweep } from "./sweep.ts";

export interface RunResult {
  /** One for each factor. */
  readonly levels: readonly string[];
  readonly seed: number;
  readonly status: "done" | "failed" | "missing";
  /** One for each metric. */
  readonly values: readonly (number | null)[];
  readonly error: string | null;
  /** Why a search found no answer. */
  readonly unmet: string | null;
}

export interface Results {
  readonly formatVersion: 1;
  readonly title: string;
  readonly question: string;
  readonly release: string;
  readonly factors: readonly string[];
  readonly metrics: readonly string[];
  readonly seeds: readonly number[];
  readonly find: "nodes" | "load" | null;
  /** Empty without one. */
  readonly baseline: readonly { readonly factor: string; readonly level: string }[];
  readonly published: readonly Comparison[];
  readonly summary: readonly Summary[];
  readonly runs: readonly RunResult[];
  readonly notes: readonly string[];
}

function listRuns(cell: Cell, metrics: readonly string[], outcomes: Outcomes): RunResult[] {
  return cell.runs.map(({ key, seed }) => {
    const outcome = outcomes.get(key);
    const numbers = outcome && "measurement" in outcome ? outcome.measurement.numbers : undefined;
    const error = outcome && "failure" in outcome ? outcome.failure : null;
    const status = numbers ? "done" : outcome ? "failed" : "missing";
    const values = metrics.map((it) => numbers?.[it] ?? null);
    const unmet = outcome && "measurement" in outcome ? (outcome.measurement.unmet ?? null) : null;
    return { levels: cell.labels, seed, status, values, error, unmet };
  });
}

/** By the runs' keys. */
export type Outcomes = ReadonlyMap<string, Outcome>;

export function tabulate({ experiment, cells, version }: Sweep, outcomes: Outcomes): Results {
  const { title, question, factors, metrics, seeds, baseline } = experiment;
  const runsByCell = new Map(
    cells.map((cell) => [JSON.stringify(cell.labels), listRuns(cell, metrics, outcomes)]),
  );
  const summary = cells.flatMap(({ labels: levels }) => {
    const runs = runsByCell.get(JSON.stringify(levels))!;
    const partners =
      baseline && runsByCell.get(JSON.stringify(levels.map((it, at) => baseline[at] ?? it)));
    const unmet = runs.filter((it) => it.unmet !== null).length;
    return metrics.map((metric, column): Summary => {
      const values = runs.map((it) => it.values[column] ?? null);
      const pairs = values.flatMap((value, seedIndex) => {
        const other = partners?.[seedIndex]!.values[column] ?? null;
        return value === null || other === null ? [] : [[value, other] as const];
      });
      const isCompared = partners !== undefined && partners !== runs;
      const difference = isCompared ? estimateDifference(pairs) : null;
      const ratio = isCompared ? estimateRatio(pairs) : null;
      return {
        levels,
        metric,
        ...estimate(values.filter((it) => it !== null)),
        difference,
        ratio,
        unmet,
      };
    });
  });
  const notes = cells
    .flatMap((cell) => cell.runs.map((it) => outcomes.get(it.key)))
    .flatMap((it) => (it && "measurement" in it ? it.measurement.notes : []));
  const distinct = mergeNotes(notes);
  const oneSeed = "One seed gives no confidence interval: any difference here may be chance.";
  return {
    formatVersion: 1,
    title,
    question,
    release: version,
    factors: factors.map((it) => it.name),
    metrics,
    seeds,
    find: experiment.search?.find ?? null,
    baseline: (baseline ?? []).flatMap((level, at) =>
      level === undefined ? [] : [{ factor: factors[at]!.name, level }],
    ),
    published: experiment.published.map((it) => compare(it, summary)),
    summary,
    runs: [...runsByCell.values()].flat(),
    notes: seeds.length === 1 ? [oneSeed, ...distinct] : distinct,
  };
}
