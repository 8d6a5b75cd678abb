/** What waits at this gateway to be placed, summed by job. */
import { type JobLoad, JobTallies } from "../../link/loads.ts";
import { nowMs } from "../../time.ts";
import type { Placing } from "../placing.ts";

const maxJobs = 1000;

export interface ProjectQueue {
  readonly project: string;
  readonly longestWaitMs: number;
  readonly jobs: readonly JobLoad[];
}

export function queueOf(placing: Pick<Placing, "listWaiting">): ProjectQueue[] {
  const tallies = new JobTallies(maxJobs);
  const oldest = new Map<string, number>();
  for (const { order, sinceMs } of placing.listWaiting()) {
    const { project, job } = order.spec;
    tallies.of(project, job).queued += order.count;
    oldest.set(project, Math.min(sinceMs, oldest.get(project) ?? Infinity));
  }
  return [...oldest].map(([project, sinceMs]) => ({
    project,
    longestWaitMs: Math.round(nowMs() - sinceMs),
    jobs: tallies.list(project),
  }));
}
