/**
 * Smaller scenarios that fast-check does not reach. It bisects numbers, but a failure may come and
 * go as a count falls, and it cannot leave out what a generator always writes.
 */
import { withValue } from "./scenario-text.ts";

const counts = ["nodes", "count", "size"];
const smallCounts = [1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 64];
/** Their defaults make no scenario larger. */
const optional = [
  ...["failures", "trainers", "placers", "seed"],
  ...["use", "phases", "images", "priority", "projects", "inFlight", "group"],
];

function* changesIn(
  tree: unknown,
  path: readonly string[],
): Iterable<[readonly string[], unknown]> {
  if (typeof tree !== "object" || tree === null) return;
  for (const [key, value] of Object.entries(tree) as [string, unknown][]) {
    if (value === undefined) continue;
    const here = [...path, key];
    if (optional.includes(key)) yield [here, undefined];
    else if (counts.includes(key) && typeof value === "number") {
      for (const count of smallCounts) if (count < value) yield [here, count];
    } else if (key === "period" && value !== "1s") yield [here, "1s"];
    else if (key !== "policy" && key !== "costs") yield* changesIn(value, here);
  }
}

/** Each differs from the scenario in one place. */
export function* simplerThan(scenario: unknown): Iterable<unknown> {
  for (const [path, value] of changesIn(scenario, [])) yield withValue(scenario, path, value);
}
