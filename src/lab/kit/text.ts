/** A check's outcome, for people. */
import type { PolicyCheck } from "./check-policy.ts";
import type { Situation } from "./exercise.ts";
import type { Violation } from "./invariant.ts";

const situationLabels: Readonly<Record<Situation, string>> = {
  queued: "a request queued",
  overcommitted: "memory was overcommitted",
  pressure: "a node was under pressure",
  killed: "a sandbox was killed for memory",
  quota: "a quota was reached",
  paused: "a sandbox was paused",
  nodeLost: "a node crashed",
  placerLost: "a placer crashed",
};

export function describeViolation({ invariant, atSeconds, message }: Violation): string {
  return `Violation of ${invariant} at ${atSeconds} s: ${message}`;
}

/** What a pass does not cover. */
export function warningsOn({ calls, sandboxes, ordersNothing, failure }: PolicyCheck): string[] {
  if (failure !== undefined) return [];
  const uncalled = Object.keys(calls).filter((name) => calls[name] === 0);
  const warnings = uncalled.map((name) => `${name} was never called, so it is untested.`);
  if (ordersNothing) {
    warnings.push(
      "queueing.compare was at times positive but never negative, so it orders nothing. Return a negative number to put a first.",
    );
  }
  if (sandboxes.started > 0) return warnings;
  const hint = "If a filter needs a label, give it with --set cluster.labels.NAME=VALUE.";
  return [`No sandbox ever started. ${hint}`, ...warnings];
}

function quoted(path: string): string {
  const safe = path.startsWith("-") ? `./${path}` : path;
  return /^[\w./-]+$/.test(safe) ? safe : `'${safe.replaceAll("'", String.raw`'\''`)}'`;
}

function table(title: string, rows: readonly (readonly [string, number])[]): string[] {
  const lines = rows.map(([label, count]) => `  ${label.padEnd(32)}${String(count).padStart(8)}`);
  return lines.length === 0 ? [] : ["", title, ...lines];
}

export function describeCheck(check: PolicyCheck): string[] {
  const { runs, seed, checked, sandboxes, exercised, calls, failure } = check;
  if (failure !== undefined) {
    const { violation, scenario, file } = failure;
    return [
      describeViolation(violation),
      "",
      `Found in run ${runs} of seed ${seed}, and shrunk to:`,
      "",
      ...scenario
        .trimEnd()
        .split("\n")
        .map((line) => `  ${line}`.trimEnd()),
      ...(file === undefined ? [] : ["", `Reproduce it with: dsec sim ${quoted(file)}`]),
    ];
  }
  const situations = Object.entries(situationLabels) as [Situation, string][];
  return [
    `No violation in ${runs} simulated ${runs === 1 ? "run" : "runs"} of seed ${seed}, which started ${sandboxes.started} of ${sandboxes.requested} sandboxes.`,
    "",
    `Checked: ${checked.join(", ") || "nothing"}`,
    ...table(
      "Runs in which",
      situations.map(([key, label]) => [label, exercised[key]]),
    ),
    ...table("Calls", Object.entries(calls)),
  ];
}
