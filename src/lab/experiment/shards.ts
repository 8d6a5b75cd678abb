/** Runs are dealt out in turn, so every shard gets cheap cells and dear ones alike. */
import { listOf } from "../../config/problems.ts";
import { hashOf } from "./fingerprint.ts";
import type { Store } from "./store.ts";
import type { Run, Sweep } from "./sweep.ts";

export interface Shard {
  /** From 0, as Kubernetes counts. */
  readonly index: number;
  readonly count: number;
}

function keyOf({ runs }: Sweep): string {
  return hashOf(runs.map((it) => it.key));
}

export function claimShard(sweep: Sweep, store: Store, { index, count }: Shard): Run[] {
  store.noteShardCount(keyOf(sweep), count);
  return sweep.runs.filter((_, position) => position % count === index);
}

/** As `--shard` takes them. None if no shard of this very sweep has ever started. */
export function missingShards(sweep: Sweep, store: Store, isDone: (run: Run) => boolean): string[] {
  const missing = sweep.runs.flatMap((run, position) => (isDone(run) ? [] : [position]));
  return store.shardCounts(keyOf(sweep)).flatMap((count) => {
    const indexes = [...new Set(missing.map((position) => position % count))];
    return indexes.sort((a, b) => a - b).map((index) => `${index}/${count}`);
  });
}

export function describeMissing(
  shards: readonly string[],
  { missing, total }: { readonly missing: number; readonly total: number },
): string {
  if (shards.length > 0) return `Missing or unfinished shards: ${listOf(shards, "and")}.`;
  return missing < total
    ? `Missing runs: ${missing} of ${total}. Run without --merge to finish them.`
    : "No run is stored here for these files and this release of dsec.";
}
