/** Puts in words the outcomes that the core orders. */
import type { Cause } from "../../core/explain/reasons.ts";
import type { Outcome } from "../../core/model.ts";
import type { Ending } from "../backends/driver.ts";
import type { Sandbox } from "./sandbox.ts";

function whyExpired(cause: Cause | undefined): string {
  if (cause?.kind === "ttl") return `it reached its TTL of ${cause.limitMs / 1000} s`;
  if (cause?.kind === "idle-ttl") {
    return `it had no request for its idle TTL of ${cause.limitMs / 1000} s`;
  }
  return cause?.kind === "pause-limit"
    ? "it was paused for all of policy.pauseLimit"
    : "its job's lease was not renewed";
}

export function endingOf(outcome: Outcome, { record }: Sandbox): Ending {
  const cause = record.causes?.at(-1)?.cause;
  const reasons: Partial<Record<Outcome, string>> = {
    stopped: "it was removed on request",
    expired: whyExpired(cause),
    evicted: `its node ran short of ${cause?.kind === "disk" ? "disk" : "memory"}`,
    failed: "others of the same create could not start",
  };
  return { outcome, reason: reasons[outcome] ?? "its node was declared lost" };
}
