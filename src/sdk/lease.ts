/// <reference lib="esnext.disposable" preserve="true" />
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { JobInfo, LeaseRequest } from "./api/jobs.ts";
import { DsecError } from "./error.ts";
import { refuseUnknown, segment } from "./options.ts";
import { silenceMs } from "./response.ts";
import type { Transport } from "./transport.ts";

export type LeaseOptions = Omit<LeaseRequest, "holder">;

/** Renews itself while this process lives. It does not keep the process alive. */
export interface Lease extends Disposable {
  /**
   * Aborts once another trainer has taken the job, or the job has been reclaimed or removed. After a
   * takeover, this client's clean-ups leave the job and the sandboxes that it created there alone.
   */
  readonly signal: AbortSignal;
  /** Stops renewing. The job is then paused, and later reclaimed, as if this process had died. */
  release(): void;
}

const renewalsPerLease = 4;
const leastPatienceMs = 2000;

export async function takeLease(
  transport: Transport,
  job: string,
  { leaseMs, reclaimAfterMs, ...rest }: LeaseOptions,
): Promise<Lease> {
  refuseUnknown(rest);
  const holder = randomUUID();
  const path = `/jobs/${segment("job", job)}/lease`;
  const json = { holder, leaseMs, reclaimAfterMs };
  const { lease } = await transport.json<JobInfo>({ method: "PUT", path, json });
  const [lost, released] = [new AbortController(), new AbortController()];
  transport.leases.set(job, lost.signal);
  const periodMs = (lease?.leaseMs ?? 0) / renewalsPerLease;
  // The next renewal must have time to turn to another gateway.
  const patienceMs = Math.min(silenceMs, Math.max(leastPatienceMs, periodMs));
  const renewal = { method: "POST", path: `${path}/renew`, json: { holder }, patienceMs };
  void (async () => {
    const { signal } = released;
    while (await sleep(periodMs, true, { signal, ref: false }).catch(() => false)) {
      try {
        // One try, as the retries of an outage would keep the process alive.
        (await transport.open({ ...renewal, signal }, transport.newRetry(signal))).resume();
      } catch (error) {
        if (error instanceof DsecError && !error.platformFault) return lost.abort(error);
      }
    }
  })();
  const release = (): void => released.abort();
  return { signal: lost.signal, release, [Symbol.dispose]: release };
}
