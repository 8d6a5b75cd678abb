/** Sends a create to the first cluster that takes it, and a repeat to the one that did. */
import { setTimeout as sleep } from "node:timers/promises";
import { type DsecError, hasCode } from "../error.ts";
import { segment } from "../options.ts";
import type { Call, Transport } from "../transport.ts";

export type Clusters = readonly [Transport, ...Transport[]];

export interface Start extends Call {
  readonly json: { readonly queueMs?: number | undefined };
  /** Answers 404 in a cluster that has not seen it. Null for a key that only this request has. */
  readonly lookUpPath: () => string | null;
  /** A second one, which nobody hears of, would only sit idle until its TTL. */
  readonly isTwinHarmless: boolean;
}

const longestQueueMs = 30_000;
const roundGapMs = 250;

export function createLookUp(givenKey: string | undefined): string | null {
  return givenKey === undefined ? null : `/creates/${segment("key", givenKey)}`;
}

export function unlessNotFound(error: unknown): undefined {
  if (!hasCode(error, "not-found")) throw error;
}

/** Fails while a cluster is away, unless another has it: that one might. */
export async function findHome(
  clusters: Clusters,
  path: string,
  signal?: AbortSignal,
): Promise<Transport | undefined> {
  const found = new AbortController();
  const call = {
    method: "GET",
    path,
    signal: AbortSignal.any([found.signal, ...(signal ? [signal] : [])]),
  };
  return Promise.any(clusters.map((it) => it.send(call).then(() => it))).then(
    (home) => (found.abort(), home),
    ({ errors }: AggregateError) => void errors.forEach(unlessNotFound),
  );
}

async function tryOne<T>(cluster: Transport, start: Start): Promise<{ answer: T } | DsecError> {
  const retry = cluster.newRetry(start.signal);
  const maySpill = (error: unknown): error is DsecError => {
    // Even after a refusal: the gateway of an earlier try may still have it in its queue.
    if (retry.mayHaveActed && !start.isTwinHarmless) return false;
    if (hasCode(error, "unreachable", "unavailable")) return !retry.hasOtherGateway;
    // An image may be in one cluster alone, as a snapshot is.
    return hasCode(error, "busy", "unsupported", "not-found");
  };
  retry.stopsAt = maySpill;
  try {
    return { answer: await cluster.json<T>(start, retry) };
  } catch (error) {
    if (maySpill(error)) return error;
    throw error;
  }
}

/** Each round waits twice as long in each cluster's queue. */
export async function startSomewhere<T>(clusters: Clusters, start: Start): Promise<[T, Transport]> {
  const [first] = clusters;
  if (clusters.length === 1) return [await first.json<T>(start), first];
  const { signal, json } = start;
  const lookUpPath = start.lookUpPath();
  const home = lookUpPath && (await findHome(clusters, lookUpPath, signal));
  if (home) return [await home.json<T>(start), home];
  const { retryMs, spillAfterMs } = first.settings;
  const untilMs = performance.now() + retryMs;
  for (let waitMs = spillAfterMs; ; waitMs = Math.min(longestQueueMs, 2 * waitMs + roundGapMs)) {
    const queueMs = Math.min(waitMs, json.queueMs ?? Infinity);
    const refusals: DsecError[] = [];
    for (const cluster of clusters) {
      const tried = await tryOne<T>(cluster, { ...start, json: { ...json, queueMs } });
      if ("answer" in tried) return [tried.answer, cluster];
      refusals.push(tried);
    }
    const passing = refusals.find(({ platformFault }) => platformFault);
    if (passing === undefined || performance.now() >= untilMs) throw passing ?? refusals[0]!;
    await sleep(roundGapMs, undefined, { signal });
  }
}
