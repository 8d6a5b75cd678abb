/** Finishes the runs that the store lacks. */
import { resolve } from "node:path";
import { type Outcome, runAll } from "./pool.ts";
import type { Store } from "./store.ts";
import type { Run } from "./sweep.ts";

export interface ExecuteOptions {
  readonly jobs: number;
  readonly workingFolder: string;
  readonly timeoutMs: number | undefined;
  /** `share` is from 0 to 1, and counts the finished part of runs under way. */
  readonly onProgress: (ended: number, share: number) => void;
  readonly onFailure: (run: Run, cause: string) => void;
}

export function loadOutcomes(runs: readonly Run[], store: Store): Map<string, Outcome> {
  return new Map(
    runs.flatMap(({ key }) => {
      const measurement = store.load(key);
      return measurement === undefined ? [] : [[key, { measurement }]];
    }),
  );
}

/** Adds to `outcomes`. A failure is not stored, so the next command tries its run again. */
export async function execute(
  runs: readonly Run[],
  store: Store,
  outcomes: Map<string, Outcome>,
  { jobs, workingFolder, timeoutMs, onProgress, onFailure }: ExecuteOptions,
): Promise<void> {
  const shareByRun = new Map<Run, number>();
  const showProgress = (): void => {
    const done = [...shareByRun.values()].reduce((sum, it) => sum + it, outcomes.size);
    onProgress(outcomes.size, done / runs.length);
  };
  const lacking = runs.filter((it) => !outcomes.has(it.key));
  await runAll(lacking, {
    jobs,
    workingFolder,
    timeoutMs,
    storeFolder: resolve(store.folder),
    onShare(run, share) {
      shareByRun.set(run, share || 0);
      showProgress();
    },
    onOutcome(run, outcome) {
      if ("measurement" in outcome) store.save(run.key, outcome.measurement);
      else onFailure(run, outcome.failure);
      outcomes.set(run.key, outcome);
      shareByRun.delete(run);
      showProgress();
    },
  });
}
