/** What a run put the policies through. A pass means little without it. */
import type { Command } from "../../core/protocol.ts";
import type { InnerRun, InnerWatcher } from "./checker.ts";
import type { Step } from "./books.ts";

export const situations = [
  "queued",
  "overcommitted",
  "pressure",
  "killed",
  "quota",
  "paused",
  "nodeLost",
  "placerLost",
] as const;
export type Situation = (typeof situations)[number];

// Placement itself takes milliseconds.
const queuedAfterMs = 2000;

export function watchSituations(run: InnerRun, seen: Set<Situation>): InnerWatcher {
  const { books } = run;
  const situationOf = ({ event }: Step, command: Command): Situation | false => {
    if (command._tag === "Operate") return command.operation === "pause" && "paused";
    if (command._tag === "Grant" && event._tag === "AskLease") {
      return command.granted.sandboxes < event.need.sandboxes && "quota";
    }
    const request = "request" in command && books.requests.get(command.request);
    return !!request && run.nowMs - request.askedAtMs > queuedAfterMs && "queued";
  };
  return {
    heard({ id, event }) {
      if (event._tag !== "Sample") return;
      const { spec, awake } = books.nodes[id]!;
      if (awake.memoryMiB <= spec.memoryMiB) return;
      seen.add("overcommitted");
      if (event.memoryMiB > run.rules.settings.pressure.reclaimAt * spec.memoryMiB)
        seen.add("pressure");
    },
    ordered(step, command) {
      const situation = situationOf(step, command);
      if (situation) seen.add(situation);
    },
    ended: (_, outcome) => void (outcome === "evicted" && seen.add("killed")),
    finished({ failures }) {
      if (failures.nodes > 0) seen.add("nodeLost");
      if (failures.placers > 0) seen.add("placerLost");
    },
  };
}
