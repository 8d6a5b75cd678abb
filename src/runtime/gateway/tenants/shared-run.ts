/** Lets any number of callers share one trip to the store. */
import { setTimeout as sleep } from "node:timers/promises";
import { Turns } from "../../promises.ts";
import { nowMs } from "../../time.ts";

/** For a secret that a gateway does not know: wrong ones cost at most 20 queries a second. */
export const missGapMs = 50;

/** Each caller gets a run of `task` that begins after its call, and `gapMs` after the last. */
export function sharedRun<A>(task: () => Promise<A>, gapMs = 0): () => Promise<A> {
  const turns = new Turns();
  let next: Promise<A> | null = null;
  let notBeforeMs = 0;
  const run = async (): Promise<A> => {
    if (nowMs() < notBeforeMs) await sleep(notBeforeMs - nowMs());
    next = null;
    try {
      return await task();
    } finally {
      notBeforeMs = nowMs() + gapMs;
    }
  };
  return () => (next ??= turns.take(run));
}

// Well within the parameters that one statement may have.
const rowsPerStatement = 500;

export function* inStatements<Item>(items: readonly Item[]): Generator<Item[]> {
  for (let at = 0; at < items.length; at += rowsPerStatement) {
    yield items.slice(at, at + rowsPerStatement);
  }
}
