/** A sweep's outcomes as figures: what `--json` prints, and all that the CSV and HTML are made of. */
import type { Outcome } from "./pool.ts";
import { type Estimate, estimate } from "./statistics.ts";
import type { Cell, Sweep } from "./sweep.ts";

export interface RunResult {
  /** One for each factor. */
  readonly levels: readonly string[];
  readonly seed: number;
  readonly status: "done" | "failed" | "missing";
  /** One for each metric. */
  readonly values: readonly (number | null)[];
  readonly error: string | null;
}

export interface Summary extends Estimate {
  readonly levels: readonly string[];
  readonly metric: string;
  /** This cell less its baseline, seed by seed. Null for a baseline, and without one. */
  readonly difference: Estimate | null;
}

export interface Results {
  readonly formatVersion: 1;
  readonly title: string;
  readonly question: string;
  readonly release: string;
  readonly factors: readonly string[];
  readonly metrics: readonly string[];
  readonly seeds: readonly number[];
  readonly baseline: { readonly factor: string; readonly level: string } | null;
  readonly summary: readonly Summary[];
  readonly runs: readonly RunResult[];
  readonly notes: readonly string[];
}

const maxNotes = 20;

function listRuns(cell: Cell, metrics: readonly string[], outcomes: Outcomes): RunResult[] {
  return cell.runs.map(({ key, seed }) => {
    const outcome = outcomes.get(key);
    const numbers = outcome && "measurement" in outcome ? outcome.measurement.numbers : undefined;
    const error = outcome && "failure" in outcome ? outcome.failure : null;
    const status = numbers ? "done" : outcome ? "failed" : "missing";
    const values = metrics.map((it) => numbers?.[it] ?? null);
    return { levels: cell.labels, seed, status, values, error };
  });
}

/** By the runs' keys. */
export type Outcomes = ReadonlyMap<string, Outcome>;

export function tabulate({ experiment, cells, version }: Sweep, outcomes: Outcomes): Results {
  const { title, question, factors, metrics, seeds, baseline } = experiment;
  const runsByCell = new Map(
    cells.map((cell) => [JSON.stringify(cell.labels), listRuns(cell, metrics, outcomes)]),
  );
  const factor = baseline && factors[baseline.factor]!;
  const level = baseline && factor!.levels[baseline.level]!.label;
  const summary = cells.flatMap(({ labels: levels }) => {
    const runs = runsByCell.get(JSON.stringify(levels))!;
    const partners =
      baseline && runsByCell.get(JSON.stringify(levels.with(baseline.factor, level!)));
    return metrics.map((metric, column): Summary => {
      const values = runs.map((it) => it.values[column] ?? null);
      const differences = values.flatMap((value, seedIndex) => {
        const other = partners?.[seedIndex]!.values[column] ?? null;
        return value === null || other === null ? [] : [value - other];
      });
      const difference = partners === undefined || partners === runs ? null : estimate(differences);
      return { levels, metric, ...estimate(values.filter((it) => it !== null)), difference };
    });
  });
  const notes = cells
    .flatMap((cell) => cell.runs.map((it) => outcomes.get(it.key)))
    .flatMap((it) => (it && "measurement" in it ? it.measurement.notes : []));
  const distinct = [...new Set(notes)];
  if (distinct.length > maxNotes) {
    distinct.splice(maxNotes, Infinity, `And ${distinct.length - maxNotes} more notes.`);
  }
  const oneSeed = "One seed gives no confidence interval: any difference here may be chance.";
  return {
    formatVersion: 1,
    title,
    question,
    release: version,
    factors: factors.map((it) => it.name),
    metrics,
    seeds,
    baseline: factor ? { factor: factor.name, level: level! } : null,
    summary,
    runs: [...runsByCell.values()].flat(),
    notes: seeds.length === 1 ? [oneSeed, ...distinct] : distinct,
  };
}
