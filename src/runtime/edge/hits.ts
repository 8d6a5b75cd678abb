/** The events that a command's result tells of. */
import type { GuardEvent } from "../../sdk/api/events.ts";
import type { Hits } from "../agent/hits.ts";
import type { CommandResult } from "./command-log.ts";
import type { Trajectory } from "./trajectory.ts";

/** It has no hits if its sandbox ended before the agent could be asked. */
export type ResultWithHits = CommandResult & { readonly hits?: Hits };

function eventsOf(command: string, result: ResultWithHits): GuardEvent[] {
  const { end, hits: { own, others } = { own: [], others: [] } } = result;
  const events: GuardEvent[] = [
    ...others.map((hit) => ({ ...hit, command: null })),
    ...own.map((hit) => ({ ...hit, command })),
  ];
  // An agent that died with its sandbox reports no hits.
  if (end.outcome === "oom" && !own.some((hit) => "limit" in hit && hit.limit === "memory")) {
    events.push({ event: "limit-hit", limit: "memory", command });
  }
  if (end.outcome === "timeout") events.push({ event: "limit-hit", limit: "time", command });
  for (const stream of ["stdout", "stderr"] as const) {
    const { head, tail, totalBytes } = result[stream];
    if (totalBytes <= head.length + tail.length) continue;
    events.push({ event: "output-flood", command, stream, totalBytes });
  }
  return events;
}

/** The keys keep a daemon that dies before it has stored the result from telling them twice. */
export function noteHits(
  trajectory: Trajectory,
  command: string,
  result: ResultWithHits,
): Promise<unknown> {
  const events = eventsOf(command, result);
  return Promise.all(
    events.map((it, index) => trajectory.noteEvent(it, `${command} event ${index}`)),
  );
}
