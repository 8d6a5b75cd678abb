/** Puts in words the outcomes that the core orders. */
import type { Outcome } from "../../core/model.ts";
import type { Ending } from "../backends/driver.ts";
import { nowMs } from "../time.ts";
import type { Sandbox } from "./sandbox.ts";

export type Lack = "memory" | "disk";

export function endingOf(outcome: Outcome, { record, hasLostLease }: Sandbox, lack: Lack): Ending {
  const { spec, readyAtMs, stalledMs, pausedAtMs } = record;
  const isOld = spec.ttlMs > 0 && nowMs() + 50 >= (readyAtMs ?? Infinity) + stalledMs + spec.ttlMs;
  const whileRunning = isOld
    ? `it reached its TTL of ${spec.ttlMs / 1000} s`
    : `it had no request for its idle TTL of ${spec.idleTtlMs / 1000} s`;
  const timedOut =
    pausedAtMs === null ? whileRunning : "it was paused for all of policy.pauseLimit";
  const reasons: Partial<Record<Outcome, string>> = {
    stopped: "it was removed on request",
    expired: hasLostLease ? "its job's lease was not renewed" : timedOut,
    evicted: `its node ran short of ${lack}`,
    failed: "others of the same create could not start",
  };
  return { outcome, reason: reasons[outcome] ?? "its node was declared lost" };
}
