/** `npm run bench:fidelity [-- --runs N] [--seed N] [--costs FILE] [NAME...]`, as root on an idle machine. */
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { type Comparison, type MeasureName, measures } from "../../src/lab/live/comparison.ts";
import { formatError } from "../../src/lab/live/text.ts";

const { values: flags, positionals: names } = parseArgs({
  allowPositionals: true,
  options: {
    runs: { type: "string", default: "3" },
    seed: { type: "string", default: "3" },
    costs: { type: "string" },
  },
});
const folder = "build/fidelity";
const memoryPolicy = (choice: string): string[] => ["--set", `policy.overcommit.memory=${choice}`];
const cases: Record<string, readonly [scenario: string, ...flags: string[]]> = {
  light: ["light"],
  burst: ["burst"],
  pressure: ["pressure"],
  preempted: ["preempted"],
  "node-loss": ["node-loss"],
  "pressure-static-3": ["pressure", ...memoryPolicy("{name: static, ratio: 3}")],
  "pressure-n-sigma": ["pressure", ...memoryPolicy("{name: n-sigma}")],
};
const policies = ["pressure", "pressure-static-3", "pressure-n-sigma"];
const judged = (Object.keys(measures) as MeasureName[]).filter((it) => "tolerance" in measures[it]);

function dsec(...args: string[]): string {
  return execFileSync(process.execPath, ["dist/cli/main.js", ...args], {
    ...{ encoding: "utf8", maxBuffer: 2 ** 28 },
    stdio: ["ignore", "pipe", "inherit"],
  });
}

function compare(name: string, costs: string): Comparison {
  const [scenario, ...more] = cases[name]!;
  const json = dsec(
    ...["compare", `scenarios/fidelity/${scenario}.yaml`, "--local", "--json", ...more],
    ...["--runs", flags.runs, "--seed", flags.seed, "--set", `costs=${costs}`],
    ...["--report", join(folder, `${name}.html`)],
  );
  writeFileSync(join(folder, `${name}.json`), json);
  return JSON.parse(json) as Comparison;
}

function printRow(cells: readonly string[]): void {
  console.log(`| ${cells.join(" | ")} |`);
}

function printAgreement(name: string, comparison: Comparison): void {
  for (const [at, measure] of judged.entries()) {
    const { label, format } = measures[measure];
    const agreement = comparison.measures[measure];
    const { simulated, live, isWithin } = agreement;
    const error = isWithin ? formatError(agreement) : `**${formatError(agreement)}**`;
    const range = `${format(live.min)} to ${format(live.max)}`;
    printRow([at === 0 ? name : "", label, format(simulated), format(live.median), range, error]);
  }
}

function printRankings(all: ReadonlyMap<string, Comparison>): void {
  for (const measure of ["completedPerSecond", "finishSeconds", "killed"] as const) {
    const orderBy = (valueOf: (it: Comparison["measures"]) => number): string =>
      policies
        .map((name) => [name, valueOf(all.get(name)!.measures)] as const)
        .sort((a, b) => a[1] - b[1])
        .map(([name, value]) => `${name} ${measures[measure].format(value)}`)
        .join(", ");
    const sides = [
      orderBy((it) => it[measure].simulated),
      orderBy((it) => it[measure].live.median),
    ];
    printRow([measures[measure].label, ...sides]);
  }
}

const unknown = names.find((it) => !Object.hasOwn(cases, it));
if (unknown !== undefined)
  throw new Error(`${unknown} is none of ${Object.keys(cases).join(", ")}`);
mkdirSync(folder, { recursive: true });
const costs = flags.costs ?? join(folder, "costs.yaml");
if (flags.costs === undefined) dsec("calibrate", "--out", costs);
const all = new Map<string, Comparison>();
printRow(["Scenario", "Measure", "Simulated", "Live", "Live range", "Error"]);
for (const name of names.length > 0 ? names : Object.keys(cases)) {
  printAgreement(name, all.set(name, compare(name, costs)).get(name)!);
}
if (policies.every((it) => all.has(it))) {
  console.log();
  printRow(["Policies, ascending", "Simulated", "Live"]);
  printRankings(all);
}
