import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, extname, join, resolve } from "node:path";
import type { Results } from "../lab/experiment/results.ts";
import type { Shard } from "../lab/experiment/shards.ts";
import type { Sweep } from "../lab/experiment/sweep.ts";
import { metricRows, publishedRows } from "../lab/experiment/tables.ts";
import { formatCount } from "../lab/format.ts";
import {
  define,
  flag,
  jsonFlag,
  operand,
  parsed,
  refuse,
  repeated,
  toggle,
  wholeBetween,
} from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { printJson, printLines, printRows, say } from "./print.ts";
import { makeStatusLine } from "./progress.ts";
import { cleanUpOnSignals } from "./signals.ts";

const maxReasons = 20;
const maxJobs = 1024;
const maxShards = 100_000;

function parseShard(text: string): Shard | undefined {
  const [index = NaN, count = NaN] = /^(\d+)\/(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
  return index < count && count <= maxShards ? { index, count } : undefined;
}

const inputs = {
  file: operand("FILE", "An experiment: a scenario, factors, seeds and metrics."),
  out: flag("--out", "DIR", "Where runs and reports go. For a.yaml the default is a-results."),
  jobs: wholeBetween(
    flag("--jobs", "N", "Runs at a time. The default is one for each core."),
    1,
    maxJobs,
  ),
  shard: parsed(
    flag("--shard", "I/N", "Run only part I of N, counting from 0, and write no report."),
    `I/N, where I is from 0 to N-1 and N is at most ${maxShards}`,
    parseShard,
  ),
  merge: toggle("--merge", "Run nothing: report on the stored runs, and name missing shards."),
  set: repeated(flag("--set", "PATH=VALUE", "Change one setting in every cell. May be repeated.")),
  trace: flag("--trace", "FILE", "The trace of every cell."),
  dryRun: toggle("--dry-run", "Check everything and print the counts, but run nothing."),
  json: jsonFlag,
};

function printResults(results: Results): void {
  const { title, metrics, seeds, published, runs } = results;
  const intervals = seeds.length > 1 ? ", with 95% confidence intervals" : "";
  printLines([title, `Simulated: means over ${formatCount(seeds.length, "seed")}${intervals}.`]);
  const tables = metrics.map((it) => metricRows(results, it));
  if (published.length > 0) tables.push(publishedRows(results));
  for (const rows of tables) {
    printLines([""]);
    printRows(rows);
  }
  for (const { levels, seed, unmet } of runs
    .filter((it) => it.unmet !== null)
    .slice(0, maxReasons)) {
    say(`No answer: ${[...levels, `seed ${seed}`].join(", ")}: ${unmet}`);
  }
}

function printDryRun({ cells, runs, experiment }: Sweep, json: boolean): void {
  const counts = { cells: cells.length, seeds: experiment.seeds.length, total: runs.length };
  if (json) return printJson({ formatVersion: 1, counts });
  const size = `${formatCount(counts.cells, "cell")} × ${formatCount(counts.seeds, "seed")}`;
  const work = experiment.search
    ? formatCount(runs.length, "search", "searches")
    : formatCount(runs.length, "run");
  printLines([`${experiment.title}: ${size}, ${work}. Checked; nothing was run.`]);
}

export const experiment = define(inputs, async (given) => {
  const { file, out, jobs, shard, merge, json, set, trace, dryRun } = given;
  if (merge && shard !== undefined) refuse("--merge cannot be combined with --shard");
  const lab = await import("../lab/experiment/index.ts");
  cleanUpOnSignals();
  const traceSetting =
    trace === undefined ? [] : [`workload.trace=${JSON.stringify(resolve(trace))}`];
  const sweep = await lab.planSweep(lab.readExperiment(file, [...set, ...traceSetting]));
  if (dryRun) return printDryRun(sweep, json);
  const folder = out ?? `${basename(file, extname(file))}-results`;
  if (merge && !existsSync(join(folder, "runs")))
    refuse(`Nothing to merge: ${folder} holds no runs.`);
  const store = new lab.Store(folder);
  const runs = shard === undefined ? sweep.runs : lab.claimShard(sweep, store, shard);
  const outcomes = lab.loadOutcomes(runs, store);
  const counts = { total: runs.length, reused: outcomes.size, failed: 0, missing: 0 };
  say(`${formatCount(runs.length, "run")}, ${counts.reused} already stored in ${folder}`);

  let missingShards: string[] = [];
  if (merge) {
    counts.missing = runs.length - outcomes.size;
    missingShards = lab.missingShards(sweep, store, (run) => outcomes.has(run.key));
    if (outcomes.size === 0)
      refuse(`Nothing to merge. ${lab.describeMissing(missingShards, counts)}`);
    if (counts.missing > 0) say(lab.describeMissing(missingShards, counts));
  } else {
    const status = makeStatusLine(process.stderr);
    await lab
      .execute(runs, store, outcomes, {
        jobs: jobs ?? availableParallelism(),
        workingFolder: sweep.experiment.folder,
        timeoutMs: sweep.experiment.timeoutMs,
        onProgress: (ended, share) =>
          status.show(() => `${Math.floor(100 * share)}%  ${ended} of ${runs.length} runs`),
        onFailure(run, cause) {
          counts.failed++;
          status.erase();
          say(`Failed: ${run.name}: ${cause}`);
        },
      })
      .finally(() => status.erase());
  }

  if (shard !== undefined) {
    if (json) printJson({ formatVersion: 1, shard, counts });
    say(`Shard ${shard.index}/${shard.count} has ended. When all have, run with --merge.`);
  } else {
    const results = lab.tabulate(sweep, outcomes);
    const charts = await lab.drawCharts(sweep.experiment, results);
    const files = {
      runs: store.write("runs.csv", lab.runsCsv(results)),
      summary: store.write("summary.csv", lab.summaryCsv(results)),
      report: store.write("report.html", lab.renderExperiment(results, charts)),
      charts: store.writeCharts(charts),
    };
    if (json) printJson({ ...results, counts, missingShards, files });
    else printResults(results);
    for (const note of results.notes) say(`note: ${note}`);
    const drawn = `${formatCount(charts.length, "chart")} in ${join(folder, "charts")}`;
    say(`Wrote ${files.runs}, ${files.summary}, ${files.report} and ${drawn}`);
  }
  const absent = counts.failed + counts.missing;
  if (absent === 0) return;
  say(`No result for ${absent} of ${formatCount(runs.length, "run")}.`);
  process.exitCode = exitCodes.failure;
});
