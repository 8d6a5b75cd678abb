import { describe, expect, it } from "vitest";
import { orderForLease } from "../../src/core/job-lease.ts";

describe("a job's lease", () => {
  const lease = { renewedAtMs: 1000, leaseMs: 10_000, reclaimAfterMs: 100_000 };

  it.each([
    ["holds to its end", 10_999, 0, null, null],
    ["then pauses the job", 11_000, 0, null, "pause"],
    ["pauses it once", 20_999, 0, 11_000, null],
    ["later pauses only what is idle", 21_000, 0, 11_000, "pause-idle"],
    ["is reclaimed at last", 111_000, 0, 110_000, "reclaim"],
    ["gives the trainer a whole lease after an outage", 509_999, 500_000, null, null],
    ["and no more", 510_000, 500_000, null, "reclaim"],
  ])("%s", (_, nowMs, listeningSinceMs, pausedAtMs, order) => {
    expect(orderForLease(lease, { listeningSinceMs, pausedAtMs }, nowMs)).toBe(order);
  });
});
