/** What becomes of a job whose trainer has stopped renewing its lease. */

export interface JobLease {
  readonly leaseMs: number;
  readonly reclaimAfterMs: number;
  readonly renewedAtMs: number;
}

export interface LeaseWatch {
  /** Since when renewals could have been heard. A trainer is not to blame for an outage. */
  readonly listeningSinceMs: number;
  /** When this watcher last ordered a pause for the present lapse. */
  readonly pausedAtMs: number | null;
}

/** `pause-idle` catches what has been started or woken since, and spares whoever works there. */
export type LeaseOrder = "pause" | "pause-idle" | "reclaim";

const leastRepeatMs = 5000;

export function orderForLease(
  lease: JobLease,
  watch: LeaseWatch,
  nowMs: number,
): LeaseOrder | null {
  const { leaseMs, reclaimAfterMs, renewedAtMs } = lease;
  if (nowMs < Math.max(renewedAtMs, watch.listeningSinceMs) + leaseMs) return null;
  if (nowMs >= renewedAtMs + leaseMs + reclaimAfterMs) return "reclaim";
  if (watch.pausedAtMs === null) return "pause";
  return nowMs >= watch.pausedAtMs + Math.max(leaseMs, leastRepeatMs) ? "pause-idle" : null;
}
