/** How busy hardware threads slow each other while there are still threads to spare. */
import type { CpuCosts } from "../scenario/costs.ts";

/** Shares of the node's threads, or factors on CPU time. */
export interface ByQos {
  readonly latencySensitive: number;
  readonly bestEffort: number;
}

export function interferes({ threadsPerCore, sharedSlowdown, wakeSlowdown }: CpuCosts): boolean {
  return threadsPerCore > 1 || sharedSlowdown > 0 || wakeSlowdown > 0;
}

/** Core scheduling closes a whole core to best-effort work once one of its threads is taken. */
export function shareOpenToBestEffort(costs: CpuCosts, latencySensitiveShare: number): number {
  const freeShare = Math.max(0, 1 - latencySensitiveShare);
  return costs.qos === "core-scheduling" ? freeShare ** costs.threadsPerCore : freeShare;
}

/** Work lands on threads at random, so a sibling is as likely to be busy as any other thread. */
export function slowdownsAt(costs: CpuCosts, busy: ByQos): ByQos {
  const { threadsPerCore, siblingSlowdown, sharedSlowdown, sharedAbove } = costs;
  const busyShare = Math.min(1, busy.latencySensitive + busy.bestEffort);
  const shared = 1 + (sharedSlowdown * Math.max(0, busyShare - sharedAbove)) / (1 - sharedAbove);
  const beside = (siblingBusyShare: number): number =>
    shared * (1 + siblingSlowdown * (threadsPerCore - 1) * siblingBusyShare);
  if (costs.qos !== "core-scheduling") {
    // `SCHED_IDLE` gives up its thread at once; ordinary work may first finish its time slice.
    const wait = costs.qos === "none" ? 1 + costs.wakeSlowdown * busyShare : 1;
    const slowdown = wait * beside(busyShare);
    return { latencySensitive: slowdown, bestEffort: slowdown };
  }
  const openShare = shareOpenToBestEffort(costs, busy.latencySensitive);
  return {
    latencySensitive: beside(busy.latencySensitive),
    bestEffort: beside(busy.bestEffort < openShare ? busy.bestEffort / openShare : 1),
  };
}
