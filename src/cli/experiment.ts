import { availableParallelism } from "node:os";
import { basename, extname } from "node:path";
import { formatEstimate } from "../lab/experiment/intervals.ts";
import type { Results } from "../lab/experiment/results.ts";
import type { Shard } from "../lab/experiment/shards.ts";
import { formatCount } from "../lab/format.ts";
import { define, flag, jsonFlag, operand, parsed, refuse, toggle } from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { printJson, printLines, printRows, say } from "./print.ts";
import { cleanUpOnSignals } from "./signals.ts";

const maxJobs = 1024;
const maxShards = 100_000;

function parseJobs(text: string): number | undefined {
  return /^[1-9]\d*$/.test(text) && Number(text) <= maxJobs ? Number(text) : undefined;
}

function parseShard(text: string): Shard | undefined {
  const [index = NaN, count = NaN] = /^(\d+)\/(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
  return index < count && count <= maxShards ? { index, count } : undefined;
}

const inputs = {
  file: operand("FILE", "An experiment: a scenario, factors, seeds and metrics."),
  out: flag("--out", "DIR", "Where runs and reports go. For a.yaml the default is a-results."),
  jobs: parsed(
    flag("--jobs", "N", "Runs at a time. The default is one for each core."),
    `a whole number from 1 to ${maxJobs}`,
    parseJobs,
  ),
  shard: parsed(
    flag("--shard", "I/N", "Run only part I of N, counting from 0, and write no report."),
    `I/N, where I is from 0 to N-1 and N is at most ${maxShards}`,
    parseShard,
  ),
  merge: toggle("--merge", "Run nothing: report on the stored runs, and name missing shards."),
  json: jsonFlag,
};

/** Redrawn in place on a terminal; elsewhere, occasional lines that suit a log. */
function makeStatusLine(): { show(text: string): void; erase(): void } {
  const inPlace = process.stderr.isTTY && process.env.TERM !== "dumb";
  let dueMs = 0;
  return {
    show(text) {
      if (performance.now() < dueMs) return;
      dueMs = performance.now() + (inPlace ? 100 : 5000);
      process.stderr.write(inPlace ? `\r${text}\x1b[K` : `${text}\n`);
    },
    erase() {
      if (inPlace) process.stderr.write("\r\x1b[K");
    },
  };
}

function printResults({ title, factors, metrics, seeds, baseline, summary }: Results): void {
  const intervals = seeds.length > 1 ? ", ± 95% confidence" : "";
  printLines([title, `Simulated: means over ${formatCount(seeds.length, "seed")}${intervals}.`]);
  const versus = baseline === null ? "" : `less ${baseline.factor}=${baseline.level}, paired`;
  for (const metric of metrics) {
    const rows = summary
      .filter((it) => it.metric === metric)
      .map((it) => {
        const difference = it.difference === null ? "" : formatEstimate(it.difference, true);
        return [...it.levels, String(it.n), formatEstimate(it), difference];
      });
    printLines([""]);
    printRows([[...factors, "n", metric, versus], ...rows]);
  }
}

export const experiment = define(inputs, async ({ file, out, jobs, shard, merge, json }) => {
  if (merge && shard !== undefined) refuse("--merge cannot be combined with --shard");
  if (out === "") refuse("--out needs a value: DIR");
  const lab = await import("../lab/experiment/index.ts");
  cleanUpOnSignals();
  const sweep = await lab.planSweep(lab.readExperiment(file));
  const folder = out ?? `${basename(file, extname(file))}-results`;
  const store = new lab.Store(folder);
  const runs = shard === undefined ? sweep.runs : lab.claimShard(sweep, store, shard);
  const outcomes = lab.loadOutcomes(runs, store);
  const counts = { total: runs.length, reused: outcomes.size, failed: 0, missing: 0 };
  say(`${formatCount(runs.length, "run")}, ${counts.reused} already stored in ${folder}`);

  let missingShards: string[] = [];
  if (merge) {
    counts.missing = runs.length - outcomes.size;
    missingShards = lab.missingShards(sweep, store, (run) => outcomes.has(run.key));
    if (outcomes.size === 0) refuse(`Nothing to merge. ${lab.describeMissing(missingShards)}`);
    if (counts.missing > 0) say(lab.describeMissing(missingShards));
  } else {
    const status = makeStatusLine();
    await lab
      .execute(runs, store, outcomes, {
        jobs: jobs ?? availableParallelism(),
        workingFolder: sweep.experiment.folder,
        onProgress: (ended, share) =>
          status.show(`${Math.floor(100 * share)}%  ${ended} of ${runs.length} runs`),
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
    const files = {
      runs: store.write("runs.csv", lab.runsCsv(results)),
      summary: store.write("summary.csv", lab.summaryCsv(results)),
      report: store.write("report.html", lab.renderExperiment(results)),
    };
    if (json) printJson({ ...results, counts, missingShards, files });
    else printResults(results);
    for (const note of results.notes) say(`note: ${note}`);
    say(`Wrote ${Object.values(files).join(", ")}`);
  }
  const absent = counts.failed + counts.missing;
  if (absent === 0) return;
  say(`No result for ${absent} of ${formatCount(runs.length, "run")}.`);
  process.exitCode = exitCodes.failure;
});
