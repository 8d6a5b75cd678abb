import * as Schema from "effect/Schema";
import { sharePaths } from "../quota/projects.ts";
import type { QueuePolicy } from "./types.ts";

export const QueueingChoice = Schema.Struct({
  name: Schema.Literal("fair-share", "priority", "fifo"),
});
export type QueueingChoice = typeof QueueingChoice.Type;

/** Compares where the two paths part, so a team gains nothing by splitting into subprojects. */
function byShare(a: string, b: string, shareOf: (project: string) => number): number {
  if (a === b) return 0;
  const [pathA, pathB] = [sharePaths(a), sharePaths(b)];
  let depth = 0;
  while (pathA[depth] === pathB[depth]) depth++;
  return shareOf(pathA[depth] ?? a) - shareOf(pathB[depth] ?? b);
}

export function queuePolicy({ name }: QueueingChoice): QueuePolicy {
  switch (name) {
    case "fifo":
      return { name, compare: (a, b) => a.order - b.order };
    case "priority":
      return { name, compare: (a, b) => b.priority - a.priority || a.order - b.order };
    case "fair-share":
      return {
        name,
        readsShares: true,
        compare: (a, b, shareOf) =>
          b.priority - a.priority || byShare(a.project, b.project, shareOf) || a.order - b.order,
      };
  }
}
